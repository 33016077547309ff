/* Holds a table on the GPU against one in a lone worker's main memory. */
#include "gpu/workers.h"

#include "elastic/state.h"
#include "embedding/cuda/shard.h"
#include "embedding/embedding.h"

#include <math.h>

#define ROWS 301
#define WIDEST 16
#define IDS 400

/* A table and its state, if it has one. */
typedef struct run {
    cv_gpu_queue *queue; /* NULL in main memory */
    covey_table *table;
    covey_state *state;
} run;

static run open_table(covey_group *group, cv_gpu_queue *queue, covey_optimizer optimizer, int width)
{
    run self = {.queue = queue};
    covey_table_options options = COVEY_TABLE_OPTIONS_INIT;
    options.rows = ROWS;
    options.width = width;
    options.optimizer = optimizer;
    options.snapshots = true;
    assert_ok(covey_table_create(group, &options, &self.table));
    if (!queue)
        return self;
    assert_ok(cv_table_move_to_gpu(self.table, queue));
    /* So that records pass to and from the host in several chunks. */
    self.table->gpu->chunk_rows = 37;
    return self;
}

static run open_run(covey_group *group, cv_gpu_queue *queue, const char *folder)
{
    run self = open_table(group, queue, COVEY_ADAM, 4);
    covey_state_options options = COVEY_STATE_OPTIONS_INIT;
    options.run_folder = folder;
    options.checkpoint_every = 1000000;
    assert_ok(covey_state_create(group, &options, &self.state));
    assert_ok(covey_state_add_table(self.state, "table", self.table));
    assert_ok(covey_state_sync(self.state));
    return self;
}

static void close_run(run *self)
{
    covey_state_destroy(self->state);
    covey_table_destroy(self->table);
}

/* Low ids come often, and the last rows never. Some steps have few ids or none, and some have
 * gradients whose squares are subnormal. Every third passes main memory to a table on the GPU. */
static void train(const run *self, uint64_t step)
{
    static int64_t ids[IDS];
    static float gradients[IDS * WIDEST];
    size_t width = (size_t)self->table->options.width;
    size_t total = step % 5 == 2 ? step % 4 : IDS;
    uint64_t random = step;
    for (size_t i = 0; i < total; i++) {
        ids[i] = (int64_t)next_below(&random, 1 + next_below(&random, i % 2 ? ROWS - 20 : 4));
        for (size_t k = 0; k < width; k++)
            gradients[i * width + k] = next_float(&random) * (step % 7 == 0 ? 1e-20f : 1);
    }
    const covey_group *group = self->table->group;
    size_t first = cv_share_start(total, (uint64_t)group->rank, (uint64_t)group->workers);
    size_t count =
        cv_share_start(total, (uint64_t)group->rank + 1, (uint64_t)group->workers) - first;
    const float *own = gradients + first * width;
    if (!self->queue || step % 3 == 0) {
        assert_ok(covey_table_update(self->table, cv_ids_of(ids + first, count), own, 0.05));
        return;
    }
    assert_ok(cv_table_update_on_gpu(
        self->table, copy_to_gpu(self->queue, ids + first, count * sizeof *ids), count,
        copy_to_gpu(self->queue, own, count * width * sizeof *own), 0.05));
    release_copies(self->queue);
}

static void assert_same_bits(const run *one, const run *other)
{
    static float rows[2][2][ROWS * WIDEST];
    int64_t ids[ROWS];
    size_t bytes = ROWS * (size_t)one->table->options.width * sizeof(float);
    for (int64_t i = 0; i < ROWS; i++)
        ids[i] = ROWS - 1 - i;
    for (int side = 0; side < 2; side++) {
        covey_table *table = (side ? other : one)->table;
        assert_ok(covey_table_pull(table, cv_ids_of(ids, ROWS), rows[side][0]));
        assert_ok(covey_table_pull_snapshot(table, cv_ids_of(ids, ROWS), rows[side][1]));
    }
    assert_memory_equal(rows[0][0], rows[1][0], bytes);
    assert_memory_equal(rows[0][1], rows[1][1], bytes);
    if (!one->queue)
        return;
    float *pulled = copy_to_gpu(one->queue, NULL, bytes);
    assert_ok(
        cv_table_pull_on_gpu(one->table, copy_to_gpu(one->queue, ids, sizeof ids), ROWS, pulled));
    assert_gpu_holds(one->queue, pulled, rows[1][0], bytes);
    release_copies(one->queue);
}

static void optimisers_and_snapshots_have_the_cpus_bits(void **state)
{
    static const int widths[] = {5, 12, WIDEST};
    covey_group *lone = lone_group(1);
    for (int number = 0; number < 6; number++) {
        covey_optimizer optimizer = (covey_optimizer)(number / 2);
        run gpu = open_table(launched_group(), *state, optimizer, widths[number % 3]);
        run cpu = open_table(lone, NULL, optimizer, widths[number % 3]);
        assert_same_bits(&gpu, &cpu);
        for (uint64_t step = 0; step < 14; step++) {
            train(&gpu, step);
            train(&cpu, step);
            if (step % 6 == 4) {
                assert_ok(covey_table_snapshot(gpu.table));
                assert_ok(covey_table_snapshot(cpu.table));
            }
        }
        assert_same_bits(&gpu, &cpu);
        close_run(&gpu);
        close_run(&cpu);
    }
    covey_group_destroy(lone);
}

