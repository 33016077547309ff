/* Tables in a state: rollback, the cost of a commit, and checkpoints in segments. */
#include "support.h"

#include "elastic/state.h"
#include "embedding/internal.h"

#include <math.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define ROWS 2000
#define WIDTH 3
#define KEYED_BYTES (8 + 4 * (4 * WIDTH + 1))

typedef float all_rows[2][ROWS][WIDTH]; /* the values, and the snapshot */

typedef struct fixture {
    covey_state *state;
    covey_table *table;
    char checkpoints[CV_PATH_MAX];
    int warnings;
} fixture;

static void count_warning(void *context, const char *message)
{
    ((fixture *)context)->warnings++;
}

static covey_status open_run(fixture *self, covey_group *group, const char *folder, int width)
{
    covey_state_options options = COVEY_STATE_OPTIONS_INIT;
    covey_table_options table = COVEY_TABLE_OPTIONS_INIT;
    *self = (fixture){0};
    options.run_folder = folder;
    options.checkpoint_every = 1000000;
    options.warn = count_warning;
    options.warn_context = self;
    table.rows = ROWS;
    table.width = width;
    table.snapshots = true;
    assert_ok(cv_path(self->checkpoints, "%s/" CV_CHECKPOINTS_FOLDER, folder));
    assert_ok(covey_table_create(group, &table, &self->table));
    assert_ok(covey_state_create(group, &options, &self->state));
    assert_ok(covey_state_add_table(self->state, "table", self->table));
    return covey_state_sync(self->state);
}

static void close_run(fixture *self)
{
    covey_state_destroy(self->state);
    covey_table_destroy(self->table);
}

/* Worker 0 changes `count` rows from `first` on. */
static void change(const fixture *self, size_t first, size_t count)
{
    static int64_t ids[ROWS];
    static float gradients[ROWS][WIDTH];
    uint64_t random = first + count;
    for (size_t i = 0; i < count; i++) {
        ids[i] = (int64_t)((first + i) % ROWS);
        gradients[i][i % WIDTH] = next_float(&random);
    }
    assert_ok(covey_table_update(self->table,
                                 cv_ids_of(ids, covey_group_rank(self->table->group) ? 0 : count),
                                 gradients[0], 0.1));
    memset(gradients, 0, sizeof gradients);
}

static void read_all(const fixture *self, all_rows rows)
{
    static int64_t ids[ROWS];
    for (int64_t i = 0; i < ROWS; i++)
        ids[i] = i;
    assert_ok(covey_table_pull(self->table, cv_ids_of(ids, ROWS), rows[0][0]));
    assert_ok(covey_table_pull_snapshot(self->table, cv_ids_of(ids, ROWS), rows[1][0]));
}

static void assert_holds(const fixture *self, all_rows expected)
{
    static all_rows rows;
    read_all(self, rows);
    assert_memory_equal(rows, expected, sizeof rows);
}

static void save(const fixture *self)
{
    assert_ok(covey_state_checkpoint(self->state));
    assert_ok(covey_store_wait(self->state->store, 60));
    barrier();
}

static void commit_and_save(const fixture *self, size_t first, size_t count)
{
    change(self, first, count);
    assert_ok(covey_state_commit(self->state, NAN));
    save(self);
}

typedef struct census {
    const char *folder;
    char prefix[64];
    size_t rows;
    char last[CV_PATH_MAX];
} census;

static covey_status count_piece(void *context, const char *name)
{
    census *found = context;
    struct stat info;
    if (strncmp(name, found->prefix, strlen(found->prefix)) != 0)
        return COVEY_OK;
    assert_ok(cv_path(found->last, "%s/%s", found->folder, name));
    assert_int_equal(stat(found->last, &info), 0);
    found->rows += (size_t)info.st_size / KEYED_BYTES;
    return COVEY_OK;
}

/* The pieces of one step, or with -1 of all. */
static census pieces_of(const fixture *self, int step)
{
    census found = {self->checkpoints, CV_PIECE_PREFIX};
    if (step >= 0)
        snprintf(found.prefix, sizeof found.prefix, CV_PIECE_PREFIX "%012d", step);
    assert_ok(cv_folder_list(found.folder, count_piece, &found));
    barrier();
    return found;
}

static void a_rollback_undoes_updates_optimiser_state_and_snapshots(void **unused)
{
    static all_rows committed;
    static all_rows once;
    fixture self;
    assert_ok(open_run(&self, launched_group(), shared_path("rollback"), WIDTH));
    change(&self, 0, 50);
    assert_ok(covey_state_commit(self.state, NAN));
    read_all(&self, committed);
    for (int attempt = 0; attempt < 2; attempt++) {
        change(&self, 25, 50);
        assert_ok(covey_table_snapshot(self.table));
        change(&self, 40, 50);
        if (attempt == 0)
            read_all(&self, once);
        assert_holds(&self, once);
        covey_state_rollback(self.state);
        assert_holds(&self, committed);
    }
    close_run(&self);
}

