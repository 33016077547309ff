/* Holds the backends of fused networks against the reference. */
#include "nn/network.h"

static const cv_nn_backend *const backends[] = {&cv_nn_cpu, &cv_nn_cuda};

/* The widths are a little over or under a vector, a mask or a GPU's quad. */
static const variant variants[] = {
    {.depth = 3, .features = 12, .hidden = 32},
    {.depth = 2, .features = 17, .hidden = 35, .dropout = 0.4},
    {.depth = 1, .features = 3, .hidden = 8, .dropout = 0.4},
    {.depth = 4, .features = 8, .hidden = 9},
    {.depth = 2, .features = 70, .hidden = 33, .dropout = 0.2},
    {.depth = 3, .features = 5, .embedding = 6, .hidden = 18, .dropout = 0.2},
    {.depth = 1, .embedding = 20, .hidden = 18},
    {.task = &cv_quantity_task, .depth = 2, .features = 4, .hidden = 9},
    {.task = &cv_label_set_task, .classes = 70, .depth = 2, .features = 4, .hidden = 9},
    {.is_weighted = true, .classes = 70, .depth = 1, .features = 6, .hidden = 9, .is_bf16 = true},
    {.task = &cv_link_task, .depth = 2, .features = 17, .hidden = 35, .dropout = 0.3},
    {.task = &cv_link_task, .depth = 2, .embedding = 3, .hidden = 16},
    {.depth = 3, .features = 17, .hidden = 35, .dropout = 0.3, .is_bf16 = true},
    {.task = &cv_link_task,
     .depth = 2,
     .features = 12,
     .embedding = 5,
     .hidden = 32,
     .is_bf16 = true}};

/* The reference ignores bf16, whose roundings turn a few ReLUs on or off. */
static void compare_results(const network *self, size_t s, const float *found,
                            const float *expected)
{
    const cv_shape *shape = &self->shape;
    size_t count = shape->parameters;
    size_t values = embedding_values(self, s);
    double tolerance = self->given.is_bf16 ? 0.15 : 1e-5;
    assert_near(found[count] / expected[count], 1, tolerance / 5);
    for (const cv_layer *layer = shape->layers; layer < shape->layers + shape->depth; layer++) {
        size_t weights = layer->matrix_rows * layer->out;
        assert_near(relative_error(found + layer->weights, expected + layer->weights, weights), 0,
                    tolerance);
        assert_near(relative_error(found + layer->bias, expected + layer->bias, layer->out), 0,
                    tolerance);
    }
    assert_near(relative_error(found + count + 1, expected + count + 1, values), 0, tolerance);
    assert_true(!self->given.is_bf16 || relative_error(found, expected, count) > 1e-4);
}

static void gradients_equal_the_references(void **state)
{
    for (size_t k = 0; kind_number(k); k++) {
        for (size_t v = 0; v < CV_COUNT(variants); v++) {
            network self;
            float *expected[SLICES];
            float *found[SLICES];
            network_open(&self, kind_number(k), variants[v], 3);
            network_sample(&self, 3);
            network_run(&self, &cv_nn_reference, 0, SLICES, expected);
            for (size_t b = 0; b < CV_COUNT(backends); b++) {
                network_run(&self, backends[b], 0, SLICES, found);
                for (size_t s = 0; s < SLICES; s++)
                    compare_results(&self, s, found[s], expected[s]);
            }
            network_close(&self);
        }
    }
}

static void a_slice_has_the_same_bits_in_any_company(void **state)
{
    for (size_t v = CV_COUNT(variants) - 4; v < CV_COUNT(variants); v++) {
        network self;
        network_open(&self, kind_number(v % 2), variants[v], 3);
        network_sample(&self, 3);
        for (size_t b = 0; b < CV_COUNT(backends); b++) {
            float *together[SLICES];
            float *alone;
            network_run(&self, backends[b], 0, SLICES, together);
            for (size_t s = 0; s < SLICES; s++) {
                network_run(&self, backends[b], s, 1, &alone);
                assert_memory_equal(alone, together[s],
                                    (self.shape.parameters + 1) * sizeof(float));
            }
        }
        network_close(&self);
    }
}

/* A fan-out of 12 takes most lists whole, which gives families of every size. */
static void sharing_rows_changes_no_bit_of_a_slice(void **state)
{
    for (size_t v = 0; v < CV_COUNT(variants); v++) {
        network self;
        float *expected[SLICES];
        float *together[SLICES];
        float *alone;
        if (variants[v].depth == 1)
            continue;
        network_open(&self, kind_number(v % 3 == 1), variants[v], 3);
        self.shares_rows = true;
        network_sample(&self, v % 2 ? 3 : 12);
        network_run(&self, &cv_nn_reference, 0, SLICES, expected);
        network_run(&self, &cv_nn_cpu, 0, SLICES, together);
        assert_true(self.shared_rows > 0);
        self.shares_rows = false;
        for (size_t s = 0; s < SLICES; s++) {
            size_t values = self.shape.parameters + 1 + embedding_values(&self, s);
            compare_results(&self, s, together[s], expected[s]);
            network_run(&self, &cv_nn_cpu, s, 1, &alone);
            assert_memory_equal(alone, together[s], values * sizeof(float));
        }
        network_close(&self);
    }
}