static void commits_and_rollbacks_in_any_order_keep_the_cpus_bits(void **state)
{
    covey_group *lone = lone_group(1);
    run runs[] = {open_run(launched_group(), *state, shared_path("gpu")),
                  open_run(lone, NULL, scratch_path("cpu"))};
    uint64_t random = 5;
    for (uint64_t step = 0; step < 60; step++) {
        size_t what = next_below(&random, 8);
        for (size_t side = 0; side < 2; side++) {
            const run *self = &runs[side];
            train(self, step);
            if (what == 0)
                assert_ok(covey_table_snapshot(self->table));
            if (what == 1 || what == 2)
                assert_ok(covey_state_commit(self->state, NAN));
            /* A commit that fails after the table has done its part. */
            if (what == 3 || what == 4)
                assert_ok(cv_embedding_stage(self->table));
            if (what == 4 || what == 5)
                covey_state_rollback(self->state);
        }
        if (what >= 4)
            assert_same_bits(&runs[0], &runs[1]);
    }
    close_run(&runs[0]);
    close_run(&runs[1]);
    covey_group_destroy(lone);
}

/* Each leg goes on from the checkpoint of the one before, which ended with a step too many. */
static void checkpoints_move_between_the_cpu_and_the_gpu(void **state)
{
    covey_group *lone = lone_group(1);
    const char *folder = shared_path("moving");
    run unbroken = open_table(lone, NULL, COVEY_ADAM, 4);
    for (uint64_t leg = 0; leg < 4; leg++) {
        run self = open_run(launched_group(), leg == 1 ? NULL : *state, folder);
        for (uint64_t step = 3 * leg; step < 3 * leg + 3; step++) {
            train(&self, step);
            train(&unbroken, step);
        }
        assert_same_bits(&self, &unbroken);
        assert_ok(covey_state_commit(self.state, NAN));
        train(&self, 100);
        assert_ok(covey_state_checkpoint(self.state));
        assert_ok(covey_store_wait(self.state->store, 60));
        barrier();
        close_run(&self);
    }
    close_run(&unbroken);
    covey_group_destroy(lone);
}

static covey_status update_one(const run *self, int64_t id, float gradient, double rate)
{
    return cv_table_update_on_gpu(
        self->table, copy_to_gpu(self->queue, &id, sizeof id), 1,
        copy_to_gpu(self->queue, (float[]){1, 1, gradient}, 3 * sizeof gradient), rate);
}

static void a_bad_update_fails_on_all_workers_and_changes_nothing(void **state)
{
    run gpu = open_table(launched_group(), *state, COVEY_ADAM, 3);
    run cpu = open_table(launched_group(), NULL, COVEY_ADAM, 3);
    bool errs = launched_group()->rank == 0;
    assert_fails(update_one(&gpu, errs ? ROWS : 1, 1, 1), COVEY_ERR_RANGE, "id 301");
    assert_fails(update_one(&gpu, 1, errs ? NAN : 1, 1), COVEY_ERR_NUMERIC, "not finite");
    assert_fails(update_one(&gpu, 1, errs ? -INFINITY : 1, 1), COVEY_ERR_NUMERIC, "not finite");
    assert_fails(update_one(&gpu, 1, 1, -1), COVEY_ERR_ARGUMENT, "learning rate");
    train(&gpu, 1);
    train(&cpu, 1);
    assert_same_bits(&gpu, &cpu);
    assert_fails(cv_table_move_to_gpu(cpu.table, *state), COVEY_ERR_ARGUMENT, "first update");
    close_run(&gpu);
    close_run(&cpu);
}

/* No GPU is small enough for a test to fill, so the shard claims rows that it does not have. */
static void a_table_that_does_not_fit_names_its_size_and_stays_in_main_memory(void **state)
{
    run self = open_table(launched_group(), NULL, COVEY_SGD, 3);
    run other = open_table(launched_group(), NULL, COVEY_SGD, 3);
    self.table->shard.rows = 100000000000;
    assert_fails(cv_table_move_to_gpu(self.table, *state), COVEY_ERR_MEMORY,
                 "100000000000 embedding rows");
    assert_non_null(strstr(covey_last_error(), "2800000.0 MB more are needed"));
    assert_non_null(strstr(covey_last_error(), "; ask for less"));
    self.table->shard.rows = other.table->shard.rows;
    assert_same_bits(&self, &other);
    close_run(&self);
    close_run(&other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(optimisers_and_snapshots_have_the_cpus_bits),
        cmocka_unit_test(commits_and_rollbacks_in_any_order_keep_the_cpus_bits),
        cmocka_unit_test(checkpoints_move_between_the_cpu_and_the_gpu),
        cmocka_unit_test(a_bad_update_fails_on_all_workers_and_changes_nothing),
        cmocka_unit_test(a_table_that_does_not_fit_names_its_size_and_stays_in_main_memory)};
    return finish_tests(cmocka_run_group_tests(tests, open_queue, close_queue));
}
