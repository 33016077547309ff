#include "support.h"

#include "base/idmap.h"
#include "base/pool.h"
#include "base/random.h"
#include "base/scratch.h"

#include <stdatomic.h>

static covey_status count_task(void *context, size_t task, int thread)
{
    atomic_int *counts = context;
    counts[task] += thread < 4 ? 1 : 100;
    return COVEY_OK;
}

static void nested_jobs_run_each_task_once(void **unused)
{
    cv_pool *pool;
    assert_ok(cv_pool_create(4, &pool));
    for (size_t tasks = 0; tasks < 200; tasks += 7) {
        atomic_int outer[200] = {0};
        atomic_int inner[200] = {0};
        cv_job job;
        cv_pool_start(pool, &job, tasks, count_task, outer);
        assert_ok(cv_pool_run(pool, tasks, count_task, inner));
        assert_ok(cv_pool_finish(pool, &job));
        for (size_t i = 0; i < 200; i++)
            assert_true(outer[i] == (i < tasks) && inner[i] == (i < tasks));
    }
    cv_pool_destroy(pool);
}

static covey_status fail_task(void *context, size_t task, int thread)
{
    return task == 41 ? cv_fail(COVEY_ERR_RANGE, "task %zu failed", task) : COVEY_OK;
}

static void a_tasks_failure_reaches_the_caller(void **unused)
{
    cv_pool *pool;
    assert_ok(cv_pool_create(3, &pool));
    assert_fails(cv_pool_run(pool, 100, fail_task, NULL), COVEY_ERR_RANGE, "task 41 failed");
    assert_ok(cv_pool_run(pool, 41, fail_task, NULL));
    cv_pool_destroy(pool);
}

static void the_map_keeps_first_values_as_it_grows_and_forgets_when_cleared(void **unused)
{
    cv_idmap map = {0};
    for (int round = 0; round < 3; round++) {
        for (uint32_t i = 0; i < 5000; i++) {
            assert_ok(cv_idmap_reserve(&map, i + 1));
            assert_int_equal(cv_idmap_insert(&map, (uint64_t)i << 32, i), i);
            assert_int_equal(cv_idmap_insert(&map, (uint64_t)(i / 2) << 32, 7777), i / 2);
        }
        cv_idmap_clear(&map);
        assert_int_equal(cv_idmap_find(&map, 0), CV_IDMAP_ABSENT);
        map.version = UINT32_MAX;
    }
    free(map.slots);
}

static covey_status count_entry(void *context, const char *name)
{
    ++*(int *)context;
    return COVEY_OK;
}

static void a_failed_write_leaves_the_old_file_and_nothing_else(void **unused)
{
    const char *path = scratch_path("safe/file");
    cv_new_file file;
    cv_mapping content;
    int entries = 0;
    assert_ok(cv_folder_create(scratch_path("safe")));
    assert_ok(cv_file_replace(path, "old", 3));
    assert_ok(cv_new_file_open(&file, path));
    assert_ok(cv_new_file_write(&file, "newer", 5));
    assert_fails(cv_new_file_close(&file, COVEY_ERR_IO), COVEY_ERR_IO, "");
    assert_ok(cv_mapping_open(path, &content));
    assert_int_equal(content.bytes, 3);
    assert_memory_equal(content.data, "old", 3);
    cv_mapping_close(&content);
    assert_ok(cv_folder_list(scratch_path("safe"), count_entry, &entries));
    assert_int_equal(entries, 1);
}

static void a_scratch_file_reads_back_across_its_buffer(void **unused)
{
    cv_scratch *scratch;
    const void *data;
    assert_ok(cv_scratch_create(scratch_path(""), &scratch));
    for (uint32_t i = 0; i < 300000; i++)
        assert_ok(cv_scratch_append(scratch, (uint32_t[]){i, i, i}, 12));
    assert_ok(cv_scratch_map(scratch, &data));
    for (uint32_t i = 0; i < 900000; i++)
        assert_int_equal(((const uint32_t *)data)[i], i / 3);
    cv_scratch_destroy(scratch);
}

static void older_option_structs_keep_defaults_and_newer_ones_are_refused(void **unused)
{
    size_t options[] = {3 * sizeof(size_t), 1, 2};
    assert_ok(cv_options_read((size_t[]){2 * sizeof(size_t), 9}, sizeof options, options));
    assert_true(options[1] == 9 && options[2] == 2);
    assert_fails(cv_options_read((size_t[]){4 * sizeof(size_t), 0, 0, 0}, sizeof options, options),
                 COVEY_ERR_ARGUMENT, "upgrade");
    assert_fails(cv_options_read((size_t[]){0}, sizeof options, options), COVEY_ERR_ARGUMENT,
                 "_INIT");
}

static void an_impossible_size_is_an_error(void **unused)
{
    cv_int64s vector = {0};
    assert_fails(CV_RESERVE(vector, SIZE_MAX / 4), COVEY_ERR_MEMORY, "out of memory");
}

static void many_values_are_permuted_as_each_is_alone(void **unused)
{
    uint64_t values[600];
    for (uint64_t trial = 0; trial < 200; trial++) {
        uint64_t key = cv_draw(1, trial);
        uint64_t count = 1 + (cv_draw(2, trial) >> (2 + trial % 62));
        size_t length = cv_below(cv_draw(3, trial), 601);
        for (size_t i = 0; i < length; i++)
            values[i] = cv_below(cv_draw(key, i), count);
        cv_permute_all(key, count, length, values);
        for (size_t i = 0; i < length; i++)
            assert_int_equal(values[i], cv_permute(key, count, cv_below(cv_draw(key, i), count)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nested_jobs_run_each_task_once),
        cmocka_unit_test(a_tasks_failure_reaches_the_caller),
        cmocka_unit_test(the_map_keeps_first_values_as_it_grows_and_forgets_when_cleared),
        cmocka_unit_test(a_failed_write_leaves_the_old_file_and_nothing_else),
        cmocka_unit_test(a_scratch_file_reads_back_across_its_buffer),
        cmocka_unit_test(older_option_structs_keep_defaults_and_newer_ones_are_refused),
        cmocka_unit_test(an_impossible_size_is_an_error),
        cmocka_unit_test(many_values_are_permuted_as_each_is_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
