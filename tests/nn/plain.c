#include "nn/plain.h"

#include "train/gnn/tasks/labels.h"

#define WIDEST 12
#define MOST_EDGES 16

typedef double rows[NODES][WIDEST];

typedef struct plain {
    const network *network;
    const cv_pass *pass;
    const double *values;
    rows layers[6][2]; /* from CV_EMBEDDINGS on, and by type */
    int l;
    int type;
    const cv_layer_block *block;
} plain;

static const double *row_of(const plain *self, int l, int type, size_t node)
{
    return self->layers[l - CV_EMBEDDINGS][type][node];
}

static double output_of(const plain *self, cv_weights weights, size_t c, const double *row,
                        size_t width)
{
    double sum = 0;
    if (weights.at == CV_NO_WEIGHTS)
        return row[c];
    for (size_t k = 0; k < width; k++)
        sum += self->values[weights.at + c * weights.out_step + k * weights.in_step] * row[k];
    return sum;
}

static double kept_share(const plain *self, uint64_t key, size_t index)
{
    double dropout = self->network->given.dropout;
    return cv_dropout_hash(key, (uint32_t)index) < dropout * 0x1p24 ? 0 : 1 / (1 - dropout);
}

static uint64_t key_of(const plain *self, int what)
{
    return cv_draw(self->pass->dropout_key, (uint64_t)what * COVEY_MAX_HOPS + (uint64_t)self->l);
}

static cv_factors factors_of(const plain *self, int type, size_t node, size_t which)
{
    const cv_factors *all = self->pass->nodes[type].factors;
    return all ? all[node * cv_factor_count(&self->network->shape, type) + which]
               : (cv_factors){1, 1, 1};
}

static void add_mean(const plain *self, const cv_term *term, size_t node, double *out)
{
    const cv_pass_edges *edges = &self->pass->edges[term->edge_type];
    const int64_t *offsets = edges->offsets + node;
    for (int64_t e = offsets[0]; e < offsets[1]; e++) {
        size_t j = (size_t)edges->neighbors[e];
        double share = (double)factors_of(self, self->type, node, term->factors).mean *
                       factors_of(self, term->type, j, 0).sent / (double)(offsets[1] - offsets[0]);
        for (size_t c = 0; c < self->block->out; c++)
            out[c] += share * output_of(self, term->weights, c,
                                        row_of(self, term->layer, term->type, j), term->width);
    }
}

static double score_of(const plain *self, const cv_term *term, int end, size_t head, size_t node)
{
    int type = end == CV_SOURCE ? term->type : self->type;
    size_t in = cv_shape_width(&self->network->shape, self->l - 1, type);
    double score = 0;
    for (size_t c = head * self->block->head_width; c < (head + 1) * self->block->head_width; c++)
        score += self->values[term->vectors[end] + c] *
                 output_of(self, term->scoring[end], c, row_of(self, self->l - 1, type, node), in);
    return score;
}

static void add_head(const plain *self, const cv_term *term, size_t node, size_t head, double *out)
{
    const cv_pass_edges *edges = &self->pass->edges[term->edge_type];
    const int64_t *offsets = edges->offsets + node;
    size_t count = (size_t)(offsets[1] - offsets[0]) + term->adds_loop;
    size_t first = (size_t)offsets[0] + (term->adds_loop ? node : 0);
    size_t width = self->block->head_width;
    size_t sources[MOST_EDGES];
    double weights[MOST_EDGES];
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_added = term->adds_loop && i == 0;
        sources[i] =
            is_added ? node : (size_t)edges->neighbors[(size_t)offsets[0] + i - term->adds_loop];
        double logit = score_of(self, term, CV_SOURCE, head, sources[i]) +
                       score_of(self, term, CV_TARGET, head, node);
        weights[i] =
            term->adds_loop && !is_added && sources[i] == node ? 0 : exp(fmax(logit, 0.2 * logit));
        total += weights[i];
    }
    bool averages = self->block->averages_heads;
    uint64_t key = cv_draw(key_of(self, COVEY_MAX_TYPES + term->edge_type), head);
    for (size_t i = 0; i < count; i++)
        for (size_t c = 0; c < width; c++)
            out[(averages ? 0 : head * width) + c] +=
                weights[i] / total * kept_share(self, key, first + i) /
                (double)(averages ? self->network->shape.heads : 1) *
                output_of(self, term->weights, head * width + c,
                          row_of(self, term->layer, term->type, sources[i]), term->width);
}

