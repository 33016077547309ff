/* One suite for every backend: it runs alone, and under MPI. */
#include "support.h"

#include "group/group.h"

#include <math.h>
#include <sys/mman.h>

static covey_group *group;
static int rank;
static int workers;

static char byte_of(int from, int to, size_t at)
{
    return (char)cv_draw((uint64_t)from * 1000 + (uint64_t)to, at);
}

static void broadcasts_arrive_from_every_root(void **unused)
{
    const size_t sizes[] = {0, 1, 1000, 700001};
    for (int root = 0; root < workers; root++) {
        for (size_t s = 0; s < CV_COUNT(sizes); s++) {
            char *data = cv_allocate_zeroed(sizes[s], 1);
            for (size_t i = 0; rank == root && i < sizes[s]; i++)
                data[i] = byte_of(root, 0, i);
            assert_ok(covey_group_broadcast(group, root, sizes[s], data));
            for (size_t i = 0; i < sizes[s]; i++)
                assert_true(data[i] == byte_of(root, 0, i));
            free(data);
        }
    }
    assert_fails(covey_group_broadcast(group, workers, 0, NULL), COVEY_ERR_ARGUMENT, "root");
}

static void allgather_and_agreement_hear_every_worker(void **unused)
{
    int all[16];
    int mine = 100 + rank;
    uint32_t flags = 1u << rank;
    assert_ok(covey_group_allgather(group, &mine, sizeof mine, all));
    for (int w = 0; w < workers; w++)
        assert_int_equal(all[w], 100 + w);
    assert_ok(covey_group_agree(group, &flags));
    assert_int_equal(flags, (1u << workers) - 1);
}

static void allreduce_combines_each_column(void **unused)
{
    enum {
        COUNT = 3001
    };
    for (size_t count = 1; count <= COUNT; count += COUNT - 1) {
        for (covey_op op = COVEY_SUM; op <= COVEY_MAX; op++) {
            static int64_t whole[COUNT];
            static double real[COUNT];
            for (size_t i = 0; i < count; i++) {
                whole[i] = (INT64_C(1) << 40) + (int64_t)(i + (size_t)rank) % workers;
                real[i] = (double)whole[i];
            }
            assert_ok(covey_group_allreduce(group, op, COVEY_INT64, count, whole));
            assert_ok(covey_group_allreduce(group, op, COVEY_FLOAT64, count, real));
            int64_t base = INT64_C(1) << 40;
            int64_t expected[] = {workers * base + workers * (workers - 1) / 2, base,
                                  base + workers - 1};
            for (size_t i = 0; i < count; i++)
                assert_true(whole[i] == expected[op] && real[i] == (double)expected[op]);
        }
    }
}

/* Half of all pairs exchange nothing. */
static size_t bytes_between(int round, int from, int to)
{
    uint64_t draw = cv_draw((uint64_t)round, (uint64_t)from * 16 + (uint64_t)to);
    return round == 0 || draw % 2 ? 0 : cv_below(draw, round % 5 ? 100 : 100000);
}

static void alltoall_delivers_uneven_and_empty_shares(void **unused)
{
    static char send[16 * 100000];
    static char receive[16 * 100000];
    for (int round = 0; round < 30; round++) {
        size_t send_bytes[16];
        size_t receive_bytes[16];
        char *at = send;
        for (int peer = 0; peer < workers; peer++) {
            send_bytes[peer] = bytes_between(round, rank, peer);
            receive_bytes[peer] = bytes_between(round, peer, rank);
            for (size_t i = 0; i < send_bytes[peer]; i++)
                *at++ = byte_of(rank, peer, i);
        }
        assert_ok(covey_group_alltoall(group, send, send_bytes, receive_bytes, receive));
        at = receive;
        for (int peer = 0; peer < workers; peer++)
            for (size_t i = 0; i < receive_bytes[peer]; i++)
                assert_true(*at++ == byte_of(peer, rank, i));
    }
}

static void alltoall_takes_counts_past_two_to_the_31(void **unused)
{
    size_t bytes = ((size_t)1 << 31) + 4097;
    size_t stride = 1048573;
    if (workers != 2)
        skip_at_this_group_size();
    char *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(data != MAP_FAILED);
    if (rank == 1)
        madvise(data, bytes, MADV_HUGEPAGE);
    for (size_t i = (bytes - 1) % stride; rank == 0 && i < bytes; i += stride)
        data[i] = (char)(byte_of(0, 1, i) | 1);
    size_t send_bytes[] = {0, rank == 0 ? bytes : 0};
    size_t receive_bytes[] = {rank == 1 ? bytes : 0, 0};
    assert_ok(covey_group_alltoall(group, data, send_bytes, receive_bytes, data));
    for (size_t i = (bytes - 1) % stride; i < bytes; i += stride)
        assert_true(data[i] == (char)(byte_of(0, 1, i) | 1));
    munmap(data, bytes);
}

