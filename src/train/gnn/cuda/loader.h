/* Brings a step's batch to a GPU: places the graph, samples, and fetches the nodes' rows. It has a
 * queue of its own, and room for two batches, so that one is loaded while the other is trained on.
 */
#ifndef CV_TRAIN_GNN_CUDA_LOADER_H
#define CV_TRAIN_GNN_CUDA_LOADER_H

#include "train/gnn/stepper.h"

#define CV_GPU_STEP_ADVICE                                                                         \
    "lower --batch, --fanout or --hidden, or make room by lowering --gpu-cache"

typedef struct cv_gpu_loader cv_gpu_loader;

/* Local. With a sharded graph, it lasts until the group recovers. */
covey_status cv_gpu_loader_create(cv_gnn_run *run, cv_gpu_loader **loader);
void cv_gpu_loader_destroy(cv_gpu_loader *loader);

/* Points the network at the graph and its columns, which last as the loader. */
void cv_gpu_loader_lend(cv_gpu_loader *loader, cv_network *network);

/* Collective, unless it has that step's batch already. The result lasts until the call for the step
 * after the next. Unless `user` is NULL, its later work waits for the batch. */
covey_status cv_gpu_load(cv_gpu_loader *loader, cv_batch *batch, cv_gpu_queue *user,
                         cv_loaded_batch **loaded);
/* Drops both batches, which a recovery has made void. */
void cv_gpu_loader_forget(cv_gpu_loader *loader);

#endif
