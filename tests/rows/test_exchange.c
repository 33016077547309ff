/* Every worker works out every other's request from the trial's seed, and so knows what it is due.
 */
#include "support.h"

#include "rows/exchanger.h"

#define TRIALS 60

typedef struct trial {
    covey_group *group;
    covey_exchanger *exchanger;
    cv_arena arena;
    uint64_t key;
    int64_t bounds[16];
    covey_row_partition partition;
    size_t width; /* in bytes, or for sums in values */
    size_t most_ids;
    size_t distinct;
    bool narrow;
} trial;

static void set_up(trial *self, covey_exchanger *exchanger, int number)
{
    static const size_t widths[] = {1, 3, 8, 52, 512, 70001};
    covey_group *group = launched_group();
    uint64_t random = (uint64_t)number;
    *self = (trial){group, exchanger, .key = cv_mix(random), .narrow = next_below(&random, 2)};
    self->width = widths[number % 6];
    self->most_ids = self->width > 512 ? 20 : number == 4 || number == 10 ? 40000 : 900;
    size_t widest = number % 5 == 1 ? 2 : self->most_ids;
    for (int w = 0; w < covey_group_workers(group); w++)
        self->bounds[w + 1] = self->bounds[w] + (w == number % covey_group_workers(group)) +
                              (int64_t)(next_below(&random, 3) ? next_below(&random, widest) : 0);
    int64_t rows = self->bounds[covey_group_workers(group)];
    self->partition = next_below(&random, 2)
                          ? cv_partition_by_range(self->bounds, covey_group_workers(group))
                          : cv_partition_by_remainder(rows, covey_group_workers(group));
    self->distinct = number % 7 < 2 ? 3 : SIZE_MAX;
}

static size_t count_of(const trial *self, int worker)
{
    uint64_t draw = cv_draw(self->key, (uint64_t)worker);
    return draw % 4 == 0 ? 0 : self->most_ids / 2 + cv_below(draw, self->most_ids / 2);
}

static int64_t id_of(const trial *self, int worker, size_t index)
{
    uint64_t which = cv_below(cv_draw(self->key + (uint64_t)worker, index), self->distinct);
    return (int64_t)cv_below(cv_draw(self->key, which), (uint64_t)self->partition.rows);
}

static covey_ids own_ids(trial *self)
{
    size_t count = count_of(self, covey_group_rank(self->group));
    void *values = count ? cv_arena_allocate(&self->arena, count, self->narrow ? 4 : 8) : NULL;
    for (size_t i = 0; i < count; i++) {
        if (self->narrow)
            ((int32_t *)values)[i] = (int32_t)id_of(self, covey_group_rank(self->group), i);
        else
            ((int64_t *)values)[i] = id_of(self, covey_group_rank(self->group), i);
    }
    return (covey_ids){self->narrow ? COVEY_INT32 : COVEY_INT64, count, values};
}

static char *make_row(const trial *self, uint64_t name, char *row)
{
    uint64_t draw = cv_draw(self->key, name);
    for (size_t i = 0; i < self->width; i++)
        row[i] = (char)((draw >> i % 8 * 8) + i / 8);
    return row;
}

static bool is_mine(const trial *self, int64_t id)
{
    int64_t local;
    return cv_partition_owner(&self->partition, id, &local) == covey_group_rank(self->group);
}

static void pull_is_a_gather(trial *self)
{
    int rank = covey_group_rank(self->group);
    size_t size = (size_t)covey_row_partition_size(&self->partition, rank);
    covey_ids ids = own_ids(self);
    char *shard = size ? cv_arena_allocate(&self->arena, size, self->width) : NULL;
    char *rows = ids.count ? cv_arena_allocate(&self->arena, ids.count, self->width) : NULL;
    char *expected = cv_arena_allocate(&self->arena, 1, self->width);
    for (size_t local = 0; local < size; local++)
        make_row(self, (uint64_t)cv_partition_id(&self->partition, rank, (int64_t)local),
                 shard + local * self->width);
    assert_ok(covey_pull(self->exchanger, &self->partition, shard, self->width, ids, rows));
    for (size_t i = 0; i < ids.count; i++)
        assert_memory_equal(rows + i * self->width,
                            make_row(self, (uint64_t)cv_id_at(ids, i), expected), self->width);
}

