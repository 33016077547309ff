/* Refuses embeddings in a build whose tables cannot move to a GPU. */
#include "sparse/cuda/table.h"

#define REFUSE cv_fail(COVEY_ERR_ARGUMENT, "--embedding does not work with --device cuda")

__attribute__((weak)) covey_status cv_table_move_to_gpu(covey_table *table, cv_gpu_queue *queue)
{
    (void)table, (void)queue;
    return REFUSE;
}

__attribute__((weak)) covey_status cv_table_pull_on_gpu(covey_table *table, const int64_t *ids,
                                                        size_t count, float *rows)
{
    (void)table, (void)ids, (void)count, (void)rows;
    return REFUSE;
}

__attribute__((weak)) covey_status cv_table_update_on_gpu(covey_table *table, const int64_t *ids,
                                                          size_t count, const float *gradients,
                                                          double learning_rate)
{
    (void)table, (void)ids, (void)count, (void)gradients, (void)learning_rate;
    return REFUSE;
}
