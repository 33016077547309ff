/* Holds the plug-in's copies, scans, sorts and products against plain loops. */
#include "support.h"

#include "base/bf16.h"
#include "gpu/gpu.h"

static int open_queue(void **state)
{
    cv_gpu_queue *queue;
    assert_ok(cv_gpu_queue_create((cv_gpu_queue_options){.advice = "ask for less"}, &queue));
    *state = queue;
    return 0;
}

static int close_queue(void **state)
{
    cv_gpu_queue_destroy(*state);
    return 0;
}

static void a_vector_keeps_its_items_as_it_grows(void **state)
{
    cv_gpu_queue *queue = *state;
    cv_int32s vector = {0};
    int32_t found[500];
    for (int32_t i = 0; i < 500; i++) {
        assert_ok(CV_GPU_RESERVE(queue, CV_GPU_DEVICE, vector, vector.count + 1));
        cv_gpu_copy(queue, vector.data + vector.count++, &i, sizeof i);
    }
    cv_gpu_copy(queue, found, vector.data, sizeof found);
    assert_ok(cv_gpu_wait(queue));
    for (int32_t i = 0; i < 500; i++)
        assert_int_equal(found[i], i);
}

static void lack_of_memory_names_the_size_and_the_advice(void **state)
{
    char *memory;
    assert_fails(CV_GPU_NEW(*state, CV_GPU_DEVICE, memory, (size_t)5e12), COVEY_ERR_MEMORY,
                 "5000000.0 MB more are needed");
    assert_non_null(strstr(covey_last_error(), "; ask for less"));
    assert_ok(CV_GPU_NEW(*state, CV_GPU_DEVICE, memory, 100));
}

static void a_scan_gives_the_sums_before_each_value(void **state)
{
    const size_t count = 100001;
    int64_t *values;
    assert_ok(CV_GPU_NEW(*state, CV_GPU_PINNED, values, count));
    for (size_t i = 0; i < count; i++)
        values[i] = (int64_t)i << 10;
    cv_gpu_scan(*state, values, count);
    assert_ok(cv_gpu_wait(*state));
    for (size_t i = 0; i < count; i++)
        assert_int_equal(values[i], i * (i - 1) / 2 << 10);
}

static void a_sort_is_stable(void **state)
{
    const size_t count = 30011;
    uint64_t random = 1;
    char *keys;
    uint32_t *values;
    assert_ok(CV_GPU_NEW(*state, CV_GPU_PINNED, keys, 16 * count));
    assert_ok(CV_GPU_NEW(*state, CV_GPU_PINNED, values, 2 * count));
    for (size_t bytes = 4; bytes <= 8; bytes += 4) {
        int shift = bytes == 4 ? 0 : 35;
        for (uint32_t i = 0; i < count; i++) {
            memcpy(keys + i * bytes, &(uint64_t){next_below(&random, 37) << shift}, bytes);
            values[i] = i;
        }
        char *sorted = keys + 8 * count;
        cv_gpu_sort(*state, (cv_gpu_sorting){.count = count,
                                             .key_bytes = bytes,
                                             .bits = cv_gpu_bits_below(UINT64_C(37) << shift),
                                             .keys = keys,
                                             .values = values,
                                             .sorted_keys = sorted,
                                             .sorted_values = values + count});
        assert_ok(cv_gpu_wait(*state));
        uint64_t last = 0;
        for (size_t i = 0; i < count; i++) {
            uint64_t key = 0;
            memcpy(&key, sorted + i * bytes, bytes);
            assert_memory_equal(&key, keys + values[count + i] * bytes, bytes);
            assert_true(i == 0 || key > last ||
                        (key == last && values[count + i] > values[count + i - 1]));
            last = key;
        }
    }
}

enum {
    STRIDE = 48,
    VALUES = STRIDE * STRIDE
};

static double value_of(const float *matrix, bool transposed, size_t row, size_t column)
{
    return matrix[transposed ? column * STRIDE + row : row * STRIDE + column];
}

static void products_equal_plain_sums(void **state)
{
    uint64_t random = 2;
    float *floats;
    cv_bf16 *halves;
    assert_ok(CV_GPU_NEW(*state, CV_GPU_PINNED, floats, (size_t)3 * VALUES));
    assert_ok(CV_GPU_NEW(*state, CV_GPU_PINNED, halves, (size_t)2 * VALUES));
    for (int form = 0; form < 8; form++) {
        bool is_bf16 = form & 4;
        for (int i = 0; i < 2 * VALUES; i++)
            floats[i] = next_float(&random);
        cv_bf16_narrow(floats, (size_t)2 * VALUES, halves);
        if (is_bf16)
            cv_bf16_widen(halves, (size_t)2 * VALUES, floats);
        cv_gpu_product p = {
            .rows = 13,
            .inner = 40,
            .columns = 24,
            .is_bf16 = is_bf16,
            .a = {is_bf16 ? (void *)halves : floats, STRIDE, form & 1},
            .b = {is_bf16 ? (void *)(halves + VALUES) : floats + VALUES, STRIDE, form & 2},
            .c = floats + (size_t)2 * VALUES,
            .c_stride = STRIDE};
        cv_gpu_multiply(*state, p);
        assert_ok(cv_gpu_wait(*state));
        for (size_t i = 0; i < p.rows; i++)
            for (size_t j = 0; j < p.columns; j++) {
                double sum = 0;
                for (size_t k = 0; k < p.inner; k++)
                    sum += value_of(floats, p.a.transposed, i, k) *
                           value_of(floats + VALUES, p.b.transposed, k, j);
                assert_near(p.c[i * STRIDE + j], sum, 1e-5);
            }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_vector_keeps_its_items_as_it_grows),
        cmocka_unit_test(lack_of_memory_names_the_size_and_the_advice),
        cmocka_unit_test(a_scan_gives_the_sums_before_each_value),
        cmocka_unit_test(a_sort_is_stable), cmocka_unit_test(products_equal_plain_sums)};
    return cmocka_run_group_tests(tests, open_queue, close_queue);
}
