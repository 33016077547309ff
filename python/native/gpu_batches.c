/* Samples on a GPU, and lays the sample out there as the dense arrays of a batch.
 *
 * Each call that writes to a tensor flushes the queue. A launch that the queue held back could come
 * after PyTorch's own work on the stream, or after the tensor has been freed. */
#include "gpu_graph.h"

#include "graph/graph.h"

#define ADVICE "lower batch_size, num_neighbors or device_bytes"

struct covey_py_gpu_sampler {
    covey_py_gpu_graph *owner;
    int hops;
    cv_gpu_queue *queue;
    cv_gpu_neighbor_sampler *sampler;
    const cv_gpu_sample *samples;
};

covey_status covey_py_gpu_sampler_create(covey_py_gpu_graph *owner,
                                         const covey_sampling_options *options, void *stream,
                                         covey_py_gpu_sampler **result)
{
    covey_py_gpu_sampler *self;
    CV_TRY(CV_NEW(self, 1));
    self->owner = owner;
    self->hops = options->hops;
    covey_status status = cv_gpu_queue_create(
        (cv_gpu_queue_options){.gpu = owner->gpu, .advice = ADVICE}, &self->queue);
    if (status == COVEY_OK)
        cv_gpu_borrow_stream(self->queue, stream);
    CV_THEN(status,
            cv_gpu_neighbor_sampler_create(&owner->graph, self->queue, options, &self->sampler));
    if (status == COVEY_OK)
        *result = self;
    else
        covey_py_gpu_sampler_destroy(self);
    return status;
}

void covey_py_gpu_sampler_destroy(covey_py_gpu_sampler *self)
{
    cv_gpu_queue_destroy(self->queue);
    cv_gpu_neighbor_sampler_destroy(self->sampler);
    free(self);
}

covey_status covey_py_gpu_sample(covey_py_gpu_sampler *self, uint64_t seed,
                                 const covey_seeds *seeds, const covey_seeds *roots, size_t slices,
                                 int64_t *counts)
{
    const covey_graph_info *info = &self->owner->graph.host->info;
    const size_t hops = (size_t)self->hops;
    const size_t width = 2 + hops;
    cv_gpu_sampler_prepare(self->sampler, seed, roots);
    CV_TRY(cv_gpu_neighbor_sample(self->sampler, seeds, slices, &self->samples));
    for (size_t s = 0; s < slices; s++) {
        const cv_gpu_sample *sample = &self->samples[s];
        for (int type = 0; type < info->node_type_count; type++, counts += width) {
            counts[0] = (int64_t)sample->nodes[type].handles.count;
            memcpy(counts + 1, sample->nodes[type].hop_counts, (hops + 1) * sizeof *counts);
        }
        for (int type = 0; type < info->edge_type_count; type++, counts += width) {
            counts[0] = (int64_t)sample->edges[type].neighbors.count;
            memcpy(counts + 1, sample->edges[type].hop_counts, hops * sizeof *counts);
        }
    }
    return COVEY_OK;
}

static void widen(cv_gpu_queue *queue, const cv_int32s *locals, int64_t *to)
{
    CV_GPU_LAUNCH_BESIDE(queue, widen_indices, locals->count, .locals = locals->data, .to = to);
}

covey_status covey_py_gpu_write_set(covey_py_gpu_sampler *self, size_t slice, int set, int64_t *ids,
                                    int64_t *places)
{
    int edge_type = cv_edge_type_of_set(self->owner, set);
    if (edge_type < 0) {
        const cv_gpu_nodes *nodes = &self->samples[slice].nodes[set];
        CV_GPU_LAUNCH(self->queue, widen_indices, nodes->handles.count,
                      .handles = nodes->handles.data, .to = ids);
        widen(self->queue, &nodes->subgraphs, places);
    } else {
        const cv_gpu_edges *edges = &self->samples[slice].edges[edge_type];
        cv_gpu_copy(self->queue, ids, edges->ids.data, edges->ids.count * sizeof *ids);
        widen(self->queue, &edges->neighbors, places);
        widen(self->queue, &edges->centers, places + edges->neighbors.count);
    }
    return cv_gpu_flush(self->queue);
}

covey_status covey_py_gpu_write_rows(covey_py_gpu_sampler *self, size_t slice,
                                     const covey_py_column *column, void *rows)
{
    int edge_type = cv_edge_type_of_set(self->owner, column->set);
    if (edge_type < 0) {
        const cv_uint64s *handles = &self->samples[slice].nodes[column->set].handles;
        cv_gpu_gather_nodes(self->queue, column->column, handles->data, handles->count, rows);
    } else {
        const cv_int64s *ids = &self->samples[slice].edges[edge_type].ids;
        cv_gpu_gather_edges(self->queue, &self->owner->graph, column->column, ids->data, ids->count,
                            rows);
    }
    return cv_gpu_flush(self->queue);
}

covey_status covey_py_gpu_sampler_wait(covey_py_gpu_sampler *self)
{
    return cv_gpu_wait(self->queue);
}
