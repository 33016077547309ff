#include "support.h"

#include "graph/store/open.h"
#include "graph/write/generate.h"
#include "rows/partition.h"
#include "train/sage/gradient.h"
#include "train/sage/infer.h"

#include <covey/graph_arrays.h>
#include <math.h>

#define NODES 900
/* Each is a little over a vector or a mask. */
#define FEATURES 17
#define EMBEDDING 18
#define HIDDEN 35
#define PARAMETERS 16384
#define CLASSES 3

typedef struct fixture {
    covey_group *group;
    covey_graph *graph;
    covey_neighbor_sampler *sampler;
    cv_sage_shape shape;
    cv_sage_space space;
    cv_sage_pass pass;
    float parameters[PARAMETERS];
    float embeddings[NODES * EMBEDDING]; /* by local id */
    float embedding_gradients[NODES * EMBEDDING];
} fixture;

/* The graph is sparse enough to have nodes without neighbours. */
static void set_up(fixture *self, cv_sage_shape shape, int fanout, size_t seed_count, int parts)
{
    const char *folder = scratch_path("graph");
    *self = (fixture){.group = lone_group(2), .shape = shape};
    bool links = shape.task == CV_SAGE_LINK;
    uint64_t random = 5;
    for (size_t i = 0; i < CV_COUNT(self->embeddings); i++)
        self->embeddings[i] = next_float(&random);
    assert_ok(cv_graph_generate(&(cv_generate_options){NODES, 3000, FEATURES, CLASSES, parts, 1},
                                folder));
    assert_ok(covey_graph_open(self->group, folder, &self->graph));
    assert_ok(cv_sage_shape_lay_out(&self->shape, HIDDEN, links ? HIDDEN : CLASSES));
    cv_sage_initialise(&self->shape, 2, self->parameters);
    covey_sampling_options options = COVEY_SAMPLING_OPTIONS_INIT;
    options.hops = shape.depth;
    options.negatives = links ? 2 : 0;
    options.fanouts = (int[]){fanout, fanout, fanout, fanout};
    options.node_features = true;
    options.labels = true;
    int64_t ids[NODES];
    for (int64_t i = 0; i < NODES; i++)
        ids[i] = i;
    const covey_sample *sample;
    assert_ok(covey_neighbor_sampler_create(self->graph, &options, &self->sampler));
    assert_ok(covey_neighbor_sample(
        self->sampler,
        &(covey_seeds){.count = seed_count, .ids = ids, .targets = links ? ids + 2 : NULL}, 1,
        &sample));
    self->pass = (cv_sage_pass){cv_kernels_for(cv_cpu_detect()),
                                &self->shape,
                                self->parameters,
                                covey_sample_nodes(sample, 0),
                                covey_sample_edges(sample, 0),
                                0,
                                11,
                                1,
                                covey_sample_pairs(sample),
                                seed_count,
                                self->embeddings,
                                self->embedding_gradients};
}

static void tear_down(fixture *self)
{
    cv_sage_space_free(&self->space);
    covey_neighbor_sampler_destroy(self->sampler);
    covey_graph_close(self->graph);
    covey_group_destroy(self->group);
}

typedef double rows[NODES][HIDDEN];

static void plain_layer(const cv_sage_pass *pass, const double *parameters, int l, rows in,
                        rows out)
{
    const cv_sage_layer *layer = &pass->shape->layers[l];
    const double *weights = parameters + layer->weights;
    const int64_t *offsets = pass->edges->offsets;
    for (size_t node = 0; node < pass->edges->expanded; node++) {
        double mean[HIDDEN] = {0};
        for (int64_t e = offsets[node]; e < offsets[node + 1]; e++)
            for (size_t i = 0; i < layer->in; i++)
                mean[i] +=
                    in[pass->edges->neighbors[e]][i] / (double)(offsets[node + 1] - offsets[node]);
        uint64_t key = cv_draw(cv_draw(pass->dropout_key, (uint64_t)l), node);
        for (size_t j = 0; j < layer->out; j++) {
            double sum = parameters[layer->bias + j];
            for (size_t i = 0; i < layer->in; i++)
                sum += in[node][i] * weights[i * layer->out + j] +
                       mean[i] * weights[(layer->in + i) * layer->out + j];
            bool dropped = cv_dropout_hash(key, (uint32_t)j) < pass->dropout * 0x1p24;
            if (l + 1 < pass->shape->depth)
                sum = dropped ? 0 : fmax(sum, 0) / (1 - pass->dropout);
            out[node][j] = sum;
        }
    }
}

