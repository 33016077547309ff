/* What the parts of a prediction on a graph share. Every worker computes its own nodes, and worker
 * 0 fetches their rows in order of id and prints them. */
#ifndef CV_CLI_PREDICT_GRAPH_JOB_H
#define CV_CLI_PREDICT_GRAPH_JOB_H

#include "predict/prediction.h"

typedef struct graph_job {
    prediction *request;
    cv_gnn_model model;
    covey_graph *graph;
    bool prints;
    cv_outputs outputs;
    cv_priors priors; /* of a ranking model */
    cv_uint32s pairs; /* their ends, two by two */
} graph_job;

/* All are collective. The first needs no outputs. */
covey_status print_embeddings(graph_job *job);
covey_status print_vectors(graph_job *job);
covey_status print_labels(graph_job *job);
covey_status print_pairs(graph_job *job);
covey_status print_top(graph_job *job);

/* The names have been read once already, so that this cannot fail. */
static inline void print_node(const graph_job *job, int type, int64_t id)
{
    const char *name = NULL;
    covey_graph_node_name(job->graph, type, id, &name);
    if (name)
        answers_text(&job->request->out, name);
    else
        answers_number(&job->request->out, 10, (double)id);
}

static inline cv_fetcher outputs_fetcher(const graph_job *job, int end)
{
    return (cv_fetcher){job->graph, job->model.shape.output_types[end], job->outputs.values[end],
                        job->outputs.strides[end] * sizeof(float)};
}

/* How many rows worker 0 fetches at a time. */
static inline int64_t round_rows(const cv_fetcher *fetcher)
{
    return (int64_t)(((size_t)4 << 20) / (fetcher->row_bytes + 64) / CV_INFER_ROWS + 1) *
           CV_INFER_ROWS;
}

/* Collective: the round of rows from `first` on, which only worker 0 gets. */
static inline covey_status fetch_round(const graph_job *job, cv_fetcher *fetcher, int64_t first)
{
    int64_t left = job->graph->nodes[fetcher->type].info.count - first;
    return cv_fetch_run(fetcher, first,
                        job->prints ? (size_t)CV_MIN(left, round_rows(fetcher)) : 0);
}

#endif
