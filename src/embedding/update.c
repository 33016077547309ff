/* The sparse optimisers. Gradients travel unsummed, so that owners add them in a fixed order. */
#include "embedding/internal.h"

#define TASK_ROWS 512

typedef struct update {
    covey_table *table;
    const float *gradients;
    cv_row_step step;
} update;

static void sgd(cv_row_step step, size_t width, const float *restrict gradient,
                float *restrict values)
{
    for (size_t i = 0; i < width; i++)
        cv_step_sgd(step, gradient[i], &values[i]);
}

static void adagrad(cv_row_step step, size_t width, const float *restrict gradient,
                    float *restrict values, float *restrict squares)
{
    for (size_t i = 0; i < width; i++)
        cv_step_adagrad(step, gradient[i], &values[i], &squares[i]);
}

static void adam(cv_row_step step, size_t width, const float *restrict gradient,
                 float *restrict values, float *restrict first, float *restrict second)
{
    for (size_t i = 0; i < width; i++)
        cv_step_adam(step, gradient[i], &values[i], &first[i], &second[i]);
}

static void update_record(const update *self, const float *gradient, float *record)
{
    const covey_table *table = self->table;
    size_t width = (size_t)table->options.width;
    float *end = record + table->record_floats - 1;
    uint32_t stamp = (uint32_t)table->counts.snapshots + 1;
    if (table->options.snapshots && cv_record_stamp(table, record) != stamp)
        memcpy(end - width, record, width * sizeof *record);
    memcpy(end, &stamp, sizeof stamp);
    if (table->options.optimizer == COVEY_SGD)
        sgd(self->step, width, gradient, record);
    else if (table->options.optimizer == COVEY_ADAGRAD)
        adagrad(self->step, width, gradient, record, record + width);
    else
        adam(self->step, width, gradient, record, record + width, record + 2 * width);
}

/* Rows of the threads' sums lie on cache lines of their own. */
static size_t sum_stride(const covey_table *table)
{
    return ((size_t)table->options.width + 15) / 16 * 16;
}

static covey_status update_rows(void *context, size_t task, int thread)
{
    const update *self = context;
    const covey_table *table = self->table;
    const cv_id_list *arrivals = &table->exchanger->arrivals;
    size_t width = (size_t)table->options.width;
    float *sum = table->sums.data + (size_t)thread * sum_stride(table);
    size_t end = CV_MIN((task + 1) * TASK_ROWS, arrivals->ids.count);
    for (size_t i = task * TASK_ROWS; i < end; i++) {
        int64_t soon = arrivals->ids.data[CV_MIN(i + CV_ROWS_AHEAD / 2, end - 1)];
        cv_row_prefetch(cv_record(table, &table->shard, soon), cv_record_bytes(table));
        float *record = cv_record(table, &table->shard, arrivals->ids.data[i]);
        if (table->is_tracked && table->undo_slots.data[i] != CV_NO_SLOT)
            memcpy(table->undo.data + (size_t)table->undo_slots.data[i] * table->record_floats,
                   record, cv_record_bytes(table));
        cv_sum_repeats(&table->exchanger->router, self->gradients, arrivals->places.data[i],
                       COVEY_FLOAT32, width, sum);
        update_record(self, sum, record);
    }
    return COVEY_OK;
}

/* The threads fill the undo log later, each row at the place that it gets here. */
static covey_status note_changes(covey_table *table, const cv_int64s *locals)
{
    CV_TRY(cv_embedding_reserve_changes(table, locals->count));
    CV_TRY(CV_RESERVE(table->undo_slots, locals->count));
    for (size_t i = 0; i < locals->count; i++)
        table->undo_slots.data[i] = cv_embedding_note_change(table, locals->data[i]);
    return COVEY_OK;
}

static covey_status check_update(const covey_table *table, covey_ids ids, const float *gradients,
                                 double learning_rate)
{
    CV_TRY(cv_embedding_check_update(table, learning_rate));
    if (gradients && ids.count <= COVEY_MAX_IDS &&
        !cv_all_finite(COVEY_FLOAT32, gradients, ids.count * (size_t)table->options.width))
        return cv_embedding_refuse_gradients(table);
    return COVEY_OK;
}

covey_status covey_table_update(covey_table *table, covey_ids ids, const float *gradients,
                                double learning_rate)
{
    if (table->gpu)
        return cv_gpu_table_update_from_host(table, ids, gradients, learning_rate);
    const covey_table_options *options = &table->options;
    covey_row_partition partition = cv_embedding_partition(table);
    covey_pushed pushed;
    CV_TRY(cv_push(table->exchanger, check_update(table, ids, gradients, learning_rate), &partition,
                   ids, gradients, (size_t)options->width * sizeof *gradients, &pushed));
    CV_TRY(cv_merge_arrivals(table->exchanger));
    cv_int64s *locals = &table->exchanger->arrivals.ids;
    for (size_t i = 0; i < locals->count; i++)
        cv_partition_owner(&partition, locals->data[i], &locals->data[i]);
    CV_TRY(CV_RESERVE(table->sums, (size_t)cv_group_threads(table->group) * sum_stride(table)));
    if (table->is_tracked)
        CV_TRY(note_changes(table, locals));

    update self = {.table = table,
                   .gradients = pushed.rows,
                   .step = cv_embedding_count_update(table, learning_rate)};
    return cv_pool_run(cv_group_pool(table->group), (locals->count + TASK_ROWS - 1) / TASK_ROWS,
                       update_rows, &self);
}
