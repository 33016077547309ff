/* Groups that shrink, grow and change their order. Each worker is a thread, and the backend passes
 * their messages through memory. */
#include "support.h"

#include "embedding/internal.h"

#include <covey/elastic.h>
#include <covey/mixer.h>

#define MOST_WORKERS 8
#define ROWS 101
#define WIDTH 2

typedef struct held_message {
    int from;
    int to;
    int tag;
    cv_bytes bytes;
    struct held_message *next;
} held_message;

typedef struct batch {
    int tag;
    size_t count;
    covey_message receives[];
} batch;

/* A worker's name is a letter, which stays with it when its rank changes. */
typedef struct worker {
    char name;
    int rank;
    covey_group *group;
    covey_table *table;
    covey_state *state;
    covey_mixer *mixer;
    bool fails_next_wait;
    covey_status (*task)(struct worker *self);
    cv_failure failure;
    float rows[ROWS][WIDTH];
    double mean;
} worker;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    const char *names; /* by rank */
    int size;
    bool is_broken;
    held_message *messages;
    int waiting; /* for an agreement */
    int forming; /* in `form_group` */
    uint32_t flags;
    uint32_t agreed_flags;
    int agreements;
    int groups;
    const char *run_folder;
    worker workers[MOST_WORKERS];
} world = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static worker *worker_at(int rank)
{
    return &world.workers[world.names[rank] - 'a'];
}

static covey_status unlock(covey_status status)
{
    pthread_cond_broadcast(&world.changed);
    pthread_mutex_unlock(&world.lock);
    return status;
}

static void drop_message(held_message **link)
{
    held_message *dropped = *link;
    *link = dropped->next;
    free(dropped->bytes.data);
    free(dropped);
}

static covey_status start(void *context, int tag, const covey_message *sends, size_t send_count,
                          const covey_message *receives, size_t receive_count, void **result)
{
    const worker *self = context;
    batch *work = malloc(sizeof *work + receive_count * sizeof *receives);
    work->tag = tag;
    work->count = receive_count;
    for (size_t i = 0; i < receive_count; i++)
        work->receives[i] = receives[i];
    *result = work;
    pthread_mutex_lock(&world.lock);
    held_message **end = &world.messages;
    while (*end)
        end = &(*end)->next;
    for (size_t i = 0; i < send_count; i++, end = &(*end)->next) {
        *end = malloc(sizeof **end);
        **end = (held_message){.from = self->rank, .to = sends[i].peer, .tag = tag};
        cv_bytes_append(&(*end)->bytes, sends[i].data, sends[i].bytes);
    }
    return unlock(COVEY_OK);
}

static bool receive(const worker *self, int tag, const covey_message *message)
{
    for (held_message **link = &world.messages; *link; link = &(*link)->next) {
        if ((*link)->from == message->peer && (*link)->to == self->rank && (*link)->tag == tag) {
            memcpy(message->data, (*link)->bytes.data, message->bytes);
            drop_message(link);
            return true;
        }
    }
    return false;
}

/* A planned failure comes only once all the others have moved on, to an agreement. */
static covey_status wait_for(void *context, void *handle, double seconds)
{
    worker *self = context;
    batch *work = handle;
    pthread_mutex_lock(&world.lock);
    while (self->fails_next_wait && world.waiting < world.size - 1)
        pthread_cond_wait(&world.changed, &world.lock);
    world.is_broken |= self->fails_next_wait;
    self->fails_next_wait = false;
    for (size_t i = 0; i < work->count; i++)
        while (!world.is_broken && !receive(self, work->tag, &work->receives[i]))
            pthread_cond_wait(&world.changed, &world.lock);
    free(work);
    return unlock(world.is_broken ? COVEY_ERR_WORKER_LOST : COVEY_OK);
}

static covey_status test(void *context, void *handle, bool *done)
{
    *done = true;
    return wait_for(context, handle, 0);
}

