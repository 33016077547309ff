#include "support.h"

#include "boost/booster.h"
#include "elastic/state.h"

#include <math.h>

#define ROWS 700
#define COLUMNS 5

typedef struct table {
    float values[ROWS][COLUMNS];
    float labels[ROWS];
} table;

static table tables[3];

static const covey_setting params[] = {
    {"max_depth", "3"}, {"colsample_bytree", "0.8"}, {"eta", "0.5"}};

static int fill_tables(void **unused)
{
    uint64_t random = 0;
    for (table *next = tables; next < tables + CV_COUNT(tables); next++) {
        for (size_t row = 0; row < ROWS; row++) {
            for (size_t column = 0; column < COLUMNS; column++)
                next->values[row][column] = next_float(&random);
            next->labels[row] =
                next->values[row][0] * next->values[row][1] + next_float(&random) / 4;
            next->values[row][next_below(&random, COLUMNS)] = NAN;
        }
    }
    return 0;
}

/* With `skewed`, worker 0 has all the rows. */
static covey_matrix *matrix_of(covey_group *group, const table *data, bool skewed)
{
    int first = 0;
    int count = covey_group_rank(group) == 0 ? ROWS : 0;
    covey_matrix *matrix = NULL;
    if (!skewed)
        covey_group_slices(group, ROWS, &first, &count);
    covey_rows rows = {sizeof rows, (size_t)count, COLUMNS, .values = data->values[first],
                       .labels = data->labels + first};
    assert_ok(covey_matrix_create(group, &rows, &matrix));
    return matrix;
}

typedef struct fixture {
    covey_group *group;
    covey_booster *booster;
    covey_state *state;
    covey_matrix *train;
    covey_matrix *valid;
    int warnings;
} fixture;

static void count_rebuilds(void *context, const char *message)
{
    ((fixture *)context)->warnings += strstr(message, "anew") != NULL;
}

static covey_status set_up(fixture *self, covey_group *group, const char *folder,
                           covey_booster_options options)
{
    covey_state_options saving = COVEY_STATE_OPTIONS_INIT;
    *self = (fixture){group, .train = matrix_of(group, &tables[0], false),
                      .valid = matrix_of(group, &tables[1], false)};
    options.size = sizeof options;
    options.params = params;
    options.param_count = options.param_count ? options.param_count : CV_COUNT(params);
    options.warn = count_rebuilds;
    options.warn_context = self;
    saving.run_folder = folder;
    saving.checkpoint_every = 1000000;
    assert_ok(covey_booster_create(group, &options, &self->booster));
    if (!folder)
        return COVEY_OK;
    assert_ok(covey_state_create(group, &saving, &self->state));
    assert_ok(covey_state_add_booster(self->state, "booster", self->booster));
    return covey_state_sync(self->state);
}

static void tear_down(fixture *self)
{
    covey_state_destroy(self->state);
    covey_booster_destroy(self->booster);
    covey_matrix_destroy(self->train);
    covey_matrix_destroy(self->valid);
}

static void grow(fixture *self, int64_t rounds)
{
    assert_ok(covey_booster_next_steps(self->booster, self->train,
                                       &(covey_evaluation){"valid", self->valid}, 1, rounds));
}

static void save(fixture *self)
{
    assert_ok(covey_state_commit(self->state, NAN));
    assert_ok(covey_state_checkpoint(self->state));
    assert_ok(covey_store_wait(self->state->store, 60));
    barrier();
}

/* The model and the history are those of one worker in one call. */
static void assert_as_unbroken(fixture *self, int64_t rounds, int64_t patience)
{
    covey_group *lone = lone_group(1);
    fixture whole;
    const char *texts[2];
    size_t bytes;
    assert_ok(set_up(&whole, lone, NULL, (covey_booster_options){.patience = patience}));
    grow(&whole, rounds);
    assert_ok(covey_booster_model(whole.booster, &texts[0], &bytes));
    assert_ok(covey_booster_model(self->booster, &texts[1], &bytes));
    assert_string_equal(texts[0], texts[1]);
    const covey_booster_info *info = covey_booster_describe(self->booster);
    assert_int_equal(info->rounds, whole.booster->info.rounds);
    assert_string_equal(info->metric_names[0], "valid-rmse");
    for (int64_t round = 0; round < info->rounds; round++)
        assert_near(info->history[round], whole.booster->info.history[round], 1e-12);
    tear_down(&whole);
    covey_group_destroy(lone);
}

