/* Groups that shrink, grow and change their order. */
#include "group/threads.h"

#include "embedding/internal.h"

#include <covey/elastic.h>
#include <covey/mixer.h>

#define ROWS 101
#define WIDTH 2

/* What a worker has beside its group. */
typedef struct belongings {
    covey_table *table;
    covey_state *state;
    covey_mixer *mixer;
    float rows[ROWS][WIDTH];
    double mean;
} belongings;

static belongings everyones[MOST_WORKERS];
static const char *run_folder;

static belongings *held(const worker *self)
{
    return &everyones[self->name - 'a'];
}

static int end_test(void **unused)
{
    for (belongings *own = everyones; own < everyones + MOST_WORKERS; own++) {
        covey_mixer_destroy(own->mixer);
        covey_state_destroy(own->state);
        covey_table_destroy(own->table);
        *own = (belongings){0};
    }
    return end_world(unused);
}

/* Lists of ranks are written as digits, with '-' for CV_NO_RANK. */
static char digit_of(int rank)
{
    return (char)(rank == CV_NO_RANK ? '-' : '0' + rank);
}

static void assert_ranks(const cv_int32s *ranks, const char *expected)
{
    assert_int_equal(ranks->count, strlen(expected));
    for (size_t i = 0; i < ranks->count; i++)
        assert_int_equal(digit_of(ranks->data[i]), expected[i]);
}

static void assert_record(uint64_t generation, int previous_workers, const char *previous_ranks,
                          const char *left, const char *joined)
{
    for (int rank = 0; rank < world_size(); rank++) {
        const covey_group *group = worker_at(rank)->group;
        const cv_membership *record = cv_group_membership(group);
        assert_int_equal(covey_group_rank(group), rank);
        assert_int_equal(covey_group_workers(group), world_size());
        assert_int_equal(record->generation, generation);
        assert_int_equal(record->previous_workers, previous_workers);
        assert_int_equal(record->members.count, world_size());
        assert_int_equal(record->hosts, 1);
        for (int other = 0; other < world_size(); other++)
            assert_int_equal(digit_of(cv_group_member(group, other)->previous_rank),
                             previous_ranks[other]);
        assert_ranks(&record->left, left);
        assert_ranks(&record->joined, joined);
    }
}

static void every_worker_records_who_left_and_who_joined(void **unused)
{
    change_to("abc");
    assert_record(1, 0, "---", "", "012");
    change_to("ac");
    assert_record(2, 3, "02", "1", "");
    change_to("dcefa");
    assert_record(3, 2, "-1--0", "", "023");
    change_to("fgd");
    assert_record(4, 5, "3-0", "124", "1");
    change_to("g");
    assert_record(5, 3, "1", "02", "");
}

static void a_recovery_that_fails_on_one_worker_counts_on_none(void **unused)
{
    change_to("abc");
    worker_at(2)->fails_next_wait = true;
    change_to("dca");
    assert_record(3, 3, "-20", "1", "0");
}

static covey_status create_table(worker *self)
{
    covey_table_options options = COVEY_TABLE_OPTIONS_INIT;
    options.rows = ROWS;
    options.width = WIDTH;
    return held(self)->table ? COVEY_OK
                             : covey_table_create(self->group, &options, &held(self)->table);
}

static covey_status pull_all(worker *self)
{
    int64_t ids[ROWS];
    for (int i = 0; i < ROWS; i++)
        ids[i] = i;
    return covey_table_pull(held(self)->table, cv_ids_of(ids, ROWS), held(self)->rows[0]);
}

/* Does what a state's first sync and a commit would. */
static covey_status train_table(worker *self)
{
    int64_t ids[ROWS / 2];
    float gradients[ROWS / 2][WIDTH];
    for (int i = 0; i < ROWS / 2; i++) {
        ids[i] = 2 * i + 1;
        gradients[i][0] = gradients[i][1] = (float)(i + 1);
    }
    CV_TRY(create_table(self));
    CV_TRY(cv_embedding_reset(held(self)->table));
    CV_TRY(covey_table_update(held(self)->table, cv_ids_of(ids, ROWS / 2), gradients[0], 0.5));
    CV_TRY(cv_embedding_replicate(held(self)->table));
    return pull_all(self);
}

static covey_status reshard_table(worker *self)
{
    CV_TRY(create_table(self));
    CV_TRY(cv_embedding_reshard(held(self)->table));
    memset(held(self)->rows, 0, sizeof held(self)->rows);
    return pull_all(self);
}