/* Runs of the first version of the steps resume to their bits only if they can still choose so. */
static void adding_node_by_node_changes_only_the_rounding(void **state)
{
    network self;
    float *by_tables;
    float *by_nodes;
    network_open(&self, kind_number(0), (variant){.depth = 2, .features = 70, .hidden = 33}, 3);
    network_sample(&self, 3);
    network_run(&self, &cv_nn_cpu, 0, 1, &by_tables);
    self.given.adds_node_by_node = true;
    network_run(&self, &cv_nn_cpu, 0, 1, &by_nodes);
    compare_results(&self, 0, by_tables, by_nodes);
    assert_memory_not_equal(by_tables, by_nodes, self.shape.parameters * sizeof(float));
    network_close(&self);
}

static void inference_equals_the_references_pass_over_a_full_sample(void **state)
{
    for (size_t k = 0; kind_number(k); k++) {
        for (size_t v = k % 2; v < CV_COUNT(variants); v += 2) {
            network self;
            network_open(&self, kind_number(k), variants[v], 3);
            const float *expected = network_forward_all(&self, &cv_nn_reference);
            size_t width = self.shape.outputs;
            for (size_t b = 0; b < CV_COUNT(backends); b++) {
                const float *found = network_infer(&self, backends[b]);
                for (size_t at = 0; at < NODES * width; at += width)
                    assert_near(relative_error(found + at, expected + at, width), 0, 1e-4);
            }
            network_close(&self);
        }
    }
}

static void inference_has_the_same_bits_in_any_parts(void **state)
{
    static float first[CV_COUNT(backends)][NODES * CLASSES];
    for (size_t k = 0; kind_number(k); k++) {
        for (int parts = 1; parts <= 13; parts += 6) {
            network self;
            network_open(&self, kind_number(k), variants[5], parts);
            for (size_t b = 0; b < CV_COUNT(backends); b++) {
                const float *found = network_infer(&self, backends[b]);
                if (parts == 1)
                    memcpy(first[b], found, sizeof first[b]);
                assert_memory_equal(found, first[b], sizeof first[b]);
            }
            network_close(&self);
        }
    }
}

static void sparse_features_give_the_gradients_and_outputs_of_dense_ones(void **state)
{
    for (size_t k = 0; kind_number(k); k++) {
        for (int depth = 1; depth <= 2; depth++) {
            network self;
            float *expected[SLICES];
            float *found[SLICES];
            variant chosen = {.depth = depth, .features = 150, .hidden = 35, .is_sparse = true};
            network_open(&self, kind_number(k), chosen, 3);
            const float *outputs = network_forward_all(&self, &cv_nn_reference);
            network_sample(&self, 3);
            network_run(&self, &cv_nn_reference, 0, SLICES, expected);
            assert_ok(cv_nn_keep_sparse(self.graph, &self.shape, &self.given.has_sparse_features));
            assert_true(self.given.has_sparse_features);
            network_sample(&self, 3);
            network_run(&self, &cv_nn_cpu, 0, SLICES, found);
            for (size_t s = 0; s < SLICES; s++)
                compare_results(&self, s, found[s], expected[s]);
            assert_near(
                relative_error(network_infer(&self, &cv_nn_cpu), outputs, (size_t)NODES * CLASSES),
                0, 1e-5);
            network_close(&self);
        }
    }
}

#define UPDATED 77

/* Takes three steps, and leaves the parameters and the two moments in `values`. */
static void run_adam(const cv_nn_backend *backend, float values[3 * UPDATED])
{
    cv_nn_space space;
    float gradient[UPDATED];
    uint64_t random = 9;
    for (size_t i = 0; i < 3 * (size_t)UPDATED; i++)
        values[i] = i < UPDATED ? next_float(&random) : 0;
    space_open(backend, &space);
    float *held = upload(&space, values, 3 * sizeof gradient);
    for (int step = 0; step < 3; step++) {
        for (size_t i = 0; i < UPDATED; i++)
            gradient[i] = next_float(&random);
        backend->update(
            &space,
            (cv_update){.adam = {.step_size = 0.1f, .inverse_root_bias = 20, .weight_decay = 0.01f},
                        .count = UPDATED,
                        .gradient = upload(&space, gradient, sizeof gradient),
                        .parameters = held,
                        .first = held + UPDATED,
                        .second = held + UPDATED + UPDATED});
    }
    assert_ok(cv_nn_copy(&space, values, held, 3 * sizeof gradient));
    space_close(&space);
}

static void adam_equals_the_references(void **state)
{
    float expected[3 * UPDATED];
    float found[3 * UPDATED];
    run_adam(&cv_nn_reference, expected);
    for (size_t b = 0; b < CV_COUNT(backends); b++) {
        run_adam(backends[b], found);
        for (size_t at = 0; at < CV_COUNT(found); at += UPDATED)
            assert_near(relative_error(found + at, expected + at, UPDATED), 0, 1e-6);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_equal_the_references),
        cmocka_unit_test(a_slice_has_the_same_bits_in_any_company),
        cmocka_unit_test(sharing_rows_changes_no_bit_of_a_slice),
        cmocka_unit_test(adding_node_by_node_changes_only_the_rounding),
        cmocka_unit_test(inference_equals_the_references_pass_over_a_full_sample),
        cmocka_unit_test(inference_has_the_same_bits_in_any_parts),
        cmocka_unit_test(sparse_features_give_the_gradients_and_outputs_of_dense_ones),
        cmocka_unit_test(adam_equals_the_references),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
