#include "support.h"

#define MOST 700

/* Serves one epoch, on a worker count that changes at every step, and returns the order. */
static void serve_epoch(covey_sampler *sampler, int64_t samples, int64_t batch, uint64_t *random,
                        int64_t *order)
{
    int64_t epoch = covey_sampler_epoch(sampler);
    size_t served = 0;
    while (covey_sampler_epoch(sampler) == epoch) {
        int shares = 1 + (int)next_below(random, 9);
        for (int share = 0; share < shares; share++) {
            size_t count;
            assert_ok(covey_sampler_share(sampler, batch, share, shares, order + served, &count));
            assert_true((int64_t)count <= (batch + shares - 1) / shares);
            served += count;
        }
        covey_sampler_advance(sampler, batch);
    }
    assert_int_equal(served, samples);
}

static void whole_epoch(int64_t samples, uint64_t seed, int64_t epoch, int64_t *order)
{
    covey_sampler *sampler;
    size_t count;
    assert_ok(covey_sampler_create(samples, seed, true, &sampler));
    assert_ok(covey_sampler_seek(sampler, epoch, 0));
    assert_ok(covey_sampler_share(sampler, samples, 0, 1, order, &count));
    covey_sampler_destroy(sampler);
}

static void each_sample_is_served_once_in_one_order_however_workers_change(void **unused)
{
    uint64_t random = 4;
    for (int64_t samples = 1; samples < MOST; samples += 1 + samples / 20) {
        covey_sampler *sampler;
        assert_ok(covey_sampler_create(samples, 9, true, &sampler));
        for (int64_t epoch = 0; epoch < 2; epoch++) {
            int64_t order[2 * MOST];
            int64_t whole[MOST];
            bool seen[MOST] = {0};
            serve_epoch(sampler, samples, 1 + (int64_t)next_below(&random, 50), &random, order);
            whole_epoch(samples, 9, epoch, whole);
            assert_memory_equal(order, whole, (size_t)samples * sizeof *order);
            for (int64_t i = 0; i < samples; i++) {
                assert_true(order[i] >= 0 && order[i] < samples && !seen[order[i]]);
                seen[order[i]] = true;
            }
        }
        covey_sampler_destroy(sampler);
    }
}

static void without_shuffling_the_order_is_the_ids(void **unused)
{
    covey_sampler *sampler;
    int64_t order[20] = {0};
    uint64_t random = 5;
    assert_ok(covey_sampler_create(10, 1, false, &sampler));
    serve_epoch(sampler, 10, 4, &random, order);
    for (int64_t i = 0; i < 10; i++)
        assert_int_equal(order[i], i);
    covey_sampler_destroy(sampler);
}

static void the_next_seed_is_not_the_next_epoch(void **unused)
{
    int64_t a[MOST];
    int64_t b[MOST];
    int same = 0;
    whole_epoch(MOST, 0, 1, a);
    whole_epoch(MOST, 1, 0, b);
    for (size_t i = 0; i < MOST; i++)
        same += a[i] == b[i];
    assert_true(same < 8);
}

static void all_orders_of_a_few_samples_are_equally_likely(void **unused)
{
    double counts[256] = {0};
    double expected[256] = {0};
    for (int64_t epoch = 0; epoch < 24000; epoch++) {
        int64_t order[4];
        whole_epoch(4, 0, epoch, order);
        size_t cell = (size_t)(order[0] * 64 + order[1] * 16 + order[2] * 4 + order[3]);
        counts[cell]++;
        expected[cell] = 1000;
    }
    assert_counts_fit(counts, expected, CV_COUNT(counts));
}

static void the_largest_epoch_spreads_over_all_its_ids_and_ends(void **unused)
{
    covey_sampler *sampler;
    int64_t ids[1600];
    size_t count;
    double counts[16] = {0};
    double expected[16];
    assert_fails(covey_sampler_create(COVEY_MAX_SAMPLES + 1, 0, true, &sampler), COVEY_ERR_ARGUMENT,
                 "2^62");
    assert_ok(covey_sampler_create(COVEY_MAX_SAMPLES, 0, true, &sampler));
    assert_fails(covey_sampler_seek(sampler, 0, COVEY_MAX_SAMPLES), COVEY_ERR_RANGE, "no place");
    assert_ok(covey_sampler_seek(sampler, 0, COVEY_MAX_SAMPLES - 1600));
    assert_ok(covey_sampler_share(sampler, INT64_MAX, 0, 1, ids, &count));
    assert_int_equal(count, 1600);
    for (size_t i = 0; i < count; i++) {
        assert_true(ids[i] >= 0 && ids[i] < COVEY_MAX_SAMPLES);
        counts[ids[i] >> 58]++;
        expected[i % 16] = 100;
    }
    assert_counts_fit(counts, expected, 16);
    covey_sampler_advance(sampler, INT64_MAX);
    assert_true(covey_sampler_epoch(sampler) == 1 && covey_sampler_cursor(sampler) == 0);
    covey_sampler_destroy(sampler);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_sample_is_served_once_in_one_order_however_workers_change),
        cmocka_unit_test(without_shuffling_the_order_is_the_ids),
        cmocka_unit_test(the_next_seed_is_not_the_next_epoch),
        cmocka_unit_test(all_orders_of_a_few_samples_are_equally_likely),
        cmocka_unit_test(the_largest_epoch_spreads_over_all_its_ids_and_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
