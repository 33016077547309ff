/* Holds the CPU's vector operations for composed networks against their definitions, which the
 * GPU's backend runs, and inference against both. */
#include "nn/network.h"

/* The widths are a little over or under a vector or a mask. */
static const variant variants[] = {
    {.depth = 3, .features = 12, .hidden = 32, .heads = 4},
    {.is_typed = true, .depth = 3, .features = 17, .hidden = 35, .heads = 5, .dropout = 0.4},
    {.is_typed = true,
     .classes = 70,
     .depth = 2,
     .features = 5,
     .embedding = 6,
     .hidden = 18,
     .heads = 2},
    {.classes = 70, .depth = 1, .features = 3, .hidden = 8, .heads = 3},
    {.task = &cv_link_task, .is_typed = true, .depth = 2, .embedding = 3, .hidden = 16, .heads = 1},
    {.task = &cv_ranking_task, .depth = 2, .features = 5, .hidden = 18, .heads = 2, .dropout = 0.2},
    {.task = &cv_ranking_task, .is_typed = true, .depth = 1, .hidden = 33, .heads = 2},
    {.is_typed = true, .depth = 2, .features = 17, .hidden = 36, .heads = 2, .is_bf16 = true}};

static void for_each_network(void (*check)(network *self, variant chosen))
{
    for (const cv_layer_kind *const *kind = cv_layer_kinds; *kind; kind++) {
        for (const variant *chosen = variants; chosen < variants + CV_COUNT(variants); chosen++) {
            network self;
            if (!(*kind)->matrices && !chosen->task)
                continue;
            network_open(&self, *kind, *chosen, 3);
            if (!self.shape.is_fused)
                check(&self, *chosen);
            network_close(&self);
        }
    }
}

static void check_gradients(network *self, variant chosen)
{
    size_t count = self->shape.parameters;
    float *expected[SLICES];
    float *found[SLICES];
    float *alone;
    network_sample(self, 3);
    network_run(self, &cv_nn_composed_cuda, 0, SLICES, expected);
    network_run(self, &cv_nn_composed_cpu, 0, SLICES, found);
    for (size_t s = 0; s < SLICES; s++) {
        double tolerance = chosen.is_bf16 ? 0.05 : 2e-5;
        size_t values = embedding_values(self, s);
        assert_near(found[s][count] / expected[s][count], 1, tolerance);
        assert_near(relative_error(found[s], expected[s], count), 0, tolerance);
        assert_near(relative_error(found[s] + count + 1, expected[s] + count + 1, values), 0,
                    tolerance);
    }
    size_t bytes = (count + 1 + embedding_values(self, 2)) * sizeof(float);
    network_run(self, &cv_nn_composed_cpu, 2, 1, &alone);
    assert_memory_equal(alone, found[2], bytes);
    network_run(self, &cv_nn_composed_cuda, 2, 1, &alone);
    assert_memory_equal(alone, expected[2], bytes);
    if (!chosen.is_bf16)
        return;
    self->given.is_bf16 = false;
    network_run(self, &cv_nn_composed_cpu, 0, 1, &alone);
    assert_near(log10(relative_error(found[0], alone, count)), -2.4, 1.6);
}

static void both_devices_agree_and_no_slice_depends_on_those_before(void **state)
{
    for_each_network(check_gradients);
}

static void check_inference(network *self, variant chosen)
{
    network other;
    size_t width = self->shape.outputs;
    const float *expected = network_forward_all(self, &cv_nn_composed_cpu);
    const float *found = network_infer(self, &cv_nn_composed_cpu);
    for (size_t at = 0; at < NODES * width; at += width)
        assert_near(relative_error(found + at, expected + at, width), 0, 1e-4);
    network_open(&other, self->shape.kind, chosen, 7);
    assert_memory_equal(network_infer(&other, &cv_nn_composed_cpu), found,
                        NODES * width * sizeof *found);
    network_close(&other);
}

static void inference_equals_a_pass_over_a_full_sample_in_any_parts(void **state)
{
    for_each_network(check_inference);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_devices_agree_and_no_slice_depends_on_those_before),
        cmocka_unit_test(inference_equals_a_pass_over_a_full_sample_in_any_parts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