static void push_is_a_scatter_in_rank_order(trial *self)
{
    covey_ids ids = own_ids(self);
    char *rows = ids.count ? cv_arena_allocate(&self->arena, ids.count, self->width) : NULL;
    char *expected = cv_arena_allocate(&self->arena, 1, self->width);
    for (size_t i = 0; i < ids.count; i++)
        make_row(self, i * 16 + (size_t)covey_group_rank(self->group), rows + i * self->width);
    covey_pushed pushed;
    size_t at = 0;
    assert_ok(covey_push(self->exchanger, &self->partition, ids, rows, self->width, &pushed));
    for (int w = 0; w < covey_group_workers(self->group); w++) {
        for (size_t i = 0; i < count_of(self, w); i++) {
            if (!is_mine(self, id_of(self, w, i)))
                continue;
            assert_true(at < pushed.count);
            assert_int_equal(pushed.ids[at], id_of(self, w, i));
            assert_memory_equal((const char *)pushed.rows + at++ * self->width,
                                make_row(self, i * 16 + (size_t)w, expected), self->width);
        }
    }
    assert_int_equal(pushed.count, at);
}

/* Small whole numbers, whose sums are exact in every type. */
static double term(int worker, size_t index, size_t column)
{
    return (double)((index + 3 * column + 5 * (size_t)worker) % 17) - 8;
}

static void put(covey_dtype dtype, void *values, size_t at, double value)
{
    if (dtype == COVEY_FLOAT32)
        ((float *)values)[at] = (float)value;
    else if (dtype == COVEY_FLOAT64)
        ((double *)values)[at] = value;
    else if (dtype == COVEY_INT32)
        ((int32_t *)values)[at] = (int32_t)value;
    else
        ((int64_t *)values)[at] = (int64_t)value;
}

static void push_sum_is_a_scatter_add(trial *self)
{
    covey_dtype dtype = (covey_dtype)(self->key % 4);
    size_t width = self->width / 8 + 1;
    size_t rows = (size_t)self->partition.rows;
    covey_ids ids = own_ids(self);
    void *values = cv_arena_allocate(&self->arena, ids.count * width, 8);
    double *sums = cv_arena_allocate(&self->arena, rows * width, sizeof *sums);
    bool *seen = cv_arena_allocate(&self->arena, rows, sizeof *seen);
    for (size_t i = 0; i < ids.count * width; i++)
        put(dtype, values, i, term(covey_group_rank(self->group), i / width, i % width));
    covey_pushed pushed;
    size_t at = 0;
    assert_ok(
        covey_push_sum(self->exchanger, &self->partition, ids, values, dtype, width, &pushed));
    for (int w = 0; w < covey_group_workers(self->group); w++) {
        for (size_t i = 0; i < count_of(self, w); i++) {
            size_t id = (size_t)id_of(self, w, i);
            for (size_t column = 0; column < width; column++)
                sums[id * width + column] += term(w, i, column);
            if (is_mine(self, (int64_t)id) && !seen[id]) {
                assert_true(at < pushed.count);
                assert_int_equal(pushed.ids[at++], id);
            }
            seen[id] = true;
        }
    }
    assert_int_equal(pushed.count, at);
    void *expected = cv_arena_allocate(&self->arena, at * width, 8);
    for (size_t i = 0; i < at * width; i++)
        put(dtype, expected, i, sums[(size_t)pushed.ids[i / width] * width + i % width]);
    assert_memory_equal(pushed.rows, expected, at * width * cv_dtype_bytes(dtype));
}

static int create_exchanger(void **exchanger)
{
    return covey_exchanger_create(launched_group(), (covey_exchanger **)exchanger);
}

static int destroy_exchanger(void **exchanger)
{
    covey_exchanger_destroy(*exchanger);
    return 0;
}

static void exchanges_match_a_plain_gather_and_scatter(void **exchanger)
{
    for (int number = 0; number < TRIALS; number++) {
        trial self;
        set_up(&self, *exchanger, number);
        pull_is_a_gather(&self);
        push_is_a_scatter_in_rank_order(&self);
        push_sum_is_a_scatter_add(&self);
        cv_arena_free(&self.arena);
    }
    /* Some of those moved over 10 MB. */
    assert_true(((covey_exchanger *)*exchanger)->router.chunks.capacity < (size_t)4 << 20);
    if (covey_group_workers(launched_group()) == 1)
        assert_int_equal(cv_group_traffic(launched_group()).bytes, 0);
}