static void compute_node(plain *self, size_t node)
{
    const cv_layer_block *block = self->block;
    double *out = self->layers[self->l - CV_EMBEDDINGS][self->type][node];
    for (size_t c = 0; c < block->out; c++)
        out[c] = block->bias == CV_NO_WEIGHTS ? 0 : self->values[block->bias + c];
    for (const cv_term *term = block->terms; term < block->terms + block->term_count; term++) {
        double own = term->layer == CV_EMBEDDINGS ? 1 : factors_of(self, self->type, node, 0).own;
        for (size_t c = 0; term->edge_type == CV_OWN_TERM && c < block->out; c++)
            out[c] += own * output_of(self, term->weights, c,
                                      row_of(self, term->layer, self->type, node), term->width);
        for (size_t head = 0; term->attends && head < self->network->shape.heads; head++)
            add_head(self, term, node, head, out);
        if (term->edge_type != CV_OWN_TERM && !term->attends)
            add_mean(self, term, node, out);
    }
    for (size_t c = 0; block->is_activated && c < block->out; c++)
        out[c] = fmax(out[c], 0) * kept_share(self, cv_draw(key_of(self, self->type), node), c);
}

static double product_of(const plain *self, int left_end, size_t left, int right_end, size_t right)
{
    const cv_shape *shape = &self->network->shape;
    double sum = 0;
    for (size_t i = 0; i < shape->outputs; i++)
        sum += row_of(self, shape->depth - 1, shape->output_types[left_end], left)[i] *
               row_of(self, shape->depth - 1, shape->output_types[right_end], right)[i];
    return sum;
}

static double link_loss(const plain *self)
{
    const cv_pass *pass = self->pass;
    double loss = 0;
    for (size_t pair = 0; pair < pass->pairs; pair++) {
        double logit =
            product_of(self, 0, (size_t)pass->sources[pair], 1, (size_t)pass->targets[pair]);
        loss += log1p(exp(pair < pass->samples ? -logit : logit)) / 3;
    }
    return loss;
}

static double ranking_loss(const plain *self)
{
    const cv_pass *pass = self->pass;
    double loss = 0;
    for (size_t edge = 0; edge < pass->samples; edge++) {
        size_t i = (size_t)pass->sources[edge];
        double own = product_of(self, 0, i, 0, i);
        double sum = 0;
        for (size_t pair = 0; pair < pass->pairs; pair++) {
            size_t j = (size_t)pass->targets[pair];
            double logit =
                10 * product_of(self, 0, i, 1, j) / sqrt(own * product_of(self, 1, j, 1, j)) -
                ((const float *)pass->labels)[j];
            sum += pair != edge && i == j && self->network->shape.node_types == 1 ? 0 : exp(logit);
            loss -= pair == edge ? logit : 0;
        }
        loss += log(sum);
    }
    return loss;
}

static double node_loss(const plain *self, size_t seed)
{
    const network *given = self->network;
    const float *weights = given->loss_context.class_weights;
    const double *out = row_of(self, given->shape.depth - 1, 0, seed);
    const void *label = (const char *)self->pass->labels + seed * given->loss.label_bytes;
    double sum = 0;
    if (given->task == &cv_quantity_task)
        return pow(out[0] - (*(const float *)label - 0.5) / 2, 2);
    for (size_t k = 0; given->task == &cv_label_set_task && k < CLASSES; k++)
        sum += cv_has_label(CV_NODE_LABEL_SETS, label, k)
                   ? (weights ? weights[k] : 1) * log1p(exp(-out[k]))
                   : log1p(exp(out[k]));
    if (given->task == &cv_label_set_task)
        return sum / CLASSES;
    int32_t right = *(const int32_t *)label;
    for (size_t c = 0; c < CLASSES; c++)
        sum += exp(out[c]);
    return (weights ? weights[right] : 1) * (log(sum) - out[right]);
}

static void load_inputs(plain *self)
{
    const cv_shape *shape = &self->network->shape;
    const double *embedding = self->values + shape->parameters + 1;
    for (int type = 0; type < shape->node_types; type++) {
        cv_node_inputs inputs = shape->inputs[type];
        for (size_t node = 0; node < cv_pass_rows(self->pass, shape, type, CV_INPUTS); node++) {
            for (size_t i = 0; i < inputs.features; i++)
                self->layers[1][type][node][i] = self->pass->nodes[type].feature_rows[node][i];
            for (size_t i = 0; i < inputs.embedding; i++)
                self->layers[0][type][node][i] = self->layers[1][type][node][inputs.features + i] =
                    *embedding++;
        }
    }
}

double plain_loss(const network *given, const double *values)
{
    static plain self;
    const cv_shape *shape = &given->shape;
    self.network = given;
    self.pass = given->passes;
    self.values = values;
    load_inputs(&self);
    for (self.l = 0; self.l < shape->depth; self.l++) {
        for (self.type = 0; self.type < shape->node_types; self.type++) {
            self.block = cv_shape_block(shape, self.l, self.type);
            for (size_t node = 0; node < cv_pass_rows(self.pass, shape, self.type, self.l); node++)
                compute_node(&self, node);
        }
    }
    if (given->task->learns_edges)
        return given->task->ranks ? ranking_loss(&self) : link_loss(&self);
    double loss = 0;
    for (size_t seed = 0; seed < self.pass->samples; seed++)
        loss += node_loss(&self, seed);
    return loss;
}
