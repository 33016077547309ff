/* Creating a table, and pulling from it. */
#include "embedding/cuda/shard.h"

#include <inttypes.h>

static covey_status settle_options(covey_table_options *options)
{
    if (options->rows < 1 || options->rows > COVEY_MAX_TABLE_ROWS || options->width < 1 ||
        options->width > COVEY_MAX_TABLE_WIDTH)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "a table takes 1 to 2^40 rows of 1 to %d values, not %" PRId64 " of %d",
                       COVEY_MAX_TABLE_WIDTH, options->rows, options->width);
    if ((unsigned)options->optimizer > COVEY_SGD)
        return cv_fail(COVEY_ERR_ARGUMENT, "unknown optimiser %d", (int)options->optimizer);
    if (!(options->beta1 >= 0 && options->beta1 < 1 && options->beta2 >= 0 && options->beta2 < 1))
        return cv_fail(COVEY_ERR_ARGUMENT, "Adam's betas must be at least 0 and below 1");
    if (options->epsilon == 0)
        options->epsilon = options->optimizer == COVEY_ADAM ? 1e-8 : 1e-10;
    if (!(options->epsilon >= 1e-37 && options->epsilon <= 1e37) ||
        !(options->deviation >= 0 && options->deviation <= 1e37))
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "a table's epsilon and deviation must be float32 numbers, and not negative");
    return COVEY_OK;
}

static covey_status set_up(covey_table *table, const covey_table_options *given)
{
    static const size_t planes[] = {[COVEY_ADAM] = 3, [COVEY_ADAGRAD] = 2, [COVEY_SGD] = 1};
    covey_table_options *options = &table->options;
    *options = (covey_table_options)COVEY_TABLE_OPTIONS_INIT;
    CV_TRY(cv_options_read(given, sizeof *options, options));
    CV_TRY(settle_options(options));
    table->record_floats =
        (planes[options->optimizer] + options->snapshots) * (size_t)options->width + 1;
    table->generation = cv_group_generation(table->group);
    table->is_pristine = true;
    CV_TRY(covey_exchanger_create(table->group, &table->exchanger));
    /* On its own, a newcomer would need room for all the rows, so that waits for a pull. */
    if (cv_group_is_newcomer(table->group))
        return COVEY_OK;
    return cv_embedding_shard_make(table, covey_group_rank(table->group), true, &table->shard);
}

covey_status covey_table_create(covey_group *group, const covey_table_options *options,
                                covey_table **result)
{
    covey_table *table;
    CV_TRY(CV_NEW(table, 1));
    table->group = group;
    covey_status status = set_up(table, options);
    if (status == COVEY_OK)
        *result = table;
    else
        covey_table_destroy(table);
    return status;
}

void covey_table_destroy(covey_table *table)
{
    if (!table)
        return;
    cv_gpu_shard_destroy(table->gpu);
    covey_exchanger_destroy(table->exchanger);
    cv_embedding_shard_free(&table->shard);
    cv_embedding_shard_free(&table->copy);
    free(table->sums.data);
    free(table->marks);
    free(table->changed.data);
    free(table->undo.data);
    free(table->undo_slots.data);
    free(table->staged.data);
    free(table);
}

/* A row's values are copied aside only at its first update after a snapshot. */
static const void *snapshot_of(const void *context, const void *row)
{
    const covey_table *table = context;
    const float *record = row;
    if (cv_record_stamp(table, record) <= table->counts.snapshots)
        return record;
    return record + table->record_floats - 1 - table->options.width;
}

static covey_status check_snapshots(const covey_table *table)
{
    return table->options.snapshots
               ? COVEY_OK
               : cv_fail(COVEY_ERR_ARGUMENT, "the table was created without snapshots");
}

static covey_status pull(covey_table *table, bool snapshot, covey_ids ids, float *rows)
{
    if (cv_group_is_newcomer(table->group) && !table->is_tracked && !table->shard.owners)
        CV_TRY(cv_embedding_shard_make(table, 0, true, &table->shard));
    covey_row_partition partition = cv_embedding_partition(table);
    size_t row_bytes = (size_t)table->options.width * sizeof *rows;
    cv_column shard = {.bases = &(const char *){(const char *)table->shard.records},
                       .row_bytes = row_bytes,
                       .gap_bytes = cv_record_bytes(table) - row_bytes,
                       .redirect = snapshot ? snapshot_of : NULL,
                       .context = table};
    covey_status status = snapshot ? check_snapshots(table) : COVEY_OK;
    if (table->gpu)
        return cv_gpu_table_pull_to_host(table, status, snapshot, ids, rows);
    CV_THEN(status, cv_embedding_check_ready(table));
    return cv_pull_copies(table->exchanger, status, &partition, &shard, ids, rows);
}

covey_status covey_table_pull(covey_table *table, covey_ids ids, float *rows)
{
    return pull(table, false, ids, rows);
}

covey_status covey_table_pull_snapshot(covey_table *table, covey_ids ids, float *rows)
{
    return pull(table, true, ids, rows);
}

covey_status covey_table_snapshot(covey_table *table)
{
    CV_TRY(check_snapshots(table));
    if (table->counts.snapshots == UINT32_MAX - 1)
        return cv_fail(COVEY_ERR_RANGE, "a table can take %u snapshots", UINT32_MAX - 1);
    table->counts.snapshots++;
    return COVEY_OK;
}
