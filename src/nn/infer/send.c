#include "control/control.h"
#include "nn/infer/job.h"

/* One tile's work. */
typedef struct sender {
    const cv_infer_job *job;
    const cv_infer_nodes *nodes;
    const cv_infer_tile *tile;
    size_t in;
    float *input; /* the tile's rows, padded with zeros */
    float *product;
    size_t multiplied; /* the weights that gave `product` */
} sender;

static void load_input(const sender *self)
{
    const cv_infer_tile *tile = self->tile;
    cv_node_inputs inputs = self->job->shape->inputs[self->job->type];
    for (size_t i = 0, node = tile->first; i < tile->count; i++, node++) {
        float *row = self->input + i * self->in;
        if (self->job->layer > 0) {
            memcpy(row, self->nodes->values + node * self->nodes->stride, self->in * sizeof *row);
            continue;
        }
        if (inputs.features)
            memcpy(row, tile->features + i * inputs.features, inputs.features * sizeof *row);
        if (inputs.embedding)
            memcpy(row + inputs.features, self->nodes->embeddings + node * inputs.embedding,
                   inputs.embedding * sizeof *row);
    }
    memset(self->input + tile->count * self->in, 0,
           (CV_INFER_ROWS - tile->count) * self->in * sizeof(float));
}

static bool is_sparse(const sender *self)
{
    return self->job->layer == 0 && self->tile->nonzeros && !self->job->is_unfinished;
}

/* Points `rows` at the tile's rows of `width`, multiplied by the term's weights if that is due. */
static covey_status transform(sender *self, const cv_term *term, size_t width, const float **rows)
{
    const cv_infer_job *job = self->job;
    bool is_plain = job->is_unfinished || term->weights.at == CV_NO_WEIGHTS;
    *rows = is_plain ? self->input : self->product;
    if (is_plain || self->multiplied == term->weights.at)
        return COVEY_OK;
    self->multiplied = term->weights.at;
    if (!is_sparse(self))
        return cv_infer_multiply(job->parameters, term->weights, self->input, self->in, width,
                                 false, self->product);
    const cv_nonzero *nonzeros = self->tile->nonzeros;
    memset(self->product, 0, self->tile->count * width * sizeof(float));
    for (size_t i = 0; i < self->tile->count; i++) {
        job->kernels->gather_nonzeros(nonzeros, job->parameters + term->weights.at, width,
                                      self->product + i * width);
        while (nonzeros++->value != 0)
            continue;
    }
    return COVEY_OK;
}

static void score(const sender *self, const float *vectors, float *to, size_t stride)
{
    const float *rows[CV_INFER_ROWS + CV_GATHER_AHEAD] = {0};
    float scores[CV_INFER_ROWS];
    for (size_t i = 0; i < self->tile->count; i++)
        rows[i] = self->input + i * self->in;
    for (size_t head = 0; head < self->job->shape->heads; head++) {
        self->job->kernels->dots(rows, self->tile->count, vectors + head * self->in, self->in,
                                 scores);
        for (size_t i = 0; i < self->tile->count; i++)
            to[(self->tile->first + i) * stride + head] = scores[i];
    }
}

static void copy_scaled(const float *from, size_t width, float factor, float *to)
{
    for (size_t k = 0; k < width; k++)
        to[k] = from[k] * factor;
}

static covey_status make_messages(sender *self, const cv_infer_edges *edges)
{
    const float *rows;
    CV_TRY(transform(self, edges->term, edges->width, &rows));
    for (size_t i = 0, node = self->tile->first; i < self->tile->count; i++, node++) {
        const cv_factors *factors = cv_infer_factors(self->nodes, node);
        copy_scaled(rows + i * edges->width, edges->width, factors ? factors->sent : 1,
                    edges->messages.data + node * edges->stride);
    }
    if (edges->term->attends)
        score(self, edges->vectors[CV_SOURCE].data, edges->messages.data + edges->width,
              edges->stride);
    return COVEY_OK;
}

/* The term of the layer before, if there is one, is a block's first. */
static covey_status make_own_terms(sender *self, const cv_layer_block *block)
{
    const cv_infer_nodes *nodes = self->nodes;
    const cv_term *first = block->terms;
    bool has_own = first->edge_type == CV_OWN_TERM && first->layer != CV_EMBEDDINGS;
    bool adds_embedding = first[block->term_count - 1].layer == CV_EMBEDDINGS;
    size_t width = self->job->is_unfinished ? self->in : block->out;
    const float *rows = NULL;
    if (has_own)
        CV_TRY(transform(self, first, width, &rows));
    for (size_t i = 0, node = self->tile->first; i < self->tile->count; i++, node++) {
        const cv_factors *factors = cv_infer_factors(nodes, node);
        float *row = memset(nodes->values + node * nodes->stride, 0, nodes->stride * sizeof *row);
        if (has_own)
            copy_scaled(rows + i * width, width, factors ? factors->own : 1, row);
        for (size_t k = 0; adds_embedding && k < width; k++)
            row[k] += nodes->embeddings[node * width + k];
    }
    return COVEY_OK;
}

covey_status cv_infer_send(void *context, size_t tile, int thread)
{
    const cv_infer_job *job = context;
    const cv_shape *shape = job->shape;
    const cv_layer_block *block = cv_shape_block(shape, job->layer, job->type);
    sender self = {.job = job,
                   .nodes = &job->nodes[job->type],
                   .tile = &job->nodes[job->type].tiles.data[tile],
                   .in = cv_shape_width(shape, job->layer - 1, job->type),
                   .multiplied = CV_NO_WEIGHTS};
    size_t widest = job->is_unfinished ? 0 : block->out;
    for (int type = 0; type < shape->edge_types; type++)
        widest = CV_MAX(widest, job->edges[type].width);
    CV_TRY(CV_RESERVE(job->scratch[thread], CV_INFER_ROWS * (self.in + widest)));
    self.input = job->scratch[thread].data;
    self.product = self.input + CV_INFER_ROWS * self.in;
    if (!is_sparse(&self))
        load_input(&self);
    for (int type = 0; type < shape->edge_types; type++) {
        const cv_infer_edges *edges = &job->edges[type];
        if (edges->term && shape->ends[type][CV_SOURCE] == job->type)
            CV_TRY(make_messages(&self, edges));
        if (edges->term && edges->term->attends && shape->ends[type][CV_TARGET] == job->type)
            score(&self, edges->vectors[CV_TARGET].data, edges->target_scores.data, shape->heads);
    }
    cv_control_report_progress();
    return block->term_count ? make_own_terms(&self, block) : COVEY_OK;
}