static double plain_link_loss(const cv_sage_pass *pass, rows outputs)
{
    double loss = 0;
    for (size_t pair = 0; pair < pass->pairs->count; pair++) {
        double logit = 0;
        for (size_t i = 0; i < HIDDEN; i++)
            logit +=
                outputs[pass->pairs->sources[pair]][i] * outputs[pass->pairs->targets[pair]][i];
        loss += log1p(exp(pair < pass->edge_count ? -logit : logit)) / 3;
    }
    return loss;
}

/* The model once more, in doubles and plain loops. The embeddings follow the parameters.
 */
static double plain_loss(const cv_sage_pass *pass, const double *parameters, rows logits)
{
    static rows below;
    for (size_t node = 0; node < pass->nodes->count; node++)
        for (size_t i = 0; i < pass->shape->layers[0].in; i++)
            logits[node][i] =
                i < pass->shape->features
                    ? pass->nodes->features[node][i]
                    : parameters[PARAMETERS + node * EMBEDDING + i - pass->shape->features];
    for (int l = 0; l < pass->shape->depth; l++) {
        memcpy(below, logits, sizeof below);
        plain_layer(pass, parameters, l, below, logits);
    }
    if (pass->shape->task == CV_SAGE_LINK)
        return plain_link_loss(pass, logits);
    double loss = 0;
    for (int64_t seed = 0; seed < pass->nodes->hop_counts[0]; seed++) {
        double sum = 0;
        for (size_t c = 0; c < CLASSES; c++)
            sum += exp(logits[seed][c]);
        loss += log(sum) - logits[seed][pass->nodes->labels[seed]];
    }
    return loss;
}

typedef double all_parameters[PARAMETERS + NODES * EMBEDDING];

static void widen(const fixture *self, all_parameters parameters)
{
    for (size_t i = 0; i < sizeof(all_parameters) / sizeof(double); i++)
        parameters[i] = i < PARAMETERS ? self->parameters[i] : self->embeddings[i - PARAMETERS];
}

static void check_slope(const fixture *self, all_parameters parameters, size_t i, double gradient)
{
    static rows logits;
    double value = parameters[i];
    parameters[i] = value + 1e-7;
    double above = plain_loss(&self->pass, parameters, logits);
    parameters[i] = value - 1e-7;
    double slope = (above - plain_loss(&self->pass, parameters, logits)) / 2e-7;
    parameters[i] = value;
    assert_near(gradient, self->pass.loss_scale * slope, 2e-5 * (1 + fabs(slope)));
}

static void gradients_agree_with_finite_differences(void **unused)
{
    static const struct {
        cv_sage_shape shape;
        size_t seeds;
    } cases[] = {
        {{CV_SAGE_NODE, 1, FEATURES}, 250},     {{CV_SAGE_NODE, 2, FEATURES}, 250},
        {{CV_SAGE_NODE, 3, FEATURES}, 3},       {{CV_SAGE_NODE, 4, FEATURES}, 250},
        {{CV_SAGE_NODE, 1, 0, EMBEDDING}, 250}, {{CV_SAGE_NODE, 2, FEATURES, EMBEDDING}, 250},
        {{CV_SAGE_NODE, 3, 0, EMBEDDING}, 3},   {{CV_SAGE_NODE, 3, FEATURES, EMBEDDING}, 0},
        {{CV_SAGE_LINK, 1, FEATURES}, 3},       {{CV_SAGE_LINK, 2, FEATURES, EMBEDDING}, 60},
        {{CV_SAGE_LINK, 2, 0, EMBEDDING}, 0}};
    static rows logits;
    for (size_t trial = 0; trial < CV_COUNT(cases); trial++) {
        fixture self;
        float gradient[PARAMETERS];
        all_parameters parameters;
        double loss;
        set_up(&self, cases[trial].shape, 3, cases[trial].seeds, 4);
        self.pass.dropout = trial % 3 ? 0.25 : 0;
        self.pass.loss_scale = 0.5;
        self.pass.version = 1 + trial;
        assert_ok(cv_sage_gradient(&self.pass, &self.space, gradient, &loss));
        widen(&self, parameters);
        assert_near(loss, plain_loss(&self.pass, parameters, logits), 1e-3);
        for (const cv_sage_layer *layer = self.shape.layers;
             layer < self.shape.layers + self.shape.depth; layer++) {
            size_t weights = 2 * layer->in * layer->out;
            for (size_t i = 0; i < weights; i += weights / 70 * 2 + 1)
                check_slope(&self, parameters, layer->weights + i, gradient[layer->weights + i]);
            for (size_t i = layer->bias + layer->out - 3; i < layer->bias + layer->out; i++)
                check_slope(&self, parameters, i, gradient[i]);
        }
        for (size_t i = 0; i < self.pass.nodes->count * self.shape.embedding;
             i += self.pass.nodes->count | 1)
            check_slope(&self, parameters, PARAMETERS + i, self.embedding_gradients[i]);
        tear_down(&self);
    }
}

