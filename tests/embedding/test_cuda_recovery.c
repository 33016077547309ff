/* test_cuda_recovery [TRANSPORT MOMENT...] trains a table on the GPU, and exits with 0 if that ends
 * with the bits of one in a lone worker's main memory. At each moment in turn, one worker is
 * killed; tests/gpu/test_cuda_rows.py runs it so. */
#include "gpu/workers.h"

#include "elastic/events.h"
#include "embedding/embedding.h"
#include "embedding/internal.h"

#include <math.h>
#include <signal.h>
#include <unistd.h>

#define ROWS 500
#define WIDTH 8
#define IDS 300
#define STEPS 20
#define STEPS_PER_COMMIT 3
#define VICTIM 1

typedef struct job {
    cv_gpu_queue *queue;
    covey_table *table;
    int64_t step;
    char **moments; /* by the group's generation, up to a NULL */
    float rows[ROWS][WIDTH];
} job;

static cv_gpu_error die_forming(const cv_nccl_id *id, int rank, int workers, void **communicator)
{
    raise(SIGKILL);
    return NULL;
}

static cv_gpu_error die_sending(void *communicator, void *stream, const cv_nccl_batch *batch)
{
    raise(SIGKILL);
    return NULL;
}

static void die(int number)
{
    raise(SIGKILL);
}

/* The victim takes its work for done and says so, and dies with its bytes undelivered. */
static cv_gpu_error die_later(void *communicator, void *stream, const cv_nccl_batch *batch)
{
    signal(SIGALRM, die);
    ualarm(200000, 0);
    return NULL;
}

/* Inside NCCL's calls, the others are left waiting for the victim there. A communicator forms again
 * only after a recovery, so "forming" cannot be the first moment. */
static void tempt_fate(const job *self)
{
    static cv_nccl deadly;
    covey_group *group = self->table->group;
    const char *moment = self->moments[cv_group_generation(group) - 1];
    bool is_due = self->step == 4 + 6 * (int64_t)(cv_group_generation(group) - 1);
    const char *restarted = getenv(CV_ENV_RESTARTED);
    if (!moment || group->rank != VICTIM || (restarted && *restarted == '1'))
        return;
    if (strcmp(moment, "between") == 0 && is_due)
        raise(SIGKILL);
    if (!group->gpu_link)
        return;
    deadly = *group->gpu_link->nccl;
    if (strcmp(moment, "forming") == 0)
        deadly.form = die_forming;
    if (strcmp(moment, "sending") == 0 && is_due)
        deadly.start = die_sending;
    if (strcmp(moment, "sent") == 0 && is_due)
        deadly.start = die_later;
    group->gpu_link->nccl = &deadly;
}

/* The pulled rows are the gradients, so a wrong pull shows in the end too. */
static covey_status train_step(covey_table *table, cv_gpu_queue *queue, int64_t step)
{
    int64_t ids[IDS];
    float rows[IDS][WIDTH];
    uint64_t random = (uint64_t)step;
    int first;
    int share;
    for (size_t i = 0; i < IDS; i++)
        ids[i] = (int64_t)next_below(&random, 1 + next_below(&random, ROWS));
    covey_group_slices(table->group, IDS, &first, &share);
    size_t count = (size_t)share;
    if (!queue) {
        CV_TRY(covey_table_pull(table, cv_ids_of(ids + first, count), rows[0]));
        return covey_table_update(table, cv_ids_of(ids + first, count), rows[0], 0.01);
    }
    release_copies(queue);
    int64_t *gpu_ids = copy_to_gpu(queue, ids + first, count * sizeof *ids);
    float *gpu_rows = copy_to_gpu(queue, NULL, sizeof rows);
    CV_TRY(cv_table_pull_on_gpu(table, gpu_ids, count, gpu_rows));
    return cv_table_update_on_gpu(table, gpu_ids, count, gpu_rows, 0.01);
}

static covey_status read_all(covey_table *table, float *rows)
{
    int64_t ids[ROWS];
    for (int64_t i = 0; i < ROWS; i++)
        ids[i] = i;
    return covey_table_pull(table, cv_ids_of(ids, ROWS), rows);
}

static covey_status train(covey_state *state, void *context)
{
    job *self = context;
    while (self->step < STEPS) {
        tempt_fate(self);
        CV_TRY(train_step(self->table, self->queue, self->step));
        if (++self->step % STEPS_PER_COMMIT == 0)
            CV_TRY(covey_state_commit(state, NAN));
    }
    return read_all(self->table, self->rows[0]);
}

static covey_table *create(covey_group *group)
{
    covey_table *table = NULL;
    covey_table_options options = COVEY_TABLE_OPTIONS_INIT;
    options.rows = ROWS;
    options.width = WIDTH;
    assert_ok(covey_table_create(group, &options, &table));
    return table;
}

static bool equals_the_cpus(const job *self)
{
    static float expected[ROWS][WIDTH];
    covey_group *lone = lone_group(1);
    covey_table *table = create(lone);
    for (int64_t step = 0; step < STEPS; step++)
        assert_ok(train_step(table, NULL, step));
    assert_ok(read_all(table, expected[0]));
    covey_table_destroy(table);
    covey_group_destroy(lone);
    return memcmp((const char *)self->rows, (const char *)expected, sizeof expected) == 0;
}

int main(int argc, char **argv)
{
    static job self;
    void *queue;
    covey_state *state;
    open_queue(&queue);
    use_transport(argv[1]);
    self.queue = queue;
    self.moments = argv + CV_MIN(argc, 2);
    self.table = create(launched_group());
    assert_ok(cv_table_move_to_gpu(self.table, queue));
    assert_ok(covey_state_create(launched_group(), NULL, &state));
    assert_ok(covey_state_add_buffer(state, "step", &self.step, sizeof self.step));
    assert_ok(covey_state_add_table(state, "table", self.table));
    assert_ok(covey_state_run(state, train, &self));
    bool is_equal = equals_the_cpus(&self);
    printf("%s bits on %d workers\n", is_equal ? "the same" : "other", launched_group()->workers);
    covey_state_destroy(state);
    covey_table_destroy(self.table);
    close_queue(&queue);
    return finish_tests(!is_equal);
}
