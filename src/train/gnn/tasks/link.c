/* Link prediction: the dot product of two nodes' outputs is the logit of an edge between them. */
#include "train/gnn/tasks/link.h"

#include "train/auc.h"
#include "train/gnn/fetcher.h"

#define ROUND_BYTES ((size_t)32 << 20)

covey_status cv_find_seed_edges(cv_gnn_run *run, cv_batch *batch, int64_t *targets)
{
    _Static_assert(sizeof(cv_link) == sizeof *targets, "the edges are pulled into `targets`");
    size_t count = batch->starts[batch->slice_count];
    CV_TRY(cv_holdout_pull(&run->holdout, batch->samples, count, (cv_link *)targets));
    for (size_t i = 0; i < count; i++) {
        cv_link edge;
        memcpy(&edge, &targets[i], sizeof edge);
        batch->samples[i] = edge.source;
        targets[i] = edge.target;
    }
    return COVEY_OK;
}

/* A seed edge's loss is the mean over it and its negatives. */
static covey_status logistic_loss(const cv_nn_loss *self, const cv_pass *pass,
                                  const cv_loss_rows *rows, double *loss)
{
    (void)self;
    double weight = pass->pairs ? (double)pass->samples / (double)pass->pairs : 0;
    *loss = 0;
    for (size_t pair = 0; pair < pass->pairs; pair++) {
        size_t at[] = {(size_t)pass->sources[pair] * rows->stride,
                       (size_t)pass->targets[pair] * rows->stride};
        const float *ends[] = {rows->outputs[0] + at[0], rows->outputs[1] + at[1]};
        double sign = pair < pass->samples ? 1 : -1;
        double margin = sign * cv_link_logit(ends[0], ends[1], rows->width);
        *loss += weight * cv_logistic_loss(margin);
        float slope = (float)(-sign * weight * pass->loss_scale / (1 + exp(margin)));
        for (int end = 0; end < 2; end++)
            for (size_t i = 0; i < rows->width; i++)
                rows->gradients[end][at[end] + i] += slope * ends[!end][i];
    }
    return COVEY_OK;
}

/* Each held-out edge is followed by a random pair of two nodes, the same in every evaluation. */
typedef struct pairs {
    const cv_gnn_run *run;
    covey_split split;
    cv_fetcher ends[2];
    cv_arena arena;
    size_t round_edges;
    float *scores;
    bool *is_edge;
} pairs;

static covey_status list_ends(pairs *self, size_t first, size_t count)
{
    const covey_graph *graph = self->run->graph;
    const cv_edge_run *own = &self->run->holdout.runs[self->split];
    const int *types = self->run->shape->output_types;
    uint64_t sources = (uint64_t)graph->nodes[types[CV_SOURCE]].info.count;
    uint64_t targets = (uint64_t)graph->nodes[types[CV_TARGET]].info.count;
    uint64_t key = cv_key((uint64_t)self->split, CV_STREAM_HOLDOUT);
    CV_TRY(CV_RESIZE(self->ends[CV_SOURCE].ids, 2 * count));
    CV_TRY(CV_RESIZE(self->ends[CV_TARGET].ids, 2 * count));
    for (size_t i = 0; i < count; i++) {
        uint64_t number = (uint64_t)own->bounds.data[covey_group_rank(graph->group)] + first + i;
        uint64_t source = cv_below(cv_draw(key, 2 * number), sources);
        uint64_t draw = cv_draw(key, 2 * number + 1);
        uint64_t target = types[CV_SOURCE] == types[CV_TARGET]
                              ? (source + 1 + cv_below(draw, targets - 1)) % targets
                              : cv_below(draw, targets);
        self->ends[CV_SOURCE].ids.data[2 * i] = own->edges.data[first + i].source;
        self->ends[CV_TARGET].ids.data[2 * i] = own->edges.data[first + i].target;
        self->ends[CV_SOURCE].ids.data[2 * i + 1] = (int64_t)source;
        self->ends[CV_TARGET].ids.data[2 * i + 1] = (int64_t)target;
    }
    return COVEY_OK;
}

static covey_status score_round(pairs *self, size_t first, size_t count)
{
    CV_TRY(cv_fetch(&self->ends[CV_SOURCE], list_ends(self, first, count)));
    CV_TRY(cv_fetch(&self->ends[CV_TARGET], COVEY_OK));
    for (size_t pair = 0; pair < 2 * count; pair++) {
        self->scores[2 * first + pair] =
            (float)cv_link_logit(self->ends[CV_SOURCE].rows.data[pair],
                                 self->ends[CV_TARGET].rows.data[pair], self->run->shape->outputs);
        self->is_edge[2 * first + pair] = pair % 2 == 0;
    }
    return COVEY_OK;
}

static covey_status score_split(pairs *self, double *auc)
{
    covey_group *group = self->run->graph->group;
    const cv_edge_run *own = &self->run->holdout.runs[self->split];
    size_t count = own->edges.count;
    size_t most = 0;
    for (int w = 0; w < covey_group_workers(group); w++)
        most = CV_MAX(most, (size_t)(own->bounds.data[w + 1] - own->bounds.data[w]));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->scores, 2 * count));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->is_edge, 2 * count));
    for (size_t first = 0; first < most; first += self->round_edges)
        CV_TRY(
            score_round(self, first, first < count ? CV_MIN(count - first, self->round_edges) : 0));
    covey_status status = cv_auc(group, self->scores, self->is_edge, 2 * count, auc);
    if (status == COVEY_ERR_NUMERIC)
        return cv_fail(status,
                       "the model's output is not finite for a held-out edge; " CV_DIVERGED_ADVICE);
    return status;
}

static covey_status score(const cv_gnn_run *run, const cv_outputs *outputs, cv_metric metric,
                          double scores[2])
{
    (void)metric;
    pairs self = {.run = run,
                  .round_edges = ROUND_BYTES / 4 / (outputs->strides[0] * sizeof(float) + 64) + 1};
    covey_status status = COVEY_OK;
    for (int end = CV_SOURCE; end <= CV_TARGET; end++)
        self.ends[end] = (cv_fetcher){run->graph, run->shape->output_types[end],
                                      outputs->values[end], outputs->strides[end] * sizeof(float)};
    for (self.split = COVEY_SPLIT_VAL; self.split <= COVEY_SPLIT_TEST; self.split++)
        CV_THEN(status, score_split(&self, &scores[self.split - COVEY_SPLIT_VAL]));
    cv_fetcher_free(&self.ends[CV_SOURCE]);
    cv_fetcher_free(&self.ends[CV_TARGET]);
    cv_arena_free(&self.arena);
    return status;
}

const cv_task cv_link_task = {.name = "link",
                              .usual_metric = CV_AUC,
                              .loss = {.on_host = logistic_loss, .on_gpu = cv_gpu_pair_loss},
                              .labels = CV_NO_LABELS,
                              .learns_edges = true,
                              .find_seeds = cv_find_seed_edges,
                              .score = score};
