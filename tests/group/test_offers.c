/* Exchanges among all workers, on both sides of the size from which they take the butterfly. Alone,
 * this runs them on groups of threads, and under MPI on the launched group. */
#include "group/threads.h"

#include "group/group.h"
#include "group/parcels.h"

#include <math.h>

#define BUFFERS 3
#define ROUNDS 6
#define SLICES 45
#define EXPECT(condition)                                                                          \
    CV_TRY((condition) ? COVEY_OK : cv_fail(COVEY_ERR_MISMATCH, "line %d: " #condition, __LINE__))

static const char letters[] = "abcdefghijklmnopqrstuvwxyz";

/* A buffer of a seeded length: mostly short or about as long as a parcel, and at times empty. */
static covey_status make_buffer(const covey_group *group, int round, int from, int to,
                                size_t number, cv_bytes *buffer)
{
    uint64_t key = cv_draw(cv_draw((uint64_t)round, number), (uint64_t)from * 100 + (uint64_t)to);
    size_t room = cv_parcel_room(group);
    size_t lengths[] = {0, cv_below(key, 100), cv_below(key, 2000), room - cv_below(key, 64)};
    size_t length = lengths[cv_mix(key) % (to == 1 || from == 2 ? 4 : 3)];
    CV_TRY(CV_RESIZE(*buffer, round == 0 ? 0 : length));
    for (size_t i = 0; i < buffer->count; i++)
        buffer->data[i] = (char)(key + i + (i >> 8));
    return COVEY_OK;
}

static covey_status exchange_once(covey_group *group, int round, cv_router *routers)
{
    int rank = covey_group_rank(group);
    for (size_t i = 0; i < BUFFERS; i++) {
        CV_TRY(cv_router_begin(&routers[i], group, COVEY_OK));
        for (int peer = 0; peer < routers->workers; peer++)
            CV_TRY(make_buffer(group, round, rank, peer, i, &routers[i].answers_out[peer]));
    }
    CV_TRY(cv_routers_answer(group, COVEY_OK, routers, BUFFERS));
    for (size_t i = 0; i < BUFFERS; i++) {
        for (int peer = 0; peer < routers->workers; peer++) {
            const cv_bytes *got = &routers[i].answers_in[peer];
            cv_bytes *due = &routers[i].answers_out[peer];
            CV_TRY(make_buffer(group, round, peer, rank, i, due));
            EXPECT(peer == rank || got->count == due->count);
            EXPECT(peer == rank || memcmp(got->data, due->data, due->count) == 0);
        }
    }
    return COVEY_OK;
}

static covey_status exchange(covey_group *group, int first_round)
{
    cv_router routers[BUFFERS] = {0};
    covey_status status = COVEY_OK;
    for (int round = first_round; round < ROUNDS; round++)
        CV_THEN(status, exchange_once(group, round, routers));
    for (size_t i = 0; i < BUFFERS; i++)
        cv_router_free(&routers[i]);
    return status;
}

static covey_status swap_counts_and_gather(covey_group *group)
{
    size_t rank = (size_t)covey_group_rank(group);
    size_t workers = (size_t)covey_group_workers(group);
    size_t counts[MOST_WORKERS];
    size_t ranks[MOST_WORKERS];
    for (size_t peer = 0; peer < workers; peer++)
        counts[peer] = 100 * rank + peer;
    CV_TRY(cv_group_swap_counts(group, COVEY_OK, 7, counts, counts));
    CV_TRY(covey_group_allgather(group, &rank, sizeof rank, ranks));
    for (size_t peer = 0; peer < workers; peer++)
        EXPECT(counts[peer] == 100 * peer + rank && ranks[peer] == peer);
    return COVEY_OK;
}

/* Values of widely different sizes, so that the order of adding shows. */
static covey_status sum_on(covey_group *group, size_t count, float *sum)
{
    int first;
    int share;
    void *mine[SLICES];
    covey_group_slices(group, SLICES, &first, &share);
    float *values = cv_allocate((size_t)share * count, sizeof *values);
    for (size_t i = 0; i < (size_t)share * count; i++) {
        uint64_t draw = cv_draw(count, (size_t)first * count + i);
        values[i] = ldexpf((float)cv_unit(draw) - 0.5f, (int)(draw % 20));
        mine[i / count] = values + i / count * count;
    }
    covey_status status = covey_group_sum_slices(group, SLICES, COVEY_FLOAT32, count, mine, sum);
    free(values);
    return status;
}

/* In one round, in two along the butterfly, and in two of direct messages. */
static const size_t sum_counts[] = {3, 1100, 27000};
static float lone_sums[CV_COUNT(sum_counts)][27000];

static covey_status sum_as_one_worker_does(covey_group *group)
{
    float sum[CV_COUNT(*lone_sums)];
    for (size_t i = 0; i < CV_COUNT(sum_counts); i++) {
        CV_TRY(sum_on(group, sum_counts[i], sum));
        EXPECT(memcmp(sum, lone_sums[i], sum_counts[i] * sizeof *sum) == 0);
    }
    return COVEY_OK;
}

static covey_status hear_of_mistakes(covey_group *group)
{
    int rank = covey_group_rank(group);
    int last = covey_group_workers(group) - 1;
    char text[32];
    covey_status own = rank >= last - 1 ? cv_fail(COVEY_ERR_RANGE, "worker %d", rank) : COVEY_OK;
    snprintf(text, sizeof text, "worker %d", last - 1);
    EXPECT(cv_group_share_failure(group, own) == COVEY_ERR_RANGE);
    EXPECT(strcmp(covey_last_error(), text) == 0);
    snprintf(text, sizeof text, "workers 0 and %d differ", last);
    EXPECT(cv_group_swap_counts(group, COVEY_OK, rank == last, NULL, NULL) == COVEY_ERR_ARGUMENT);
    EXPECT(strstr(covey_last_error(), text));
    return COVEY_OK;
}

/* A short exchange is one message to each peer, or one in each round of the butterfly. */
static covey_status count_messages(worker *self)
{
    int workers = covey_group_workers(self->group);
    int due = workers > 16 ? (int)ceil(log2(workers)) : workers - 1;
    cv_bytes buffers[2][MOST_WORKERS] = {0};
    double value = 1;
    for (int peer = 0; peer < workers; peer++)
        buffers[0][peer] = (cv_bytes){.data = (char *)letters, .count = (size_t)peer};
    uint64_t before = cv_group_traffic(self->group).messages;
    covey_status status = cv_group_exchange(self->group, COVEY_OK, buffers[0], buffers[1]);
    CV_THEN(status, covey_group_allreduce(self->group, COVEY_SUM, COVEY_FLOAT64, 1, &value));
    for (int peer = 0; peer < workers; peer++)
        free(buffers[1][peer].data);
    CV_TRY(status);
    EXPECT(value == workers);
    EXPECT(cv_group_traffic(self->group).messages - before == 2 * (uint64_t)due);
    return COVEY_OK;
}

static covey_status do_everything(worker *self)
{
    CV_TRY(exchange(self->group, 0));
    CV_TRY(hear_of_mistakes(self->group));
    CV_TRY(swap_counts_and_gather(self->group));
    return sum_as_one_worker_does(self->group);
}

static void the_launched_workers_exchange(void **unused)
{
    worker self = {.group = launched_group()};
    if (covey_group_workers(self.group) == 1)
        skip_at_this_group_size();
    assert_ok(do_everything(&self));
    assert_ok(count_messages(&self));
}

static void threads_exchange_on_both_kinds_of_backend(void **unused)
{
    const int sizes[] = {3, 16, 17, 23, 26};
    if (covey_group_workers(launched_group()) > 1)
        skip_at_this_group_size();
    for (int takes_shorter = 0; takes_shorter < 2; takes_shorter++) {
        take_shorter(takes_shorter);
        for (size_t i = 0; i < CV_COUNT(sizes); i++) {
            change_to(letters + MOST_WORKERS - sizes[i]);
            on_all(do_everything, COVEY_OK, "");
            if (takes_shorter)
                on_all(count_messages, COVEY_OK, "");
        }
        end_world(NULL);
    }
}

static covey_status exchange_and_agree(worker *self)
{
    CV_TRY(exchange(self->group, ROUNDS - 1));
    return covey_group_agree(self->group, &(uint32_t){0});
}

/* The group shrinks from 21 workers to 15, with a loss in the long buffers and then in each round.
 */
static void a_loss_in_any_round_fails_all_and_the_rest_go_on(void **unused)
{
    const char *names = letters + 5;
    if (covey_group_workers(launched_group()) > 1)
        skip_at_this_group_size();
    take_shorter(true);
    change_to(names);
    for (int batch = 6; batch > 0; batch--) {
        worker_at(0)->last_batch = batch;
        on_all(exchange_and_agree, COVEY_ERR_WORKER_LOST, "");
        change_to(++names);
        on_all(exchange_and_agree, COVEY_OK, "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_launched_workers_exchange),
        cmocka_unit_test_teardown(threads_exchange_on_both_kinds_of_backend, end_world),
        cmocka_unit_test_teardown(a_loss_in_any_round_fails_all_and_the_rest_go_on, end_world),
    };
    covey_group *alone = lone_group(1);
    for (size_t i = 0; i < CV_COUNT(sum_counts); i++)
        assert_ok(sum_on(alone, sum_counts[i], lone_sums[i]));
    covey_group_destroy(alone);
    return finish_tests(cmocka_run_group_tests(tests, NULL, NULL));
}
