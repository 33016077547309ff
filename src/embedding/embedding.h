/* What other folders need from a table beyond its public calls: keeping its rows and optimiser
 * state on a GPU. It has the same bits there, and all the calls of covey/table.h go on working. */
#ifndef CV_EMBEDDING_EMBEDDING_H
#define CV_EMBEDDING_EMBEDDING_H

#include "gpu/gpu.h"

#include <covey/table.h>

/* Local, but every worker calls it, before the first update. The queue must outlive the table, and
 * every later call on the table or its state uses the queue. If it fails, the table stays in main
 * memory. */
covey_status cv_table_move_to_gpu(covey_table *table, cv_gpu_queue *queue);

/* Collective: covey_table_pull and covey_table_update for a table that has moved. The arrays are in
 * the GPU's memory or pinned, and are read and written in the queue's order. The calls wait for the
 * queue's earlier work, to check the ids, and may return before their own is done. */
covey_status cv_table_pull_on_gpu(covey_table *table, const int64_t *ids, size_t count,
                                  float *rows);
covey_status cv_table_update_on_gpu(covey_table *table, const int64_t *ids, size_t count,
                                    const float *gradients, double learning_rate);

#endif