static covey_status agree(void *context, double seconds, uint32_t *flags)
{
    pthread_mutex_lock(&world.lock);
    int before = world.agreements;
    world.flags |= *flags;
    if (!world.is_broken && ++world.waiting == world.size) {
        world.agreed_flags = world.flags;
        world.flags = 0;
        world.waiting = 0;
        world.agreements++;
    }
    pthread_cond_broadcast(&world.changed);
    while (world.agreements == before && !world.is_broken)
        pthread_cond_wait(&world.changed, &world.lock);
    *flags = world.agreed_flags;
    return unlock(world.agreements == before ? COVEY_ERR_WORKER_LOST : COVEY_OK);
}

/* Waits for all the workers that the world names. */
static covey_status form_group(void *context, double seconds, int *rank, int *workers)
{
    worker *self = context;
    pthread_mutex_lock(&world.lock);
    int before = world.groups;
    if (++world.forming == world.size) {
        while (world.messages)
            drop_message(&world.messages);
        world.is_broken = false;
        world.forming = world.waiting = 0;
        world.flags = 0;
        world.groups++;
    }
    while (world.groups == before)
        pthread_cond_wait(&world.changed, &world.lock);
    *rank = self->rank = (int)(strchr(world.names, self->name) - world.names);
    *workers = world.size;
    return unlock(COVEY_OK);
}

static covey_status join_or_recover(worker *self)
{
    if (self->group) {
        if (covey_group_agree(self->group, &(uint32_t){0}) != COVEY_ERR_WORKER_LOST)
            return cv_fail(COVEY_ERR_MISMATCH, "the group should have failed");
        return covey_group_recover(self->group);
    }
    covey_backend backend = {.size = sizeof backend,
                             .context = self,
                             .start = start,
                             .test = test,
                             .wait = wait_for,
                             .agree = agree,
                             .shrink = form_group};
    covey_group_options options = COVEY_GROUP_OPTIONS_INIT;
    options.backend = &backend;
    options.threads = 1;
    CV_TRY(form_group(self, 0, &backend.rank, &backend.workers));
    return covey_group_create(&options, &self->group);
}

static void *run_task(void *context)
{
    worker *self = context;
    self->failure = (cv_failure){0};
    cv_failure_keep(&self->failure, self->task(self));
    return NULL;
}

static void on_all(covey_status (*task)(worker *self), covey_status expected, const char *text)
{
    pthread_t threads[MOST_WORKERS];
    int size = world.size;
    for (int rank = 0; rank < size; rank++) {
        worker_at(rank)->task = task;
        assert_ok(cv_thread_start(run_task, worker_at(rank), &threads[rank]));
    }
    for (int rank = 0; rank < size; rank++)
        pthread_join(threads[rank], NULL);
    for (int rank = 0; rank < size; rank++)
        assert_fails(cv_failure_raise(&worker_at(rank)->failure), expected, text);
}

static void change_to(const char *names)
{
    world.names = names;
    world.size = (int)strlen(names);
    world.is_broken = true;
    for (int rank = 0; rank < world.size; rank++)
        worker_at(rank)->name = names[rank];
    on_all(join_or_recover, COVEY_OK, "");
}

