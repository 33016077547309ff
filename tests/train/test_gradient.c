#include "support.h"

#include "graph/generate.h"
#include "train/sage/gradient.h"
#include "train/sage/infer.h"

#include <math.h>

#define NODES 900
#define FEATURES 5
#define HIDDEN 7
#define CLASSES 3

typedef struct fixture {
    covey_group *group;
    covey_graph *graph;
    covey_neighbor_sampler *sampler;
    cv_sage_shape shape;
    cv_sage_space space;
    cv_sage_pass pass;
    float parameters[1024];
} fixture;

/* The graph is sparse enough to have nodes without neighbours. */
static void set_up(fixture *self, int depth, int fanout, size_t seed_count, int parts)
{
    const char *folder = scratch_path("graph");
    *self = (fixture){.group = lone_group(2)};
    assert_ok(cv_graph_generate(&(cv_generate_options){NODES, 3000, FEATURES, CLASSES, parts, 1},
                                folder));
    assert_ok(covey_graph_open(self->group, folder, &self->graph));
    assert_ok(cv_sage_shape_make(depth, FEATURES, HIDDEN, CLASSES, &self->shape));
    cv_sage_initialise(&self->shape, 2, self->parameters);
    covey_sampling_options options = COVEY_SAMPLING_OPTIONS_INIT;
    options.hops = depth;
    options.fanouts = (int[]){fanout, fanout, fanout, fanout};
    options.node_features = true;
    options.labels = true;
    int64_t ids[NODES];
    for (int64_t i = 0; i < NODES; i++)
        ids[i] = i;
    const covey_sample *sample;
    assert_ok(covey_neighbor_sampler_create(self->graph, &options, &self->sampler));
    assert_ok(covey_neighbor_sample(self->sampler, &(covey_seeds){.count = seed_count, .ids = ids},
                                    1, &sample));
    self->pass = (cv_sage_pass){cv_kernels_for(cv_cpu_detect()),
                                &self->shape,
                                self->parameters,
                                covey_sample_nodes(sample, 0),
                                covey_sample_edges(sample, 0),
                                0,
                                11,
                                1};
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

/* The model once more, in doubles and plain loops. */
static double plain_loss(const cv_sage_pass *pass, const double *parameters, rows logits)
{
    static rows below;
    for (size_t node = 0; node < pass->nodes->count; node++)
        for (size_t i = 0; i < FEATURES; i++)
            logits[node][i] = pass->nodes->features[node][i];
    for (int l = 0; l < pass->shape->depth; l++) {
        memcpy(below, logits, sizeof below);
        plain_layer(pass, parameters, l, below, logits);
    }
    double loss = 0;
    for (int64_t seed = 0; seed < pass->nodes->hop_counts[0]; seed++) {
        double sum = 0;
        for (size_t c = 0; c < CLASSES; c++)
            sum += exp(logits[seed][c]);
        loss += log(sum) - logits[seed][pass->nodes->labels[seed]];
    }
    return loss;
}

static void gradients_agree_with_finite_differences(void **unused)
{
    static rows logits;
    for (int trial = 0; trial < 8; trial++) {
        fixture self;
        float gradient[1024];
        double parameters[1024];
        double loss;
        set_up(&self, 1 + trial / 2, 3, trial == 5 ? 0 : trial % 2 ? 3 : 250, 4);
        self.pass.dropout = trial % 3 ? 0.25 : 0;
        self.pass.loss_scale = 0.5;
        assert_ok(cv_sage_gradient(&self.pass, &self.space, gradient, &loss));
        for (size_t i = 0; i < CV_COUNT(parameters); i++)
            parameters[i] = self.parameters[i];
        assert_near(loss, plain_loss(&self.pass, parameters, logits), 1e-3);
        for (size_t i = 0; i < self.shape.parameters; i++) {
            parameters[i] = self.parameters[i] + 1e-7;
            double above = plain_loss(&self.pass, parameters, logits);
            parameters[i] = self.parameters[i] - 1e-7;
            double slope = (above - plain_loss(&self.pass, parameters, logits)) / 2e-7;
            parameters[i] = self.parameters[i];
            assert_near(gradient[i], 0.5 * slope, 2e-5 * (1 + fabs(slope)));
        }
        tear_down(&self);
    }
}

static void inference_equals_a_full_sample_and_has_the_same_bits_in_any_parts(void **unused)
{
    static rows expected;
    static float first[NODES][CLASSES];
    for (int parts = 1; parts <= 13; parts += 4) {
        fixture self;
        double parameters[1024];
        cv_sage_logits logits;
        set_up(&self, 3, COVEY_ALL_NEIGHBORS, NODES, parts);
        for (size_t i = 0; i < CV_COUNT(parameters); i++)
            parameters[i] = self.parameters[i];
        plain_loss(&self.pass, parameters, expected);
        assert_ok(
            cv_sage_infer(self.group, self.graph, &self.shape, self.parameters, false, &logits));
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_agree_with_finite_differences),
        cmocka_unit_test(inference_equals_a_full_sample_and_has_the_same_bits_in_any_parts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