static double distance(const float *values, const float *others, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += pow(values[i] - (others ? others[i] : 0), 2);
    return sqrt(sum);
}

static void gradients_in_bf16_are_close_to_those_in_floats(void **unused)
{
    const cv_sage_shape shapes[] = {{CV_SAGE_NODE, 1, FEATURES},
                                    {CV_SAGE_NODE, 3, FEATURES, EMBEDDING},
                                    {CV_SAGE_LINK, 2, 0, EMBEDDING}};
    for (size_t trial = 0; trial < CV_COUNT(shapes); trial++) {
        fixture self;
        float gradients[2][PARAMETERS];
        double losses[2];
        set_up(&self, shapes[trial], 3, shapes[trial].task == CV_SAGE_LINK ? 60 : 250, 4);
        self.pass.dropout = 0.25;
        self.pass.version = 100 + trial;
        for (int narrows = 0; narrows < 2; narrows++) {
            self.pass.is_bf16 = narrows;
            assert_ok(
                cv_sage_gradient(&self.pass, &self.space, gradients[narrows], &losses[narrows]));
        }
        double error = distance(gradients[0], gradients[1], self.shape.parameters);
        /* Most of it comes from the few values that rounding takes across ReLU's zero. */
        assert_true(error > 0 &&
                    error < 0.08 * distance(gradients[0], NULL, self.shape.parameters));
        assert_near(losses[1], losses[0], 0.005 * losses[0]);
        tear_down(&self);
    }
}

/* With every node a seed, local ids are ids. */
static covey_status pull_embeddings(void *embeddings, covey_ids ids, float *out)
{
    for (size_t i = 0; i < ids.count; i++)
        memcpy(out + i * EMBEDDING, (float *)embeddings + cv_id_at(ids, i) * EMBEDDING,
               EMBEDDING * sizeof *out);
    return COVEY_OK;
}

static void inference_equals_a_full_sample_and_has_the_same_bits_in_any_parts(void **unused)
{
    static rows expected;
    static float first[NODES][CLASSES];
    for (int parts = 1; parts <= 13; parts += 4) {
        fixture self;
        all_parameters parameters;
        cv_sage_outputs logits;
        set_up(&self, (cv_sage_shape){CV_SAGE_NODE, 3, FEATURES, EMBEDDING}, COVEY_ALL_NEIGHBORS,
               NODES, parts);
        widen(&self, parameters);
        plain_loss(&self.pass, parameters, expected);
        cv_sage_weights weights = {&self.shape, self.parameters, pull_embeddings, self.embeddings};
        assert_ok(cv_sage_infer(self.group, self.graph, &weights, false, &logits));
        const float *row = logits.values;
        for (size_t part = 0; part < logits.part_count; part++) {
            for (size_t i = 0; i < logits.parts[part].count; i++, row += logits.stride) {
                uint32_t id = logits.parts[part].ids[i];
                if (parts == 1)
                    memcpy(first[id], row, sizeof first[id]);
                assert_memory_equal(row, first[id], sizeof first[id]);
                for (size_t c = 0; c < CLASSES; c++)
                    assert_near(row[c], expected[id][c], 1e-5);
            }
        }
        assert_true(row == logits.values + NODES * logits.stride);
        free(logits.values);
        tear_down(&self);
    }
}

#define WORDS 150

