#include "nn/infer/job.h"

/* Attention takes so many edges at a time, so that their cache misses overlap. */
#define BATCH_EDGES 32

static const cv_infer_nodes *targets_of(const cv_infer_job *job)
{
    return &job->nodes[job->shape->ends[job->type][CV_TARGET]];
}

static float *values_of(const cv_infer_job *job, size_t node)
{
    return targets_of(job)->values + node * targets_of(job)->stride + job->edges[job->type].column;
}

static void add_mean(void *context, const cv_swept *list)
{
    const cv_infer_job *job = context;
    const cv_infer_edges *edges = &job->edges[job->type];
    const cv_factors *factors = cv_infer_factors(targets_of(job), list->node);
    float factor = factors ? factors[edges->term->factors].mean : 1;
    float *row = values_of(job, list->node);
    if (list->count)
        job->kernels->sum_rows((const float *const *)list->rows, list->count, edges->width,
                               factor / (float)list->degree, row, row);
}

/* A head's softmax so far: the highest logit, and relative to it the sum of the weights and that of
 * the weighted messages. */
typedef struct softmax {
    float top;
    float total;
    float sum[];
} softmax;

static softmax *softmax_of(const cv_infer_edges *edges, float *room, size_t head)
{
    return (softmax *)(room + head * (edges->head_width + 2));
}

static void attend_to(const cv_infer_job *job, size_t node, const float *const *messages,
                      size_t count, float *room)
{
    const cv_infer_edges *edges = &job->edges[job->type];
    size_t heads = job->shape->heads;
    size_t width = edges->head_width;
    const float *rows[1 + BATCH_EDGES + CV_GATHER_AHEAD] = {0};
    float shares[1 + BATCH_EDGES];
    for (size_t e = 0; e < count; e++)
        __builtin_prefetch(messages[e] + edges->width);
    for (size_t head = 0; head < heads; head++) {
        softmax *so_far = softmax_of(edges, room, head);
        float own = edges->target_scores.data[node * heads + head];
        rows[0] = so_far->sum;
        shares[0] = so_far->top;
        for (size_t e = 0; e < count; e++) {
            rows[e + 1] = job->is_unfinished ? messages[e] : messages[e] + head * width;
            shares[e + 1] = cv_leak(messages[e][edges->width + head] + own);
            so_far->top = CV_MAX(so_far->top, shares[e + 1]);
        }
        for (size_t i = 0; i <= count; i++)
            shares[i] = cv_weight_of(shares[i] - so_far->top);
        so_far->total *= shares[0];
        for (size_t e = 0; e < count; e++)
            so_far->total += shares[e + 1];
        job->kernels->gather_floats(rows, shares, count + 1, width, 1, so_far->sum);
    }
}

static void add_attended(void *context, const cv_swept *list)
{
    const cv_infer_job *job = context;
    const cv_infer_edges *edges = &job->edges[job->type];
    size_t heads = job->shape->heads;
    size_t width = edges->head_width;
    bool adds_loop = edges->term->adds_loop;
    float *room = job->scratch[list->count < list->degree ? job->threads : list->thread].data;
    const float *batch[BATCH_EDGES];
    size_t count = 0;
    if (list->first == 0) {
        memset(room, 0, heads * (width + 2) * sizeof *room);
        for (size_t head = 0; head < heads; head++)
            softmax_of(edges, room, head)->top = -INFINITY;
        if (adds_loop)
            batch[count++] = edges->messages.data + list->node * edges->stride;
    }
    for (size_t e = 0; e < list->count; e++) {
        if (!adds_loop || cv_handle_id(list->neighbors[e]) != list->id)
            batch[count++] = list->rows[e];
        if (count == BATCH_EDGES)
            attend_to(job, list->node, batch, count, room);
        count %= BATCH_EDGES;
    }
    if (count)
        attend_to(job, list->node, batch, count, room);
    if (list->first + list->count < list->degree || !(list->degree || adds_loop))
        return;
    bool averages = edges->block->averages_heads;
    for (size_t head = 0; head < heads; head++) {
        const softmax *all = softmax_of(edges, room, head);
        float *to =
            values_of(job, list->node) + (averages && !job->is_unfinished ? 0 : head * width);
        job->kernels->sum_rows((const float *[]){all->sum}, 1, width,
                               1 / (all->total * (float)(averages ? heads : 1)), to, to);
    }
}

covey_status cv_infer_receive(cv_infer_job *job, const bool *wanted)
{
    const cv_infer_edges *edges = &job->edges[job->type];
    for (int slot = 0; edges->term->attends && slot <= job->threads; slot++)
        CV_TRY(CV_RESERVE(job->scratch[slot], job->shape->heads * (edges->head_width + 2)));
    return cv_graph_sweep_pieces(job->graph, job->type, edges->messages.data,
                                 edges->stride * sizeof(float), wanted,
                                 edges->term->attends ? add_attended : add_mean, job);
}