static void a_table_keeps_its_rows_as_the_group_changes(void **unused)
{
    float trained[ROWS][WIDTH];
    change_to("abc");
    on_all(train_table, COVEY_OK, "");
    memcpy(trained, held(worker_at(0))->rows, sizeof trained);
    /* The second group of each pair comes before the rows have been shared out for the first. */
    const char *changes[][2] = {{"dcea"}, {"aefdc"}, {"gefdca", "cdfga"}};
    for (size_t i = 0; i < CV_COUNT(changes); i++) {
        for (size_t k = 0; k < 2 && changes[i][k]; k++) {
            change_to(changes[i][k]);
            on_all(create_table, COVEY_OK, "");
        }
        on_all(reshard_table, COVEY_OK, "");
        for (int rank = 0; rank < world_size(); rank++)
            assert_memory_equal(held(worker_at(rank))->rows, trained, sizeof trained);
    }
    /* A newcomer with a lost worker's rank must not pass for that worker. */
    change_to("hfga");
    on_all(reshard_table, COVEY_ERR_RESTART, "worker 0's embedding rows were lost");
}

static covey_status sync_state(worker *self)
{
    return covey_state_sync(held(self)->state);
}

static covey_status save_state(worker *self)
{
    return covey_state_checkpoint(held(self)->state);
}

static covey_status commit_table(worker *self)
{
    covey_state_options options = COVEY_STATE_OPTIONS_INIT;
    options.run_folder = run_folder;
    CV_TRY(create_table(self));
    CV_TRY(covey_state_create(self->group, &options, &held(self)->state));
    CV_TRY(covey_state_add_table(held(self)->state, "table", held(self)->table));
    CV_TRY(sync_state(self));
    CV_TRY(covey_table_update(held(self)->table, cv_ids_of(&(int64_t){self->rank}, 1),
                              (float[WIDTH]){1, 1}, 0.5));
    return covey_state_commit(held(self)->state, 0);
}

static void a_part_of_a_table_is_never_saved_as_the_whole(void **unused)
{
    run_folder = scratch_path("part");
    change_to("abcd");
    on_all(commit_table, COVEY_OK, "");
    change_to("abc");
    on_all(save_state, COVEY_ERR_ARGUMENT, "must be synced");
    on_all(sync_state, COVEY_OK, "");
    on_all(save_state, COVEY_OK, "");
    change_to("a");
    on_all(sync_state, COVEY_ERR_RESTART, "rows were lost");
    on_all(save_state, COVEY_ERR_ARGUMENT, "must be synced");
}

static covey_status mix_ranks(worker *self)
{
    covey_mixer_options options = COVEY_MIXER_OPTIONS_INIT;
    options.dtype = COVEY_FLOAT64;
    options.count = 1;
    if (!held(self)->mixer)
        CV_TRY(covey_mixer_create(self->group, &options, &held(self)->mixer));
    held(self)->mean = self->rank;
    return covey_mixer_mean(held(self)->mixer, (void *[]){&held(self)->mean});
}

static covey_status mix_ranks_anew(worker *self)
{
    covey_mixer *kept = held(self)->mixer;
    held(self)->mixer = NULL;
    covey_status status = mix_ranks(self);
    covey_mixer_destroy(held(self)->mixer);
    held(self)->mixer = kept;
    return status;
}

/* One mixer is made when a worker first needs it, and another anew in each group. */
static void mixers_follow_the_group(void **unused)
{
    const char *groups[] = {"ab", "cbdea", "ec", "fec", "fc"};
    for (size_t i = 0; i < CV_COUNT(groups); i++) {
        change_to(groups[i]);
        for (size_t turn = i; turn < i + 3; turn++) {
            on_all(turn % 2 ? mix_ranks_anew : mix_ranks, COVEY_OK, "");
            for (int rank = 0; rank < world_size(); rank++)
                assert_near(held(worker_at(rank))->mean, (world_size() - 1) / 2.0, 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(every_worker_records_who_left_and_who_joined, end_test),
        cmocka_unit_test_teardown(a_recovery_that_fails_on_one_worker_counts_on_none, end_test),
        cmocka_unit_test_teardown(a_table_keeps_its_rows_as_the_group_changes, end_test),
        cmocka_unit_test_teardown(a_part_of_a_table_is_never_saved_as_the_whole, end_test),
        cmocka_unit_test_teardown(mixers_follow_the_group, end_test),
    };
    return finish_tests(cmocka_run_group_tests(tests, NULL, NULL));
}
