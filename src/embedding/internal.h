/* The inside of an embedding table, and the calls by which a state keeps it safe.
 *
 * A row's record is its values, the optimiser's state for them, the snapshot's values if there are
 * snapshots, and a stamp. The stamp is 0 for a row that was never updated, and otherwise 1 more
 * than the number of snapshots at its last update. Rows travel and are stored as keyed records: a
 * 64-bit id and then a record. */
#ifndef CV_EMBEDDING_INTERNAL_H
#define CV_EMBEDDING_INTERNAL_H

#include "embedding/optimizers.h"
#include "rows/rows.h"

#include <covey/table.h>

/* A row's mark is the checkpoint segment that holds or will hold its latest commit, or 0 for none.
 */
#define CV_MAX_SEGMENTS 32
#define CV_MAX_MARK (CV_MAX_SEGMENTS + 1)
#define CV_MARK_CHANGED 0x80u /* since the latest commit */
#define CV_NO_SLOT (-1)

/* Equal on all workers and part of the state, so its layout is part of the checkpoint format. */
typedef struct cv_embedding_counts {
    int64_t updates;
    int64_t snapshots;
} cv_embedding_counts;

/* The rows of one owner, by remainder. */
typedef struct cv_embedding_shard {
    int owner;
    int owners;
    size_t rows;
    float *records; /* NULL where there is no shard */
} cv_embedding_shard;

struct covey_table {
    covey_group *group;
    covey_table_options options;
    size_t record_floats;
    cv_embedding_counts counts;
    covey_exchanger *exchanger;
    uint64_t generation; /* the group's, when the shard was made */
    cv_embedding_shard shard;
    bool is_pristine;         /* the shard has the initial values */
    cv_floats sums;           /* a row per thread */
    struct cv_gpu_shard *gpu; /* if the table has moved to one */

    /* The rest is for a table in a state. */
    bool is_tracked;
    uint8_t *marks;                  /* by local id; NULL until the first sync */
    uint8_t next_mark;               /* for the rows of coming commits */
    int64_t marked[CV_MAX_MARK + 1]; /* how many rows have each mark */
    cv_int64s changed;               /* local ids, since the latest commit */
    cv_floats undo;                  /* their records at the latest commit */
    cv_int64s undo_slots;            /* by row of an update: its place in `undo`, or CV_NO_SLOT */

    int holder;              /* the worker that has the copy of this one's shard */
    cv_embedding_shard copy; /* of another worker's shard */
    cv_bytes
        staged; /* keyed records with local ids, which the copy takes when the commit is made */
};

static inline size_t cv_record_bytes(const covey_table *table)
{
    return table->record_floats * sizeof(float);
}

static inline size_t cv_keyed_bytes(const covey_table *table)
{
    return sizeof(int64_t) + cv_record_bytes(table);
}

static inline float *cv_record(const covey_table *table, const cv_embedding_shard *shard,
                               int64_t local)
{
    return shard->records + (size_t)local * table->record_floats;
}

static inline uint32_t cv_record_stamp(const covey_table *table, const float *record)
{
    uint32_t stamp;
    memcpy(&stamp, record + table->record_floats - 1, sizeof stamp);
    return stamp;
}

static inline void cv_keyed_write(const covey_table *table, int64_t id, const float *record,
                                  char *keyed)
{
    memcpy(keyed, &id, sizeof id);
    memcpy(keyed + sizeof id, record, cv_record_bytes(table));
}

static inline int64_t cv_keyed_id(const char *keyed)
{
    int64_t id;
    memcpy(&id, keyed, sizeof id);
    return id;
}

static inline void cv_embedding_mark(covey_table *table, int64_t local, uint8_t mark)
{
    table->marked[table->marks[local] & ~CV_MARK_CHANGED]--;
    table->marked[mark]++;
    table->marks[local] = mark;
}

/* Lists a row as changed, and returns its place in the undo log for the caller to fill, or
 * CV_NO_SLOT if it has changed before. cv_embedding_reserve_changes has made the room. */
static inline int64_t cv_embedding_note_change(covey_table *table, int64_t local)
{
    if (table->marks[local] & CV_MARK_CHANGED)
        return CV_NO_SLOT;
    table->marks[local] |= CV_MARK_CHANGED;
    table->undo.count += table->record_floats;
    table->changed.data[table->changed.count] = local;
    return (int64_t)table->changed.count++;
}

covey_status cv_embedding_reserve_changes(covey_table *table, size_t more);

static inline covey_row_partition cv_embedding_partition(const covey_table *table)
{
    return cv_partition_by_remainder(table->options.rows, covey_group_workers(table->group));
}

/* Fails if the shard belongs to an earlier group, or awaits the first sync. */
covey_status cv_embedding_check_ready(const covey_table *table);

/* What an update shares with one on a GPU: its checks, and the step that it makes. */
covey_status cv_embedding_check_update(const covey_table *table, double learning_rate);
covey_status cv_embedding_refuse_gradients(const covey_table *table);
cv_row_step cv_embedding_count_update(covey_table *table, double learning_rate);

/* Collective: the public calls for a table on a GPU, with arrays in main memory. */
covey_status cv_gpu_table_pull_to_host(covey_table *table, covey_status status, bool snapshot,
                                       covey_ids ids, float *rows);
covey_status cv_gpu_table_update_from_host(covey_table *table, covey_ids ids,
                                           const float *gradients, double learning_rate);

/* Local: room for an owner's rows in the present group, with the initial values if `initial`. */
covey_status cv_embedding_shard_make(const covey_table *table, int owner, bool initial,
                                     cv_embedding_shard *shard);
void cv_embedding_shard_free(cv_embedding_shard *shard);

/* Collective, before a commit's agreement: sends the changed rows to the holder of their copy. */
covey_status cv_embedding_stage(covey_table *table);
/* Local: after the agreement. */
void cv_embedding_commit(covey_table *table);
void cv_embedding_rollback(covey_table *table);
/* Local: swaps the changed rows' present and committed records. A second call swaps them back. */
void cv_embedding_swap_undo(covey_table *table);

/* Finds the worker that holds the copy of `rank`'s shard, and the one whose copy `rank` holds. */
covey_status cv_choose_holder(const cv_member *members, int workers, int rank, int *holder,
                              int *held);
/* Collective: makes every worker's copy anew. */
covey_status cv_embedding_replicate(covey_table *table);

/* Local: goes back to the initial values, in the present group, with no marks and no copy. */
covey_status cv_embedding_reset(covey_table *table);

/* Gives up to `most` more keyed records, and none at the end. They last until the next call. */
typedef covey_status cv_keyed_source_fn(void *context, size_t most, const char **records,
                                        size_t *count);

/* Collective: sends every worker's keyed records to their owners, which store them with this mark.
 */
covey_status cv_embedding_absorb(covey_table *table, uint8_t mark, cv_keyed_source_fn *next,
                                 void *context);

/* Collective, after a rollback: shares the rows out over the present group, which may be smaller,
 * larger or in another order, and marks all that were ever updated with 1. Fails with
 * COVEY_ERR_RESTART on all workers if a shard is gone together with its copy. */
covey_status cv_embedding_reshard(covey_table *table);

#endif
