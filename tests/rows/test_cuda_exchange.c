/* Holds the GPU's partitions, push and pull against the CPU's. */
#include "gpu/workers.h"

#include "rows/cuda/exchanger.h"

#define TRIALS 32

typedef struct trial {
    cv_gpu_queue *queue;
    cv_gpu_exchanger *exchanger;
    cv_arena arena;
    uint64_t random; /* this worker's own */
    int64_t bounds[16];
    covey_row_partition partition;
    size_t row_bytes;
    size_t skew; /* how far the rows are from an aligned address */
    covey_ids ids;
    covey_ids gpu_ids;
} trial;

static void *random_bytes(trial *self, size_t count)
{
    char *bytes = cv_arena_allocate(&self->arena, count, 1);
    for (size_t i = 0; i < count; i++)
        bytes[i] = (char)next_below(&self->random, 256);
    return bytes;
}

static void draw_ids(trial *self, size_t count, covey_dtype dtype, size_t below)
{
    void *values = cv_arena_allocate(&self->arena, count, cv_dtype_bytes(dtype));
    for (size_t i = 0; i < count; i++) {
        if (dtype == COVEY_INT32)
            ((int32_t *)values)[i] = (int32_t)next_below(&self->random, below);
        else
            ((int64_t *)values)[i] = (int64_t)next_below(&self->random, below);
    }
    self->ids = (covey_ids){.dtype = dtype, .count = count, .values = values};
    self->gpu_ids = self->ids;
    self->gpu_ids.values =
        count ? copy_to_gpu(self->queue, values, count * cv_dtype_bytes(dtype)) : NULL;
}

/* Some owners have no rows, some workers no ids, and in some trials all ids are among three. */
static void set_up(trial *self, cv_gpu_exchanger *exchanger, int number, int owners, size_t scale)
{
    static const size_t sizes[] = {1, 3, 6, 8, 52, 48, 512, 1031};
    uint64_t shared = (uint64_t)number;
    *self = (trial){.queue = exchanger->sorter.queue,
                    .exchanger = exchanger,
                    .random = cv_draw(shared, (uint64_t)launched_group()->rank),
                    .row_bytes = sizes[number % 8],
                    .skew = number % 5 == 4 ? (size_t)1 << number % 4 : 0};
    size_t widest = number % 7 == 1 ? 2 : 200 * scale;
    for (int w = 0; w < owners; w++)
        self->bounds[w + 1] = self->bounds[w] + (w == number % owners) +
                              (int64_t)(next_below(&shared, 3) ? next_below(&shared, widest) : 0);
    size_t rows = (size_t)self->bounds[owners];
    self->partition = next_below(&shared, 2) ? cv_partition_by_range(self->bounds, owners)
                                             : cv_partition_by_remainder((int64_t)rows, owners);
    size_t most = self->row_bytes == 8 ? 9000 : 300;
    size_t count =
        number == 0 || !next_below(&self->random, 4) ? 0 : next_below(&self->random, most);
    draw_ids(self, count, scale == 1 && next_below(&shared, 2) ? COVEY_INT32 : COVEY_INT64,
             number % 6 == 3 ? CV_MIN(rows, 3) : rows);
}

static void tear_down(trial *self)
{
    release_copies(self->queue);
    cv_arena_free(&self->arena);
}

static void *skewed_copy(trial *self, const void *data, size_t bytes)
{
    char *copy = (char *)copy_to_gpu(self->queue, NULL, bytes + self->skew) + self->skew;
    if (data)
        cv_gpu_copy(self->queue, copy, data, bytes);
    return copy;
}

static void check_maps(trial *self)
{
    cv_gpu_sorter *sorter = &self->exchanger->sorter;
    const covey_row_partition *partition = &self->partition;
    size_t bytes = self->ids.count * sizeof(int64_t);
    int64_t *expected = cv_arena_allocate(&self->arena, bytes, 1);
    int64_t *found = copy_to_gpu(self->queue, NULL, bytes);
    int64_t counts[16];
    int64_t *gpu_counts = copy_to_gpu(self->queue, NULL, sizeof counts);
    assert_ok(covey_row_partition_locate(partition, self->ids, NULL, expected));
    assert_ok(cv_gpu_local_ids(sorter, partition, self->gpu_ids, found));
    assert_gpu_holds(self->queue, found, expected, bytes);

    assert_ok(covey_row_partition_permute(partition, self->ids, expected, counts));
    assert_ok(cv_gpu_permute(sorter, partition, self->gpu_ids, found, gpu_counts));
    assert_gpu_holds(self->queue, found, expected, bytes);
    assert_gpu_holds(self->queue, gpu_counts, counts, (size_t)partition->owners * sizeof *counts);

    for (int owner = 0; owner < partition->owners; owner++) {
        size_t size = (size_t)covey_row_partition_size(partition, owner);
        draw_ids(self, size ? self->ids.count : 0, self->ids.dtype, size);
        assert_ok(covey_row_partition_global_ids(partition, owner, self->ids, expected));
        assert_ok(cv_gpu_global_ids(sorter, partition, owner, self->gpu_ids, found));
        assert_gpu_holds(self->queue, found, expected, self->ids.count * sizeof *found);
    }
}