/* Of widely different sizes, so that the order of adding shows. */
static float value_of(int slice, size_t column)
{
    uint64_t draw = cv_draw((uint64_t)slice, column);
    return ldexpf((float)cv_unit(draw) - 0.5f, (int)(draw % 20));
}

static float tree_sum(int slices, size_t column)
{
    float level[64] = {0};
    for (int slice = 0; slice < slices; slice++)
        level[slice] = value_of(slice, column);
    for (int width = 1; width < slices; width *= 2)
        for (int left = 0; left + width < slices; left += 2 * width)
            level[left] += level[left + width];
    return level[0];
}

static void the_sum_over_slices_follows_one_tree_on_any_group(void **unused)
{
    enum {
        COUNT = 9001
    };
    static float vectors[40][COUNT];
    static float sum[COUNT];
    for (int slices = 1; slices <= 40; slices++) {
        size_t count = slices % 3 ? 17 : COUNT;
        void *mine[40];
        int first;
        int share;
        covey_group_slices(group, slices, &first, &share);
        for (int i = 0; i < share; i++) {
            mine[i] = vectors[i];
            for (size_t column = 0; column < count; column++)
                vectors[i][column] = value_of(first + i, column);
        }
        assert_ok(covey_group_sum_slices(group, slices, COVEY_FLOAT32, count, mine, sum));
        for (size_t column = 0; column < count; column++)
            assert_near(sum[column], tree_sum(slices, column), 0);
    }
}

static void one_workers_failure_is_everyones(void **unused)
{
    float value = rank == workers - 1 ? NAN : 1;
    float sum;
    assert_fails(covey_group_sum_slices(group, workers, COVEY_FLOAT32, 1, (void *[]){&value}, &sum),
                 COVEY_ERR_NUMERIC, "not finite");
    covey_status mine =
        rank == workers - 1 ? cv_fail(COVEY_ERR_RANGE, "the last one failed") : COVEY_OK;
    assert_fails(cv_group_share_failure(group, mine), COVEY_ERR_RANGE, "the last one failed");
    assert_ok(cv_group_share_failure(group, COVEY_OK));
}

static covey_status lose_a_peer(void *context, double seconds, uint32_t *flags)
{
    return COVEY_ERR_WORKER_LOST;
}

static covey_status shrink_to_one(void *context, double seconds, int *new_rank, int *new_workers)
{
    *new_rank = 0;
    *new_workers = 1;
    return COVEY_OK;
}

static void a_callers_backend_fails_until_it_has_recovered(void **unused)
{
    covey_backend backend;
    covey_group_options options = COVEY_GROUP_OPTIONS_INIT;
    options.backend = &backend;
    if (workers > 1)
        skip_at_this_group_size();
    for (int can_shrink = 0; can_shrink < 2; can_shrink++) {
        covey_group *own;
        covey_status failure = can_shrink ? COVEY_ERR_WORKER_LOST : COVEY_ERR_RESTART;
        cv_backend_single(&backend);
        backend.agree = lose_a_peer;
        backend.shrink = can_shrink ? shrink_to_one : NULL;
        assert_ok(covey_group_create(&options, &own));
        assert_fails(covey_group_agree(own, &(uint32_t){0}), failure, "cannot reach its group");
        assert_fails(covey_group_broadcast(own, 0, 0, NULL), failure, "not recovered");
        assert_fails(covey_group_recover(own), can_shrink ? COVEY_OK : failure, "");
        assert_fails(covey_group_broadcast(own, 0, 0, NULL), can_shrink ? COVEY_OK : failure, "");
        covey_group_destroy(own);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(broadcasts_arrive_from_every_root),
        cmocka_unit_test(allgather_and_agreement_hear_every_worker),
        cmocka_unit_test(allreduce_combines_each_column),
        cmocka_unit_test(alltoall_delivers_uneven_and_empty_shares),
        cmocka_unit_test(alltoall_takes_counts_past_two_to_the_31),
        cmocka_unit_test(the_sum_over_slices_follows_one_tree_on_any_group),
        cmocka_unit_test(one_workers_failure_is_everyones),
        cmocka_unit_test(a_callers_backend_fails_until_it_has_recovered),
    };
    group = launched_group();
    rank = covey_group_rank(group);
    workers = covey_group_workers(group);
    return finish_tests(cmocka_run_group_tests(tests, NULL, NULL));
}