static void an_id_follows_the_content_alone(void **unused)
{
    static table changed;
    static uint64_t starts[ROWS + 1];
    static uint32_t indices[ROWS * COLUMNS];
    static float values[ROWS * COLUMNS];
    covey_group *lone = lone_group(1);
    covey_matrix *matrices[6];
    changed = tables[0];
    for (size_t i = 0; i < (size_t)ROWS * COLUMNS; i++) {
        uint64_t *end = &starts[i / COLUMNS + 1];
        *end = i % COLUMNS ? *end : end[-1];
        indices[*end] = (uint32_t)(i % COLUMNS);
        values[*end] = changed.values[i / COLUMNS][i % COLUMNS];
        *end += !isnan(values[*end]);
    }
    covey_rows sparse = {sizeof sparse,           ROWS, COLUMNS, starts, indices, values,
                         .labels = changed.labels};
    assert_ok(covey_matrix_create(lone, &sparse, &matrices[0]));
    matrices[1] = matrix_of(launched_group(), &changed, false);
    matrices[2] = matrix_of(launched_group(), &tables[0], true);
    changed.labels[ROWS - 1] += 1;
    matrices[3] = matrix_of(launched_group(), &changed, false);
    changed = tables[0];
    memcpy(changed.values[0], tables[0].values[1], sizeof changed.values[0]);
    memcpy(changed.values[1], tables[0].values[0], sizeof changed.values[0]);
    changed.labels[0] = tables[0].labels[1];
    changed.labels[1] = tables[0].labels[0];
    matrices[4] = matrix_of(launched_group(), &changed, false);
    sparse.columns++;
    assert_ok(covey_matrix_create(lone, &sparse, &matrices[5]));
    for (size_t i = CV_COUNT(matrices); i-- > 0;) {
        assert_true((covey_matrix_id(matrices[i]) == covey_matrix_id(matrices[0])) == (i < 3));
        covey_matrix_destroy(matrices[i]);
    }
    covey_group_destroy(lone);
}

static void one_workers_bad_row_fails_on_all(void **unused)
{
    bool errs = covey_group_rank(launched_group()) == 0;
    covey_matrix *matrix;
    covey_rows rows = {sizeof rows, 1, 2, .values = (float[]){1, errs ? INFINITY : 1},
                       .labels = (float[]){0}};
    assert_fails(covey_matrix_create(launched_group(), &rows, &matrix), COVEY_ERR_NUMERIC,
                 "row 0: column 1");
    rows.starts = (uint64_t[]){0, 1};
    rows.indices = (uint32_t[]){errs ? 2 : 1};
    assert_fails(covey_matrix_create(launched_group(), &rows, &matrix), COVEY_ERR_RANGE, "index 2");
    rows.count = 0;
    assert_fails(covey_matrix_create(launched_group(), &rows, &matrix), COVEY_ERR_ARGUMENT,
                 "needs a row");
}

static void chained_calls_give_the_trees_of_one_and_keep_the_live_booster(void **unused)
{
    static table before;
    fixture self;
    before = tables[0];
    assert_ok(set_up(&self, launched_group(), shared_path("chained"),
                     (covey_booster_options){.saves_predictions = true}));
    for (int64_t rounds = 0; rounds < 5; rounds++) {
        grow(&self, rounds);
        save(&self);
        covey_matrix_destroy(self.train);
        self.train = matrix_of(self.group, rounds % 2 ? &before : &tables[0], false);
    }
    assert_int_equal(self.booster->live_from, 0);
    assert_memory_equal(&before, &tables[0], sizeof before);
    assert_as_unbroken(&self, 10, 0);
    tear_down(&self);
}

