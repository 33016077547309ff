#include "graph/store/cuda/owners.h"

#include "graph/store/cuda/column.h"

covey_status cv_gpu_owners_open(const covey_graph *graph, int type, cv_gpu_queue *queue,
                                cv_gpu_owners *self)
{
    const uint64_t *sizes = graph->nodes[type].arrays[CV_NODE_IDS].sizes;
    int workers = covey_group_workers(graph->group);
    int64_t starts[COVEY_MAX_PARTS];
    self->queue = queue;
    self->part_bits = graph->part_bits;
    CV_TRY(CV_NEW(self->bounds, (size_t)workers + 1));
    for (int worker = 0; worker < workers; worker++) {
        int64_t end = self->bounds[worker];
        for (int part = worker; part < graph->info.parts; part += workers) {
            starts[part] = end;
            end += (int64_t)sizes[part];
        }
        self->bounds[worker + 1] = end;
    }
    self->partition = cv_partition_by_range(self->bounds, workers);
    CV_TRY(CV_GPU_NEW(queue, CV_GPU_DEVICE, self->starts, (size_t)graph->info.parts));
    cv_gpu_copy(queue, self->starts, starts, (size_t)graph->info.parts * sizeof *starts);
    return COVEY_OK;
}

void cv_gpu_owners_locate(const cv_gpu_owners *self, const uint64_t *handles, size_t count,
                          int64_t *positions)
{
    CV_GPU_LAUNCH_BESIDE(self->queue, locate_nodes, count, .handles = handles,
                         .starts = self->starts, .part_bits = self->part_bits,
                         .positions = positions);
}
