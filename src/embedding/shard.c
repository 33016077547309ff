/* A shard's initial values, and what updates in main memory and on a GPU share. */
#include "embedding/internal.h"

#include "control/control.h"

#define FILL_BYTES ((size_t)1 << 20)

/* The sum of a draw's four 16-bit quarters is bell-shaped, and needs no library whose rounding
 * could differ between hosts. */
static void draw_row(const covey_table_options *options, int64_t id, float *row)
{
    uint64_t key = cv_draw(cv_key(options->seed, CV_STREAM_EMBEDDINGS), (uint64_t)id);
    float scale = (float)(options->deviation * sqrt(3) / 65536);
    for (int i = 0; i < options->width; i++) {
        uint64_t draw = cv_draw(key, (uint64_t)i);
        uint64_t halves = (draw & 0x0000ffff0000ffff) + (draw >> 16 & 0x0000ffff0000ffff);
        row[i] = scale * (float)((int32_t)(uint32_t)(halves + (halves >> 32)) - 2 * 65535);
    }
}

typedef struct filling {
    const covey_table *table;
    const cv_embedding_shard *shard;
    size_t task_rows;
} filling;

static covey_status fill_rows(void *context, size_t task, int thread)
{
    (void)thread;
    const filling *job = context;
    const covey_table_options *options = &job->table->options;
    size_t end = CV_MIN((task + 1) * job->task_rows, job->shard->rows);
    for (int64_t local = (int64_t)(task * job->task_rows); local < (int64_t)end; local++) {
        int64_t id = local * job->shard->owners + job->shard->owner;
        float *record =
            memset(cv_record(job->table, job->shard, local), 0, cv_record_bytes(job->table));
        if (options->initialize)
            options->initialize(options->context, id, record);
        else
            draw_row(options, id, record);
    }
    cv_control_report_progress();
    return COVEY_OK;
}

covey_status cv_embedding_shard_make(const covey_table *table, int owner, bool initial,
                                     cv_embedding_shard *shard)
{
    covey_row_partition partition = cv_embedding_partition(table);
    *shard = (cv_embedding_shard){.owner = owner,
                                  .owners = partition.owners,
                                  .rows = (size_t)covey_row_partition_size(&partition, owner)};
    shard->records = cv_allocate(shard->rows, cv_record_bytes(table));
    if (!shard->records)
        return cv_fail(COVEY_ERR_MEMORY,
                       "out of memory for a worker's %zu embedding rows of %zu bytes, optimiser "
                       "state included; use more workers, or narrower rows",
                       shard->rows, cv_record_bytes(table));
    filling job = {
        .table = table, .shard = shard, .task_rows = FILL_BYTES / cv_record_bytes(table) + 1};
    size_t tasks = initial ? (shard->rows + job.task_rows - 1) / job.task_rows : 0;
    return cv_pool_run(cv_group_pool(table->group), tasks, fill_rows, &job);
}

void cv_embedding_shard_free(cv_embedding_shard *shard)
{
    free(shard->records);
    *shard = (cv_embedding_shard){0};
}

covey_status cv_embedding_check_ready(const covey_table *table)
{
    if (table->generation != cv_group_generation(table->group))
        return cv_fail(COVEY_ERR_ARGUMENT, "the group has changed, and the table needs %s",
                       table->is_tracked ? "its state to be synced"
                                         : "to be in a state to survive that");
    if ((table->is_tracked && !table->marks) || !table->shard.owners)
        return cv_fail(COVEY_ERR_ARGUMENT, "a table in a state is used before the first sync");
    return COVEY_OK;
}

covey_status cv_embedding_check_update(const covey_table *table, double learning_rate)
{
    CV_TRY(cv_embedding_check_ready(table));
    if (!(learning_rate >= 0 && learning_rate <= 1e37))
        return cv_fail(COVEY_ERR_ARGUMENT, "%g is no learning rate", learning_rate);
    return COVEY_OK;
}

covey_status cv_embedding_refuse_gradients(const covey_table *table)
{
    return cv_fail(COVEY_ERR_NUMERIC, "worker %d: an embedding's gradient is not finite",
                   covey_group_rank(table->group));
}

cv_row_step cv_embedding_count_update(covey_table *table, double learning_rate)
{
    const covey_table_options *options = &table->options;
    table->is_pristine = false;
    double steps = (double)++table->counts.updates;
    if (options->optimizer == COVEY_ADAM)
        learning_rate *= sqrt(1 - pow(options->beta2, steps)) / (1 - pow(options->beta1, steps));
    return (cv_row_step){.size = (float)learning_rate,
                         .epsilon = (float)options->epsilon,
                         .first_rate = (float)(1 - options->beta1),
                         .second_rate = (float)(1 - options->beta2)};
}

covey_status cv_embedding_reserve_changes(covey_table *table, size_t more)
{
    size_t most = CV_MIN(table->changed.count + more, table->shard.rows);
    CV_TRY(CV_RESERVE(table->changed, most));
    return CV_RESERVE(table->undo, most * table->record_floats);
}