static void predictions_are_made_anew_only_for_rows_that_have_none(void **unused)
{
    fixture self;
    assert_ok(set_up(&self, launched_group(), NULL, (covey_booster_options){0}));
    grow(&self, 3);
    covey_matrix *other = matrix_of(self.group, &tables[2], false);
    assert_ok(covey_booster_next_steps(self.booster, self.train,
                                       &(covey_evaluation){"valid", other}, 1, 2));
    assert_int_equal(self.warnings, 1);
    covey_matrix_destroy(other);
    covey_matrix_destroy(self.train);
    self.train = matrix_of(self.group, &tables[0], true);
    grow(&self, 2);
    assert_int_equal(self.warnings, 2);
    const char *texts[2];
    size_t bytes;
    fixture whole;
    assert_ok(set_up(&whole, launched_group(), NULL, (covey_booster_options){0}));
    grow(&whole, 7);
    assert_ok(covey_booster_model(whole.booster, &texts[0], &bytes));
    assert_ok(covey_booster_model(self.booster, &texts[1], &bytes));
    assert_string_equal(texts[0], texts[1]);
    assert_near(self.booster->info.history[6], whole.booster->info.history[6], 1e-12);
    assert_fails(covey_booster_next_steps(self.booster, self.train, NULL, 0, 1), COVEY_ERR_MISMATCH,
                 "evaluations");
    tear_down(&whole);
    tear_down(&self);
}

static void a_booster_resumes_at_every_round_and_remembers_its_best(void **unused)
{
    for (int saves = 0; saves < 2; saves++) {
        const char *folder = shared_path(saves ? "with" : "without");
        covey_booster_options options = {.patience = 2, .saves_predictions = saves};
        fixture self;
        for (int64_t round = 0; round < 100;
             round += 1 + (covey_group_workers(launched_group()) > 1) * 4) {
            assert_ok(set_up(&self, launched_group(), folder, options));
            const covey_booster_info *info = covey_booster_describe(self.booster);
            if (info->has_stopped)
                break;
            assert_int_equal(info->rounds, round);
            grow(&self, 1 + (covey_group_workers(launched_group()) > 1) * 4);
            assert_int_equal(self.warnings, round && !saves);
            save(&self);
            tear_down(&self);
        }
        assert_int_equal(self.booster->info.rounds, self.booster->info.best_round + 3);
        assert_as_unbroken(&self, 100, 2);
        tear_down(&self);
        options.param_count = 2;
        assert_fails(set_up(&self, launched_group(), folder, options), COVEY_ERR_MISMATCH,
                     "eta=0.5");
        tear_down(&self);
    }
}

static void a_rollback_drops_the_rounds_since_the_commit(void **unused)
{
    fixture self;
    assert_ok(set_up(&self, launched_group(), shared_path("rollback"), (covey_booster_options){0}));
    for (int64_t committed = 0; committed < 6; committed += 3) {
        grow(&self, 2);
        covey_state_rollback(self.state);
        assert_int_equal(covey_booster_describe(self.booster)->rounds, committed);
        grow(&self, 3);
        save(&self);
    }
    assert_as_unbroken(&self, 6, 0);
    tear_down(&self);
}

static void many_checkpoints_are_merged_into_one_piece(void **unused)
{
    const char *folder = shared_path("many");
    fixture self;
    if (covey_group_workers(launched_group()) > 1)
        skip_at_this_group_size();
    assert_ok(set_up(&self, launched_group(), folder,
                     (covey_booster_options){.saves_predictions = true}));
    for (int round = 0; round < 260; round++) {
        grow(&self, 1);
        save(&self);
    }
    tear_down(&self);
    assert_ok(set_up(&self, launched_group(), folder, (covey_booster_options){0}));
    assert_int_equal(json_array_size(self.booster->saved_trees), 4);
    assert_as_unbroken(&self, 260, 0);
    tear_down(&self);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_id_follows_the_content_alone),
        cmocka_unit_test(one_workers_bad_row_fails_on_all),
        cmocka_unit_test(chained_calls_give_the_trees_of_one_and_keep_the_live_booster),
        cmocka_unit_test(a_booster_resumes_at_every_round_and_remembers_its_best),
        cmocka_unit_test(a_rollback_drops_the_rounds_since_the_commit),
        cmocka_unit_test(many_checkpoints_are_merged_into_one_piece),
        cmocka_unit_test(predictions_are_made_anew_only_for_rows_that_have_none),
    };
    return finish_tests(cmocka_run_group_tests(tests, fill_tables, NULL));
}