static void two_workers_push_as_dgl_does(void **exchanger)
{
    static const int64_t sent[2][7] = {{0, 3, 8, 9, 10}, {0, 2, 4, 5, 8, 8, 9}};
    static const int64_t due[2][8] = {{0, 8, 10, 0, 2, 4, 8, 8}, {3, 9, 5, 9}};
    int rank = covey_group_rank(launched_group());
    if (covey_group_workers(launched_group()) != 2)
        skip_at_this_group_size();
    covey_row_partition partition = cv_partition_by_remainder(11, 2);
    covey_pushed pushed;
    assert_ok(covey_push(*exchanger, &partition, cv_ids_of(sent[rank], rank ? 7 : 5), sent[rank], 8,
                         &pushed));
    assert_int_equal(pushed.count, rank ? 4 : 8);
    assert_memory_equal(pushed.ids, due[rank], 8 * pushed.count);
    assert_memory_equal(pushed.rows, due[rank], 8 * pushed.count);
}

static void a_repeated_id_travels_once(void **exchanger)
{
    covey_group *group = launched_group();
    static char rows[1000][1000];
    static const char shard[1000];
    int64_t ids[1000];
    covey_pushed pushed;
    covey_row_partition partition =
        cv_partition_by_remainder(covey_group_workers(group), covey_group_workers(group));
    for (size_t i = 0; i < CV_COUNT(ids); i++)
        ids[i] = (covey_group_rank(group) + 1) % covey_group_workers(group);
    uint64_t before = cv_group_traffic(group).bytes;
    assert_ok(covey_pull(*exchanger, &partition, shard, 1000, cv_ids_of(ids, 1000), rows));
    assert_ok(covey_push_sum(*exchanger, &partition, cv_ids_of(ids, 1000), rows, COVEY_INT32, 250,
                             &pushed));
    assert_between(cv_group_traffic(group).bytes - before,
                   covey_group_workers(group) > 1 ? 2000 : 0, 2300);
}

static void one_workers_mistake_fails_on_all_and_the_next_call_works(void **exchanger)
{
    covey_group *group = launched_group();
    bool errs = covey_group_rank(group) == covey_group_workers(group) - 1;
    covey_row_partition partition = cv_partition_by_remainder(10, covey_group_workers(group));
    covey_row_partition other = cv_partition_by_remainder(10 + errs, covey_group_workers(group));
    covey_row_partition crowded = cv_partition_by_remainder(10, covey_group_workers(group) + errs);
    int64_t shard[11] = {0};
    int64_t rows[2] = {0};
    covey_pushed pushed;
    covey_ids good = cv_ids_of((int64_t[]){1, 9}, 2);
    covey_ids high = cv_ids_of((int64_t[]){1, 9 + errs}, 2);
    covey_ids low = cv_ids_of((int64_t[]){-errs}, 1);
    assert_fails(covey_pull(*exchanger, &partition, shard, 8, high, rows), COVEY_ERR_RANGE,
                 "id 10, at index 1");
    assert_fails(covey_push(*exchanger, &partition, low, rows, 8, &pushed), COVEY_ERR_RANGE,
                 "id -1");
    assert_fails(covey_push_sum(*exchanger, &partition, high, rows, COVEY_INT64, 1, &pushed),
                 COVEY_ERR_RANGE, "id 10");
    assert_fails(covey_pull(*exchanger, &crowded, shard, 8, good, rows), COVEY_ERR_ARGUMENT,
                 "owners");
    assert_fails(covey_push(*exchanger, &partition, good, errs ? NULL : rows, 8, &pushed),
                 COVEY_ERR_ARGUMENT, "needs its rows");
    if (covey_group_workers(group) > 1) {
        assert_fails(covey_pull(*exchanger, &other, shard, 8, good, rows), COVEY_ERR_ARGUMENT,
                     "differ");
        assert_fails(covey_pull(*exchanger, &partition, shard, errs ? 4 : 8, good, rows),
                     COVEY_ERR_ARGUMENT, "differ");
    }
    assert_ok(covey_pull(*exchanger, &partition, shard, 8, good, rows));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exchanges_match_a_plain_gather_and_scatter),
        cmocka_unit_test(two_workers_push_as_dgl_does),
        cmocka_unit_test(a_repeated_id_travels_once),
        cmocka_unit_test(one_workers_mistake_fails_on_all_and_the_next_call_works),
    };
    return finish_tests(cmocka_run_group_tests(tests, create_exchanger, destroy_exchanger));
}
