/* The inside of a table that has moved to a GPU, and the calls by which the table's other code
 * keeps it in step.
 *
 * The GPU has the present records. For a table in a state, the shard in main memory stays, and has
 * those of the latest commit. A commit brings the changed records over, as if the host had made the
 * updates itself. So copies, checkpoints and recoveries never touch the GPU. */
#ifndef CV_EMBEDDING_CUDA_SHARD_H
#define CV_EMBEDDING_CUDA_SHARD_H

#include "embedding/cuda/table_kernels.h"
#include "embedding/internal.h"

typedef struct cv_gpu_shard {
    cv_gpu_queue *queue;
    cv_gpu_records records;
    cv_gpu_changes changes;
    bool is_current; /* or else the host's shard replaces the records before their next use */

    /* Records pass to and from the host through these, which are pinned. */
    size_t chunk_rows;
    int64_t *chunk_locals;
    float *chunk;
    uint32_t *word;

    cv_gpu_exchanger exchanger;
    cv_gpu_sorter sorter; /* of what a push brings */
    cv_int64s pushed_ids;
    cv_floats pushed_rows;
    cv_bytes host_ids; /* the arguments of a call that was made with main memory */
    cv_floats host_rows;
} cv_gpu_shard;

/* These are local. The first two take NULL. */
void cv_gpu_shard_destroy(cv_gpu_shard *gpu);
/* The host's shard is about to be replaced or filled. */
void cv_gpu_shard_outdate(cv_gpu_shard *gpu);
/* Makes the GPU's records current. */
covey_status cv_gpu_shard_refresh(covey_table *table);
/* Brings the changed records into the host's shard, and notes them in its undo log. */
covey_status cv_gpu_shard_collect(covey_table *table);
/* Writes the host's changed records over the GPU's, once they are back at the latest commit. */
void cv_gpu_shard_restore(covey_table *table);

#endif
