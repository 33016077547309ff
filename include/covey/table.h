/* A trainable embedding table, sharded by row over a group's workers.
 *
 * Its values never depend on the worker count. Registered with covey_state_add_table, it also rolls
 * back, is saved in checkpoints, and survives a lost worker. */
#ifndef COVEY_TABLE_H
#define COVEY_TABLE_H

#include <covey/sparse.h>

typedef struct covey_table covey_table;

#define COVEY_MAX_TABLE_ROWS (INT64_C(1) << 40)
#define COVEY_MAX_TABLE_WIDTH 65536

/* As PyTorch's SGD, Adagrad and SparseAdam treat sparse gradients: a row that gets none keeps its
 * values and its optimiser state. */
typedef enum covey_optimizer {
    COVEY_ADAM,
    COVEY_ADAGRAD,
    COVEY_SGD
} covey_optimizer;

typedef struct covey_table_options {
    size_t size;
    int64_t rows;
    int width; /* float32 values in a row */

    covey_optimizer optimizer;
    double beta1; /* Adam's */
    double beta2;
    double epsilon; /* 0 takes 1e-8 for Adam, and 1e-10 for Adagrad */

    /* Initial values follow a bell curve around 0, and depend on the seed and the row's id. */
    uint64_t seed;
    double deviation;
    /* Optional, in place of those: it must write the same row for an id every time, on any worker
     * and thread, since rows that were never updated are made anew and not stored. */
    void (*initialize)(void *context, int64_t id, float *row);
    void *context;

    bool snapshots; /* allows covey_table_snapshot, at the memory of one more copy of the values */
} covey_table_options;

#define COVEY_TABLE_OPTIONS_INIT                                                                   \
    {                                                                                              \
        .size = sizeof(covey_table_options), .beta1 = 0.9, .beta2 = 0.999, .deviation = 1          \
    }

/* Local; all workers give the same options. The group must outlive the table. */
COVEY_API covey_status covey_table_create(covey_group *group, const covey_table_options *options,
                                          covey_table **table);
COVEY_API void covey_table_destroy(covey_table *table);

/* The calls that take ids are collective: every worker makes them, even with no ids. Ids may
 * repeat. They fail on all workers with COVEY_ERR_RANGE if any names a row outside the table, and
 * with COVEY_ERR_ARGUMENT if the group has recovered and no state has synced the table since. */

/* Fetches the rows named by `ids` into `rows`, in request order. */
COVEY_API covey_status covey_table_pull(covey_table *table, covey_ids ids, float *rows);

/* One step of the optimiser, with a row of `gradients` per id. A row's gradients are added up by
 * rank and then in the order given, so workers that hold consecutive runs of one list get the same
 * bits however many they are. All give the same learning rate.
 * Fails on all workers with COVEY_ERR_NUMERIC, changing nothing, if a gradient is not finite. */
COVEY_API covey_status covey_table_update(covey_table *table, covey_ids ids, const float *gradients,
                                          double learning_rate);

/* Local, but every worker calls it between the same two updates: sets the present values aside,
 * such as those of the best epoch, in place of any earlier ones. It takes constant time. */
COVEY_API covey_status covey_table_snapshot(covey_table *table);
/* A pull from the latest snapshot, or with none from the initial values. */
COVEY_API covey_status covey_table_pull_snapshot(covey_table *table, covey_ids ids, float *rows);

#endif