static int end_world(void **unused)
{
    for (worker *self = world.workers; self < world.workers + MOST_WORKERS; self++) {
        covey_mixer_destroy(self->mixer);
        covey_state_destroy(self->state);
        covey_table_destroy(self->table);
        covey_group_destroy(self->group);
        *self = (worker){0};
    }
    return 0;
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
    for (int rank = 0; rank < world.size; rank++) {
        const covey_group *group = worker_at(rank)->group;
        const cv_membership *record = cv_group_membership(group);
        assert_int_equal(covey_group_rank(group), rank);
        assert_int_equal(covey_group_workers(group), world.size);
        assert_int_equal(record->generation, generation);
        assert_int_equal(record->previous_workers, previous_workers);
        assert_int_equal(record->members.count, world.size);
        assert_int_equal(record->hosts, 1);
        for (int other = 0; other < world.size; other++)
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
    return self->table ? COVEY_OK : covey_table_create(self->group, &options, &self->table);
}

static covey_status pull_all(worker *self)
{
    int64_t ids[ROWS];
    for (int i = 0; i < ROWS; i++)
        ids[i] = i;
    return covey_table_pull(self->table, cv_ids_of(ids, ROWS), self->rows[0]);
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
    CV_TRY(cv_embedding_reset(self->table));
    CV_TRY(covey_table_update(self->table, cv_ids_of(ids, ROWS / 2), gradients[0], 0.5));
    CV_TRY(cv_embedding_replicate(self->table));
    return pull_all(self);
}

static covey_status reshard_table(worker *self)
{
    CV_TRY(create_table(self));
    CV_TRY(cv_embedding_reshard(self->table));
    memset(self->rows, 0, sizeof self->rows);
    return pull_all(self);
}

static void a_table_keeps_its_rows_as_the_group_changes(void **unused)
{
    float trained[ROWS][WIDTH];
    change_to("abc");
    on_all(train_table, COVEY_OK, "");
    memcpy(trained, worker_at(0)->rows, sizeof trained);
    /* The second group of each pair comes before the rows have been shared out for the first. */
    const char *changes[][2] = {{"dcea"}, {"aefdc"}, {"gefdca", "cdfga"}};
    for (size_t i = 0; i < CV_COUNT(changes); i++) {
        for (size_t k = 0; k < 2 && changes[i][k]; k++) {
            change_to(changes[i][k]);
            on_all(create_table, COVEY_OK, "");
        }
        on_all(reshard_table, COVEY_OK, "");
        for (int rank = 0; rank < world.size; rank++)
            assert_memory_equal(worker_at(rank)->rows, trained, sizeof trained);
    }
    /* A newcomer with a lost worker's rank must not pass for that worker. */
    change_to("hfga");
    on_all(reshard_table, COVEY_ERR_RESTART, "worker 0's embedding rows were lost");
}

static covey_status sync_state(worker *self)
{
    return covey_state_sync(self->state);
}

static covey_status save_state(worker *self)
{
    return covey_state_checkpoint(self->state);
}

static covey_status commit_table(worker *self)
{
    covey_state_options options = COVEY_STATE_OPTIONS_INIT;
    options.run_folder = world.run_folder;
    CV_TRY(create_table(self));
    CV_TRY(covey_state_create(self->group, &options, &self->state));
    CV_TRY(covey_state_add_table(self->state, "table", self->table));
    CV_TRY(sync_state(self));
    CV_TRY(covey_table_update(self->table, cv_ids_of(&(int64_t){self->rank}, 1),
                              (float[WIDTH]){1, 1}, 0.5));
    return covey_state_commit(self->state, 0);
}

static void a_part_of_a_table_is_never_saved_as_the_whole(void **unused)
{
    world.run_folder = scratch_path("part");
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
    if (!self->mixer)
        CV_TRY(covey_mixer_create(self->group, &options, &self->mixer));
    self->mean = self->rank;
    return covey_mixer_mean(self->mixer, (void *[]){&self->mean});
}

static covey_status mix_ranks_anew(worker *self)
{
    covey_mixer *kept = self->mixer;
    self->mixer = NULL;
    covey_status status = mix_ranks(self);
    covey_mixer_destroy(self->mixer);
    self->mixer = kept;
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
            for (int rank = 0; rank < world.size; rank++)
                assert_near(worker_at(rank)->mean, (world.size - 1) / 2.0, 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(every_worker_records_who_left_and_who_joined, end_world),
        cmocka_unit_test_teardown(a_recovery_that_fails_on_one_worker_counts_on_none, end_world),
        cmocka_unit_test_teardown(a_table_keeps_its_rows_as_the_group_changes, end_world),
        cmocka_unit_test_teardown(a_part_of_a_table_is_never_saved_as_the_whole, end_world),
        cmocka_unit_test_teardown(mixers_follow_the_group, end_world),
    };
    return finish_tests(cmocka_run_group_tests(tests, NULL, NULL));
}