static void a_commit_sends_the_changed_rows_and_a_checkpoint_writes_them(void **unused)
{
    fixture self;
    covey_group *group = launched_group();
    assert_ok(open_run(&self, group, shared_path("cost"), WIDTH));
    commit_and_save(&self, 0, 1500);
    assert_int_equal(pieces_of(&self, 1).rows, 1500);
    change(&self, 1490, 30);
    change(&self, 1490, 30);
    int64_t sent = -(int64_t)cv_group_traffic(group).bytes;
    assert_ok(covey_state_commit(self.state, NAN));
    sent += (int64_t)cv_group_traffic(group).bytes;
    assert_ok(covey_group_allreduce(group, COVEY_SUM, COVEY_INT64, 1, &sent));
    assert_int_equal(sent, covey_group_workers(group) > 1
                               ? 30 * KEYED_BYTES + 8 * covey_group_workers(group)
                               : 0);
    save(&self);
    assert_int_equal(pieces_of(&self, 2).rows, 30);
    close_run(&self);
}

/* After every few checkpoints, each worker also loads the newest alone. */
static void every_checkpoint_loads_and_the_folder_stays_small(void **unused)
{
    static all_rows committed;
    covey_group *lone = lone_group(1);
    const char *folder = shared_path("segments");
    uint64_t random = 3;
    size_t changed = 0;
    size_t written = 0;
    fixture self;
    assert_ok(open_run(&self, launched_group(), folder, WIDTH));
    for (int step = 1; step <= 110; step++) {
        size_t count = step == 1 ? ROWS : next_below(&random, step < 80 ? 12 : 900);
        change(&self, next_below(&random, ROWS), count);
        if (step % 9 == 0)
            assert_ok(covey_table_snapshot(self.table));
        assert_ok(covey_state_commit(self.state, NAN));
        read_all(&self, committed);
        change(&self, 0, 100);
        save(&self);
        covey_state_rollback(self.state);
        changed += count;
        written += pieces_of(&self, step).rows;
        assert_between(pieces_of(&self, -1).rows, ROWS, 4 * ROWS);

        if (step % 3)
            continue;
        fixture loaded;
        assert_ok(open_run(&loaded, lone, folder, WIDTH));
        assert_int_equal(covey_state_step(loaded.state), step);
        assert_holds(&loaded, committed);
        close_run(&loaded);
        if (step % 30 == 0) {
            close_run(&self);
            assert_ok(open_run(&self, launched_group(), folder, WIDTH));
        }
    }
    assert_between(written, changed, 2 * changed);
    close_run(&self);
    covey_group_destroy(lone);
}

static void a_damaged_piece_costs_the_checkpoints_that_need_it(void **unused)
{
    static all_rows expected[3];
    const char *folder = shared_path("damaged");
    bool leads = covey_group_rank(launched_group()) == 0;
    fixture self;
    assert_ok(open_run(&self, launched_group(), folder, WIDTH));
    for (size_t step = 0; step < 3; step++) {
        read_all(&self, expected[step]);
        commit_and_save(&self, 100 * step, 150);
    }
    for (int step = 3; step > 0; step--) {
        census pieces = pieces_of(&self, step);
        if (leads && step == 3)
            flip_byte(pieces.last, 20);
        if (leads && step < 3)
            assert_int_equal(step == 2 ? truncate(pieces.last, KEYED_BYTES) : unlink(pieces.last),
                             0);
        close_run(&self);
        assert_ok(open_run(&self, launched_group(), folder, WIDTH));
        assert_int_equal(covey_state_step(self.state), step - 1);
        assert_int_equal(self.warnings, leads ? 4 - step : 0);
        assert_holds(&self, expected[step - 1]);
    }
    close_run(&self);
}

static void rows_that_could_not_be_written_go_into_the_next_checkpoint(void **unused)
{
    static all_rows expected;
    const char *folder = shared_path("blocked");
    struct rlimit limit;
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    bool leads = covey_group_rank(launched_group()) == 0;
    fixture self;
    assert_ok(open_run(&self, launched_group(), folder, WIDTH));
    commit_and_save(&self, 0, 100);
    if (covey_group_rank(launched_group()) == covey_group_workers(launched_group()) - 1)
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, limit.rlim_max}), 0);
    commit_and_save(&self, 50, 100);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
    assert_int_equal(self.warnings, leads);
    assert_int_equal(pieces_of(&self, -1).rows, 100);
    commit_and_save(&self, 500, 10);
    assert_int_equal(pieces_of(&self, 3).rows, 110);
    read_all(&self, expected);
    close_run(&self);
    assert_ok(open_run(&self, launched_group(), folder, WIDTH));
    assert_holds(&self, expected);
    close_run(&self);
    assert_fails(open_run(&self, launched_group(), folder, WIDTH + 1), COVEY_ERR_MISMATCH,
                 "was 2000 rows of 3");
    close_run(&self);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rollback_undoes_updates_optimiser_state_and_snapshots),
        cmocka_unit_test(a_commit_sends_the_changed_rows_and_a_checkpoint_writes_them),
        cmocka_unit_test(every_checkpoint_loads_and_the_folder_stays_small),
        cmocka_unit_test(a_damaged_piece_costs_the_checkpoints_that_need_it),
        cmocka_unit_test(rows_that_could_not_be_written_go_into_the_next_checkpoint),
    };
    return finish_tests(cmocka_run_group_tests(tests, NULL, NULL));
}
