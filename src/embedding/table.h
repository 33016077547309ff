/* An embedding table's insides, and the calls by which a state keeps it safe.
 *
 * A row's record is its values, the optimiser's planes, the snapshot's values if there are
 * snapshots, and a stamp. The stamp is 0 for a row that was never updated, and otherwise 1 more
 * than the number of snapshots at its last update. An entry is a 64-bit id and then a record. */
#ifndef CV_EMBEDDING_TABLE_H
#define CV_EMBEDDING_TABLE_H

#include "embedding/optimizers.h"
#include "rows/rows.h"

#include <covey/table.h>

/* A row's mark is the checkpoint layer that holds or will hold its latest commit, or 0 for none. */
#define CV_MAX_LAYERS 32
#define CV_MAX_MARK (CV_MAX_LAYERS + 1)
#define CV_MARK_CHANGED 0x80u /* since the latest commit */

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
    bool is_pristine;
    cv_floats sums;           /* a row per thread */
    struct cv_gpu_shard *gpu; /* if the table has moved to one */

    /* The rest is for a table in a state. */
    bool is_tracked;
    uint8_t *marks;
    uint8_t next_mark; /* that commits give */
    int64_t marked[CV_MAX_MARK + 1];
    cv_int64s changed; /* local ids */
    cv_floats undo;    /* their records at the latest commit */
    cv_int64s undo_slots;

    int holder; /* of this worker's copy */
    int ward;   /* whose copy this worker holds */
    cv_embedding_shard copy;
    cv_bytes staged; /* entries with local ids, which the copy takes when the commit is made */
};

static inline size_t cv_record_bytes(const covey_table *table)
{
    return table->record_floats * sizeof(float);
}

static inline size_t cv_entry_bytes(const covey_table *table)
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

static inline void cv_entry_write(const covey_table *table, int64_t id, const float *record,
                                  char *entry)
{
    memcpy(entry, &id, sizeof id);
    memcpy(entry + sizeof id, record, cv_record_bytes(table));
}

static inline int64_t cv_entry_id(const char *entry)
{
    int64_t id;
    memcpy(&id, entry, sizeof id);
    return id;
}

static inline void cv_embedding_mark(covey_table *table, int64_t local, uint8_t mark)
{
    table->marked[table->marks[local] & ~CV_MARK_CHANGED]--;
    table->marked[mark]++;
    table->marks[local] = mark;
}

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

/* Local: room for an owner's rows in the present group, with the initial values if `initial`. */
covey_status cv_embedding_shard_make(const covey_table *table, int owner, bool initial,
                                     cv_embedding_shard *shard);
void cv_embedding_shard_free(cv_embedding_shard *shard);

/* Collective, before a commit's agreement: sends the changed rows to the holder of their copy. */
covey_status cv_embedding_stage(covey_table *table);
/* Local: after the agreement. */
void cv_embedding_commit(covey_table *table);
void cv_embedding_rollback(covey_table *table);
/* Local: trades the changed rows' present and committed records. Twice undoes it. */
void cv_embedding_swap_undo(covey_table *table);

/* The workers stand in a ring, each holding the copy of the one that is a fixed distance behind. */
covey_status cv_choose_holder(const cv_member *members, int workers, int rank, int *holder,
                              int *ward);
/* Collective: makes every worker's copy anew. */
covey_status cv_embedding_replicate(covey_table *table);

/* Local: goes back to the initial values, in the present group, with no marks and no copy. */
covey_status cv_embedding_reset(covey_table *table);

/* Gives up to `most` more entries, and none at the end. They last until the next call. */
typedef covey_status cv_entries_fn(void *context, size_t most, const char **entries, size_t *count);

/* Collective: sends every worker's entries to their owners, which store them with this mark. */
covey_status cv_embedding_absorb(covey_table *table, uint8_t mark, cv_entries_fn *next,
                                 void *context);

/* Collective, after a rollback: shares the rows out over the present group, from the shards and
 * copies that it still has, and marks all that were ever updated with 1. Fails with
 * COVEY_ERR_RESTART on all workers if a shard is gone together with its copy. */
covey_status cv_embedding_reshard(covey_table *table);

#endif
