#include "support.h"

#include "elastic/elastic.h"
#include "group/group.h"

#include <math.h>

#define SAMPLES 7
#define BATCH 3
#define EPOCH_STEPS 3

typedef struct fixture {
    covey_state *state;
    covey_sampler *sampler;
    int64_t visits[SAMPLES];
    int64_t until; /* the step at which `visit` returns */
} fixture;

/* Only worker 0 reads or writes the folder here, so each worker may name its own. */
static void set_up(fixture *self, const char *name, uint64_t seed)
{
    covey_state_options options = COVEY_STATE_OPTIONS_INIT;
    options.run_folder = scratch_path(name);
    *self = (fixture){0};
    assert_ok(covey_state_create(launched_group(), &options, &self->state));
    assert_ok(covey_sampler_create(SAMPLES, seed, true, &self->sampler));
    assert_ok(covey_state_add_sampler(self->state, "sampler", self->sampler));
    assert_ok(covey_state_add_buffer(self->state, "visits", self->visits, sizeof self->visits));
}

static void tear_down(fixture *self)
{
    covey_state_destroy(self->state);
    covey_sampler_destroy(self->sampler);
}

static covey_status visit(covey_state *state, void *context)
{
    fixture *self = context;
    while (covey_state_step(state) < self->until) {
        int64_t ids[BATCH];
        size_t count;
        CV_TRY(covey_sampler_share(self->sampler, BATCH, 0, 1, ids, &count));
        for (size_t i = 0; i < count; i++)
            self->visits[ids[i]]++;
        covey_sampler_advance(self->sampler, BATCH);
        CV_TRY(covey_state_commit(state, NAN));
    }
    return COVEY_OK;
}

static void sync_spreads_worker_zeros_values_and_rollback_returns_to_a_commit(void **unused)
{
    fixture self;
    set_up(&self, "rollback", 0);
    self.visits[0] = 10 + covey_group_rank(launched_group());
    assert_fails(covey_state_commit(self.state, 0), COVEY_ERR_ARGUMENT, "synced");
    assert_ok(covey_state_sync(self.state));
    assert_int_equal(self.visits[0], 10);
    self.visits[0] = 20;
    covey_sampler_advance(self.sampler, BATCH);
    uint64_t sent = cv_group_traffic(launched_group()).bytes;
    assert_ok(covey_state_commit(self.state, 0));
    assert_int_equal(cv_group_traffic(launched_group()).bytes, sent);
    self.visits[0] = 30;
    covey_sampler_advance(self.sampler, BATCH);
    covey_state_rollback(self.state);
    assert_int_equal(self.visits[0], 20);
    assert_int_equal(covey_sampler_cursor(self.sampler), BATCH);
    assert_int_equal(covey_state_step(self.state), 1);
    assert_fails(covey_state_add_buffer(self.state, "late", &sent, 8), COVEY_ERR_ARGUMENT, "after");
    tear_down(&self);
}

static void a_run_resumes_at_every_position_without_losing_a_sample(void **unused)
{
    for (int64_t until = 0; until <= 3 * (int64_t)EPOCH_STEPS; until++) {
        fixture self;
        set_up(&self, "resumed", 0);
        assert_ok(covey_state_sync(self.state));
        assert_int_equal(covey_state_step(self.state), until ? until - 1 : 0);
        self.until = until;
        assert_ok(covey_state_run(self.state, visit, &self));
        assert_int_equal(covey_sampler_epoch(self.sampler), until / EPOCH_STEPS);
        for (size_t i = 0; until % EPOCH_STEPS == 0 && i < SAMPLES; i++)
            assert_int_equal(self.visits[i], until / EPOCH_STEPS);
        tear_down(&self);
    }
}

static void another_samplers_checkpoint_is_refused_on_every_worker(void **unused)
{
    fixture self;
    set_up(&self, "seeded", 1);
    assert_ok(covey_state_run(self.state, visit, &self));
    tear_down(&self);
    set_up(&self, "seeded", 2);
    assert_fails(covey_state_run(self.state, visit, &self), COVEY_ERR_MISMATCH,
                 "7 samples, seed 1");
    tear_down(&self);
}

static void workers_must_register_alike(void **unused)
{
    fixture self;
    set_up(&self, "unlike", 0);
    assert_fails(covey_state_add_buffer(self.state, "visits", &self.until, 8), COVEY_ERR_ARGUMENT,
                 "twice");
    if (covey_group_rank(launched_group()) == 1)
        assert_ok(covey_state_add_buffer(self.state, "extra", &self.until, 8));
    if (covey_group_workers(launched_group()) > 1)
        assert_fails(covey_state_sync(self.state), COVEY_ERR_ARGUMENT, "different names or sizes");
    tear_down(&self);
}

static void fill_with_number(int64_t number, void *room, size_t capacity, bool *is_filled)
{
    memcpy(room, &number, sizeof number);
    *is_filled = true;
}

static atomic_bool is_committing;

static void *keep_salvaging(void *state)
{
    while (is_committing) {
        cv_state_salvage(state);
        cv_sleep(1e-4);
    }
    return NULL;
}

/* Python's rescue thread does this when a signal comes. */
static void another_thread_may_salvage_while_commits_go_on(void **unused)
{
    fixture self;
    pthread_t thread;
    int64_t saved[2];
    set_up(&self, "salvaged", 0);
    assert_ok(cv_state_add_blob(self.state, "blob"));
    cv_blob *blob = &self.state->blob;
    blob->source.fill = fill_with_number;
    blob->next = (cv_blob_plan){.bytes = sizeof(int64_t)};
    assert_ok(covey_state_sync(self.state));
    is_committing = true;
    assert_ok(cv_thread_start(keep_salvaging, self.state, &thread));
    for (int64_t step = 1; step <= 20; step++) {
        self.visits[0] = step;
        blob->next = (cv_blob_plan){.number = step, .bytes = sizeof step, .is_deferred = step % 2};
        assert_ok(covey_state_commit(self.state, 0));
        cv_sleep(2e-4);
    }
    is_committing = false;
    pthread_join(thread, NULL);
    cv_state_salvage(self.state);
    covey_item items[] = {{.name = "blob", .data = &saved[0], .bytes = sizeof *saved},
                          {.name = "visits", .data = self.visits, .bytes = sizeof self.visits}};
    self.visits[0] = 0;
    assert_ok(covey_store_load(self.state->store, items, CV_COUNT(items), &saved[1]));
    assert_true(saved[0] == 20 && saved[1] == 20 && self.visits[0] == 20);
    tear_down(&self);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sync_spreads_worker_zeros_values_and_rollback_returns_to_a_commit),
        cmocka_unit_test(a_run_resumes_at_every_position_without_losing_a_sample),
        cmocka_unit_test(another_samplers_checkpoint_is_refused_on_every_worker),
        cmocka_unit_test(workers_must_register_alike),
        cmocka_unit_test(another_thread_may_salvage_while_commits_go_on),
    };
    return finish_tests(cmocka_run_group_tests(tests, NULL, NULL));
}
