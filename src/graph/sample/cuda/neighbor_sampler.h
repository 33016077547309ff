/* Neighbour sampling on a GPU. Every mode gives the samples of covey_neighbor_sample. */
#ifndef CV_GRAPH_SAMPLE_CUDA_NEIGHBOR_SAMPLER_H
#define CV_GRAPH_SAMPLE_CUDA_NEIGHBOR_SAMPLER_H

#include "graph/sample/cuda/sample.h"
#include "graph/store/cuda/graph.h"

typedef struct cv_gpu_neighbor_sampler cv_gpu_neighbor_sampler;

/* Local. Copies the graph's lists if it is the first to use them. It fetches no features or labels,
 * whatever the options say; see cv_gpu_gather_nodes. The graph and the queue must outlive it, and
 * its GPU memory is the queue's. */
covey_status cv_gpu_neighbor_sampler_create(cv_gpu_graph *graph, cv_gpu_queue *queue,
                                            const covey_sampling_options *options,
                                            cv_gpu_neighbor_sampler **sampler);
void cv_gpu_neighbor_sampler_destroy(cv_gpu_neighbor_sampler *sampler);

/* Local if the graph is whole. If the workers have only their own parts, it is collective, and a
 * worker that fails alone must exit.
 *
 * Samples around `count` slices, whose seeds are in main memory, and points `*samples` at as
 * many samples. They last until the next call. Their counts are known at once, and their arrays are
 * ready for the queue's later work. */
covey_status cv_gpu_neighbor_sample(cv_gpu_neighbor_sampler *sampler, const covey_seeds *seeds,
                                    size_t count, const cv_gpu_sample **samples);

#endif