/* Some rows are empty, and some nearly full. */
static covey_graph *open_sparse_graph(covey_group *group)
{
    static float features[NODES * WORDS];
    static int32_t labels[NODES];
    static int64_t ends[2][3 * NODES];
    uint64_t random = 3;
    for (size_t i = 0; i < CV_COUNT(features); i++)
        features[i] = next_below(&random, 100) < (i / WORDS % 50 ? i / WORDS % 9 : 90)
                          ? next_float(&random)
                          : 0;
    for (size_t i = 0; i < CV_COUNT(ends[0]); i++) {
        labels[i / 3] = (int32_t)next_below(&random, CLASSES);
        ends[0][i] = (int64_t)next_below(&random, NODES);
        ends[1][i] = (int64_t)next_below(&random, NODES);
    }
    covey_node_arrays nodes = {sizeof nodes, "node", NODES, WORDS, features, CLASSES, labels};
    covey_edge_arrays edges = {sizeof edges, "edge", 0, 0, CV_COUNT(ends[0]), ends[0], ends[1]};
    const char *folder = scratch_path("sparse");
    covey_graph *graph;
    assert_ok(covey_graph_write(folder, &nodes, 1, &edges, 1, 3, 0));
    assert_ok(covey_graph_open(group, folder, &graph));
    return graph;
}

static void sparse_features_give_the_gradient_and_outputs_of_dense_ones(void **unused)
{
    static float parameters[PARAMETERS];
    static float gradients[2][PARAMETERS];
    int64_t ids[NODES];
    for (int64_t i = 0; i < NODES; i++)
        ids[i] = i;
    for (int depth = 1; depth <= 3; depth++) {
        fixture self = {.group = lone_group(2), .shape = {CV_SAGE_NODE, depth, WORDS}};
        self.graph = open_sparse_graph(self.group);
        assert_ok(cv_sage_shape_lay_out(&self.shape, HIDDEN, CLASSES));
        cv_sage_initialise(&self.shape, 2, parameters);
        covey_sampling_options options = COVEY_SAMPLING_OPTIONS_INIT;
        options.hops = depth;
        options.fanouts = (int[]){-1, -1, -1};
        options.node_features = options.labels = true;
        assert_ok(covey_neighbor_sampler_create(self.graph, &options, &self.sampler));
        double losses[2];
        bool is_sparse = false;
        for (int turn = 0; turn < 2; turn++) {
            const covey_sample *sample;
            assert_ok(covey_neighbor_sample(self.sampler, &(covey_seeds){.count = 250, .ids = ids},
                                            1, &sample));
            cv_sage_pass pass = {cv_kernels_for(cv_cpu_detect()),
                                 &self.shape,
                                 parameters,
                                 covey_sample_nodes(sample, 0),
                                 covey_sample_edges(sample, 0),
                                 .loss_scale = 1,
                                 .has_sparse_features = is_sparse};
            assert_ok(cv_sage_gradient(&pass, &self.space, gradients[turn], &losses[turn]));
            assert_ok(cv_sage_keep_sparse(self.graph, &self.shape, &is_sparse));
            assert_true(is_sparse);
        }
        assert_near(losses[1], losses[0], 1e-4);
        assert_true(distance(gradients[0], gradients[1], self.shape.parameters) <
                    1e-5 * distance(gradients[0], NULL, self.shape.parameters));

        cv_sage_outputs logits;
        assert_ok(cv_sage_infer(self.group, self.graph, &(cv_sage_weights){&self.shape, parameters},
                                false, &logits));
        double loss = 0;
        float *row = logits.values;
        for (const covey_part_nodes *part = logits.parts; part < logits.parts + logits.part_count;
             part++) {
            for (size_t i = 0; i < part->count; i++, row += logits.stride) {
                double right = row[part->labels[i]];
                loss += part->ids[i] < 250 ? cv_softmax(row, CLASSES) - right : 0;
            }
        }
        assert_near(loss, losses[0], 1e-4);
        free(logits.values);
        tear_down(&self);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_agree_with_finite_differences),
        cmocka_unit_test(gradients_in_bf16_are_close_to_those_in_floats),
        cmocka_unit_test(sparse_features_give_the_gradient_and_outputs_of_dense_ones),
        cmocka_unit_test(inference_equals_a_full_sample_and_has_the_same_bits_in_any_parts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