static void ids_are_mapped_and_permuted_as_on_the_cpu(void **state)
{
    cv_gpu_exchanger exchanger;
    assert_ok(cv_gpu_exchanger_open(*state, &exchanger));
    for (int number = 0; launched_group()->workers == 1 && number < TRIALS; number++) {
        trial self;
        set_up(&self, &exchanger, number, 1 + number % 13, number % 3 ? 1 : (size_t)1 << 50);
        check_maps(&self);
        tear_down(&self);
    }
    cv_gpu_exchanger_close(&exchanger);
}

static void a_scatter_writes_its_rows_and_no_others(void **state)
{
    cv_gpu_exchanger exchanger;
    int64_t ids[] = {6, 0, 7, 3, -1, 4};
    assert_ok(cv_gpu_exchanger_open(*state, &exchanger));
    for (int number = 0; number < 10; number++) {
        trial self;
        set_up(&self, &exchanger, number, 1, 1);
        size_t bytes = self.row_bytes;
        char *array = random_bytes(&self, bytes * 2 * 8);
        char *rows = random_bytes(&self, bytes * CV_COUNT(ids));
        cv_gpu_rows to = {.base = skewed_copy(&self, array, bytes * 2 * 8),
                          .count = 7,
                          .stride = 2 * bytes,
                          .row_bytes = bytes};
        cv_gpu_scatter(*state, skewed_copy(&self, rows, bytes * CV_COUNT(ids)),
                       cv_ids_of(copy_to_gpu(*state, ids, sizeof ids), CV_COUNT(ids)), to);
        for (size_t i = 0; i < CV_COUNT(ids); i++)
            if ((size_t)ids[i] < to.count)
                memcpy(array + (size_t)ids[i] * to.stride, rows + i * bytes, bytes);
        assert_gpu_holds(*state, to.base, array, bytes * 2 * 8);
        tear_down(&self);
    }
    cv_gpu_exchanger_close(&exchanger);
}

static void check_pull(trial *self, covey_exchanger *cpu)
{
    covey_group *group = launched_group();
    size_t size = (size_t)covey_row_partition_size(&self->partition, group->rank);
    size_t bytes = self->ids.count * self->row_bytes;
    char *shard = random_bytes(self, size * self->row_bytes);
    char *expected = cv_arena_allocate(&self->arena, bytes, 1);
    assert_ok(covey_pull(cpu, &self->partition, shard, self->row_bytes, self->ids, expected));
    void *gpu_shard = size ? skewed_copy(self, shard, size * self->row_bytes) : NULL;
    void *rows = bytes ? skewed_copy(self, NULL, bytes) : NULL;
    assert_ok(cv_gpu_pull(self->exchanger, group, COVEY_OK, &self->partition,
                          cv_gpu_packed_rows(gpu_shard, size, self->row_bytes), self->gpu_ids,
                          rows));
    assert_gpu_holds(self->queue, rows, expected, bytes);
}

static void assert_push_brings(trial *self, const void *rows, covey_pushed expected)
{
    covey_group *group = launched_group();
    size_t count;
    assert_ok(cv_gpu_push_count(self->exchanger, group, COVEY_OK, &self->partition, self->gpu_ids,
                                self->row_bytes, &count));
    assert_int_equal(count, expected.count);
    int64_t *ids = count ? copy_to_gpu(self->queue, NULL, count * sizeof *ids) : NULL;
    void *received = count ? skewed_copy(self, NULL, count * self->row_bytes) : NULL;
    void *sent =
        self->ids.count ? skewed_copy(self, rows, self->ids.count * self->row_bytes) : NULL;
    assert_ok(cv_gpu_push_deliver(self->exchanger, group, COVEY_OK, self->gpu_ids, sent,
                                  self->row_bytes, ids, received));
    assert_gpu_holds(self->queue, ids, expected.ids, count * sizeof *ids);
    assert_gpu_holds(self->queue, received, expected.rows, count * self->row_bytes);
}

static void check_push(trial *self, covey_exchanger *cpu)
{
    covey_pushed expected;
    char *rows = random_bytes(self, self->ids.count * self->row_bytes);
    assert_ok(covey_push(cpu, &self->partition, self->ids, rows, self->row_bytes, &expected));
    assert_push_brings(self, rows, expected);
}

