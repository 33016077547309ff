/* Fills a table's shards from records that other workers hold: after a recovery, or from a
 * checkpoint. Rows that were never updated do not travel, since their new owner makes them anew. */
#include "control/control.h"
#include "embedding/cuda/shard.h"

#define ROUND_BYTES ((size_t)4 << 20)
#define FLAG_MORE 1u

/* A new shard with the initial values and no marks. */
static covey_status start_shard(covey_table *table, bool reuse)
{
    free(table->marks);
    table->marks = NULL;
    if (!reuse) {
        cv_gpu_shard_outdate(table->gpu);
        CV_TRY(cv_embedding_shard_make(table, covey_group_rank(table->group), true, &table->shard));
    }
    memset(table->marked, 0, sizeof table->marked);
    table->marked[0] = (int64_t)table->shard.rows;
    table->next_mark = 1;
    return CV_NEW(table->marks, table->shard.rows);
}

covey_status cv_embedding_reset(covey_table *table)
{
    bool reuse = table->is_pristine && table->generation == cv_group_generation(table->group);
    cv_embedding_shard_free(&table->copy);
    if (!reuse)
        cv_embedding_shard_free(&table->shard);
    table->is_pristine = false;
    CV_TRY(start_shard(table, reuse));
    table->is_pristine = true;
    table->generation = cv_group_generation(table->group);
    return COVEY_OK;
}

static covey_status absorb_round(covey_table *table, uint8_t mark, covey_status status,
                                 const char *records, size_t count, cv_int64s *ids)
{
    covey_row_partition partition = cv_embedding_partition(table);
    size_t keyed_bytes = cv_keyed_bytes(table);
    covey_pushed pushed;
    CV_THEN(status, CV_RESERVE(*ids, count));
    for (size_t i = 0; status == COVEY_OK && i < count; i++)
        ids->data[i] = cv_keyed_id(records + i * keyed_bytes);
    CV_TRY(cv_push(table->exchanger, status, &partition, cv_ids_of(ids->data, count), records,
                   keyed_bytes, &pushed));
    for (size_t i = 0; i < pushed.count; i++) {
        int64_t local;
        cv_partition_owner(&partition, pushed.ids[i], &local);
        memcpy(cv_record(table, &table->shard, local),
               (const char *)pushed.rows + i * keyed_bytes + sizeof local, cv_record_bytes(table));
        cv_embedding_mark(table, local, mark);
    }
    cv_control_report_progress();
    return COVEY_OK;
}

covey_status cv_embedding_absorb(covey_table *table, uint8_t mark, cv_keyed_source_fn *next,
                                 void *context)
{
    cv_int64s ids = {0};
    covey_status status = COVEY_OK;
    table->is_pristine = false;
    cv_gpu_shard_outdate(table->gpu);
    for (uint32_t flags = FLAG_MORE; status == COVEY_OK && (flags & FLAG_MORE);) {
        const char *records = NULL;
        size_t count = 0;
        status = next(context, ROUND_BYTES / cv_keyed_bytes(table) + 1, &records, &count);
        status = absorb_round(table, mark, status, records, count, &ids);
        flags = count ? FLAG_MORE : 0;
        CV_THEN(status, covey_group_agree(table->group, &flags));
    }
    free(ids.data);
    return status;
}

/* The old shards that this worker hands out: its own, and perhaps a lost worker's. */
typedef struct handout {
    const covey_table *table;
    cv_embedding_shard shards[2];
    size_t shard;
    int64_t local;
    cv_bytes records;
} handout;

static covey_status next_updated(void *context, size_t most, const char **records, size_t *count)
{
    handout *self = context;
    const covey_table *table = self->table;
    CV_TRY(CV_RESERVE(self->records, most * cv_keyed_bytes(table)));
    *records = self->records.data;
    for (*count = 0; *count < most && self->shard < CV_COUNT(self->shards); self->local++) {
        const cv_embedding_shard *shard = &self->shards[self->shard];
        if (self->local == (int64_t)shard->rows) {
            self->shard++;
            self->local = -1;
            continue;
        }
        const float *record = cv_record(table, shard, self->local);
        if (cv_record_stamp(table, record))
            cv_keyed_write(table, self->local * shard->owners + shard->owner, record,
                           self->records.data + (*count)++ * cv_keyed_bytes(table));
    }
    return COVEY_OK;
}

/* The owners whose rows a worker has, in the group that last shared them out. */
typedef struct holding {
    int owners;
    int shard; /* these two may be CV_NO_RANK */
    int copy;
} holding;

/* The group's membership describes only its latest change, and a loss during an earlier call leaves
 * the shards further behind than that. So the workers tell each other what they hold. */
static covey_status find_lost_shards(const covey_table *table, holding *all, bool *copy_needed)
{
    int workers = covey_group_workers(table->group);
    holding mine = {.owners = table->shard.owners,
                    .shard = table->shard.records ? table->shard.owner : CV_NO_RANK,
                    .copy = table->copy.records ? table->copy.owner : CV_NO_RANK};
    CV_TRY(covey_group_allgather(table->group, &mine, sizeof mine, all));
    int owners = 0;
    for (int w = 0; w < workers; w++)
        owners = CV_MAX(owners, all[w].owners);
    for (int owner = 0; owner < owners; owner++) {
        bool has_shard = false;
        bool has_copy = false;
        for (int w = 0; w < workers; w++) {
            has_shard |= all[w].shard == owner;
            has_copy |= all[w].copy == owner;
        }
        if (!has_shard && !has_copy)
            return cv_fail(COVEY_ERR_RESTART,
                           "worker %d's embedding rows were lost together with their copy", owner);
        *copy_needed |= !has_shard && mine.copy == owner;
    }
    return COVEY_OK;
}

/* The old shards stay until all workers agree that they have their new ones, so that a second loss
 * on the way finds every worker with the same layout. */
static covey_status move_rows(covey_table *table, bool copy_needed)
{
    cv_embedding_shard old = table->shard;
    handout job = {.table = table,
                   .shards = {old, copy_needed ? table->copy : (cv_embedding_shard){0}}};
    uint32_t flags = 0;
    table->shard = (cv_embedding_shard){0};
    covey_status status = cv_group_share_failure(table->group, start_shard(table, false));
    CV_THEN(status, cv_embedding_absorb(table, 1, next_updated, &job));
    CV_THEN(status, covey_group_agree(table->group, &flags));
    free(job.records.data);
    if (status != COVEY_OK) {
        cv_embedding_shard_free(&table->shard);
        table->shard = old;
        return status;
    }
    cv_embedding_shard_free(&old);
    cv_embedding_shard_free(&table->copy);
    return COVEY_OK;
}

covey_status cv_embedding_reshard(covey_table *table)
{
    /* A worker that has joined was never synced, and has no rows to hand out. */
    if (!table->marks)
        cv_embedding_shard_free(&table->shard);
    holding *all;
    bool copy_needed = false;
    CV_TRY(CV_NEW(all, (size_t)covey_group_workers(table->group)));
    covey_status status = find_lost_shards(table, all, &copy_needed);
    free(all);
    CV_TRY(status);
    CV_TRY(move_rows(table, copy_needed));
    CV_TRY(cv_embedding_replicate(table));
    table->generation = cv_group_generation(table->group);
    return COVEY_OK;
}