/* DGL's own case, in which each row is its sender and its place. */
static void check_dgls_push(cv_gpu_exchanger *exchanger)
{
    static const int64_t sent[2][7] = {{0, 3, 8, 9, 10}, {0, 2, 4, 5, 8, 8, 9}};
    static const int64_t due[2][8] = {{0, 8, 10, 0, 2, 4, 8, 8}, {3, 9, 5, 9}};
    static const char *const rows[2] = {"abcde", "ABCDEFG"};
    static const char *const due_rows[2] = {"aceABCEF", "bdDG"};
    int rank = launched_group()->rank;
    trial self = {.queue = exchanger->sorter.queue,
                  .exchanger = exchanger,
                  .partition = cv_partition_by_remainder(11, 2),
                  .row_bytes = 1,
                  .ids = cv_ids_of(sent[rank], strlen(rows[rank]))};
    self.gpu_ids = cv_ids_of(copy_to_gpu(self.queue, sent[rank], sizeof *sent), self.ids.count);
    assert_push_brings(
        &self, rows[rank],
        (covey_pushed){.count = strlen(due_rows[rank]), .ids = due[rank], .rows = due_rows[rank]});
    tear_down(&self);
}

static void compare_with_the_cpu(cv_gpu_queue *queue, const char *transport)
{
    covey_group *group = launched_group();
    covey_exchanger *cpu;
    cv_gpu_exchanger exchanger;
    assert_ok(covey_exchanger_create(group, &cpu));
    assert_ok(cv_gpu_exchanger_open(queue, &exchanger));
    use_transport(transport);
    for (int number = 0; number < TRIALS; number++) {
        trial self;
        set_up(&self, &exchanger, number, group->workers, 1);
        check_pull(&self, cpu);
        check_push(&self, cpu);
        tear_down(&self);
    }
    if (group->workers == 2)
        check_dgls_push(&exchanger);
    cv_gpu_exchanger_close(&exchanger);
    covey_exchanger_destroy(cpu);
}

static void push_and_pull_through_pinned_memory_equal_the_cpus(void **state)
{
    compare_with_the_cpu(*state, "pinned");
}

static void push_and_pull_over_nccl_equal_the_cpus(void **state)
{
    if (launched_group()->workers > 1)
        compare_with_the_cpu(*state, "nccl");
}

/* From a shard that holds its rows' ids. */
static covey_status pull_two(cv_gpu_exchanger *exchanger, int64_t id, size_t row_bytes)
{
    covey_group *group = launched_group();
    cv_gpu_queue *queue = exchanger->sorter.queue;
    covey_row_partition partition = cv_partition_by_remainder(group->workers, group->workers);
    int64_t ids[] = {0, id};
    int64_t *shard = copy_to_gpu(queue, &(int64_t){group->rank}, sizeof *shard);
    int64_t *rows = copy_to_gpu(queue, NULL, sizeof ids);
    CV_TRY(cv_gpu_pull(exchanger, group, COVEY_OK, &partition,
                       cv_gpu_packed_rows(shard, 1, row_bytes),
                       cv_ids_of(copy_to_gpu(queue, ids, sizeof ids), 2), rows));
    assert_gpu_holds(queue, rows, ids, sizeof ids);
    return COVEY_OK;
}

static void one_workers_mistake_fails_all_and_the_next_call_works(void **state)
{
    covey_group *group = launched_group();
    covey_row_partition partition = cv_partition_by_remainder(5, group->workers);
    cv_gpu_exchanger exchanger;
    size_t count;
    bool errs = group->rank == group->workers - 1;
    assert_ok(cv_gpu_exchanger_open(*state, &exchanger));
    assert_fails(pull_two(&exchanger, errs ? INT64_MAX : 0, 8), COVEY_ERR_RANGE,
                 "id 9223372036854775807, at index 1, is outside");
    assert_fails(pull_two(&exchanger, errs ? group->workers : 0, 8), COVEY_ERR_RANGE, "outside");
    int32_t *id = copy_to_gpu(*state, &(int32_t){errs ? -1 : 4}, sizeof *id);
    assert_fails(
        cv_gpu_push_count(&exchanger, group, COVEY_OK, &partition, cv_narrow_ids(id, 1), 4, &count),
        COVEY_ERR_RANGE, "id -1, at index 0, is outside the 5 rows");
    if (group->workers > 1) {
        assert_fails(pull_two(&exchanger, 0, errs ? 4 : 8), COVEY_ERR_ARGUMENT, "differ");
        assert_fails(pull_two(&exchanger, 0, (size_t)1e12), COVEY_ERR_MEMORY, "; ask for less");
    }
    assert_ok(pull_two(&exchanger, group->workers - 1, 8));
    release_copies(*state);
    cv_gpu_exchanger_close(&exchanger);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_are_mapped_and_permuted_as_on_the_cpu),
        cmocka_unit_test(a_scatter_writes_its_rows_and_no_others),
        cmocka_unit_test(push_and_pull_through_pinned_memory_equal_the_cpus),
        cmocka_unit_test(one_workers_mistake_fails_all_and_the_next_call_works),
        cmocka_unit_test(push_and_pull_over_nccl_equal_the_cpus)};
    if (argc > 1 && strcmp(argv[1], "--without-nccl") == 0)
        cmocka_set_skip_filter("*nccl*");
    return finish_tests(cmocka_run_group_tests(tests, open_queue, close_queue));
}
