/* Link prediction: the dot product of two nodes' outputs is the logit of an edge between them. */
#include "control/control.h"
#include "train/auc.h"
#include "train/gnn/task.h"

#include <inttypes.h>

#define ROUND_BYTES ((size_t)32 << 20)

static covey_status count_samples(covey_graph *graph, const char *name,
                                  const cv_gnn_options *options, int64_t *samples)
{
    int64_t counts[4];
    CV_TRY(cv_holdout_count(graph, options->held_out, counts));
    *samples = counts[COVEY_SPLIT_TRAIN];
    if (*samples == 0)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: no edge between two nodes is left to train on, with %" PRId64
                       " held out by --val-edges and --test-edges",
                       name, counts[COVEY_SPLIT_VAL] + counts[COVEY_SPLIT_TEST]);
    return COVEY_OK;
}

static void add_settings(const cv_gnn_options *options, cv_settings *settings)
{
    cv_settings_add(settings, "--negatives", "%" PRId64, options->negatives);
    cv_settings_add_number(settings, "--val-edges", options->held_out.val);
    cv_settings_add_number(settings, "--test-edges", options->held_out.test);
}

static covey_status find_seeds(cv_gnn_run *run, size_t count, int64_t *samples, int64_t *targets)
{
    _Static_assert(sizeof(cv_link) == sizeof *targets, "the edges are pulled into `targets`");
    CV_TRY(cv_holdout_pull(&run->holdout, samples, count, (cv_link *)targets));
    for (size_t i = 0; i < count; i++) {
        cv_link edge;
        memcpy(&edge, &targets[i], sizeof edge);
        samples[i] = edge.source;
        targets[i] = edge.target;
    }
    return COVEY_OK;
}

/* A seed edge's loss is the mean over it and its negatives. */
static double logistic_loss(const cv_pass *pass, const float *outputs, size_t width,
                            float *gradients)
{
    double weight = pass->pairs ? (double)pass->samples / (double)pass->pairs : 0;
    double loss = 0;
    for (size_t pair = 0; pair < pass->pairs; pair++) {
        size_t ends[] = {(size_t)pass->sources[pair] * width, (size_t)pass->targets[pair] * width};
        double sign = pair < pass->samples ? 1 : -1;
        double margin = sign * cv_link_logit(outputs + ends[0], outputs + ends[1], width);
        loss += weight * (fmax(-margin, 0) + log1p(exp(-fabs(margin))));
        float slope = (float)(-sign * weight * pass->loss_scale / (1 + exp(margin)));
        for (int end = 0; end < 2; end++)
            for (size_t i = 0; i < width; i++)
                gradients[ends[end] + i] += slope * outputs[ends[!end] + i];
    }
    return loss;
}

static int64_t held_out(const cv_gnn_run *run, covey_split split)
{
    return cv_holdout_size(&run->holdout, split);
}

/* Each held-out edge is followed by a random pair of two nodes, the same in every evaluation. */
typedef struct pairs {
    const cv_gnn_run *run;
    covey_split split;
    cv_column column;
    cv_router router;
    cv_arena arena;
    size_t round_edges;
    int64_t *ends;
    uint64_t *handles;
    const void **rows;
    float *scores;
    bool *is_edge;
} pairs;

static void list_ends(const pairs *self, size_t first, size_t count)
{
    const covey_graph *graph = self->run->graph;
    const cv_edge_run *own = &self->run->holdout.runs[self->split];
    uint64_t nodes = (uint64_t)covey_graph_node_type(graph, 0)->count;
    uint64_t key = cv_key((uint64_t)self->split, CV_STREAM_HOLDOUT);
    for (size_t i = 0; i < count; i++) {
        uint64_t number = (uint64_t)own->bounds.data[covey_group_rank(graph->group)] + first + i;
        uint64_t source = cv_below(cv_draw(key, 2 * number), nodes);
        uint64_t target = (source + 1 + cv_below(cv_draw(key, 2 * number + 1), nodes - 1)) % nodes;
        self->ends[4 * i] = own->edges.data[first + i].source;
        self->ends[4 * i + 1] = own->edges.data[first + i].target;
        self->ends[4 * i + 2] = (int64_t)source;
        self->ends[4 * i + 3] = (int64_t)target;
    }
}

static covey_status score_round(pairs *self, size_t first, size_t count)
{
    covey_graph *graph = self->run->graph;
    list_ends(self, first, count);
    covey_status status = cv_graph_handles(graph, 0, self->ends, 4 * count, self->handles);
    cv_want want = {self->handles, 4 * count, self->rows};
    CV_TRY(cv_pull_rows(&self->router, graph->group, status, &self->column, &want, 1));
    for (size_t pair = 0; pair < 2 * count; pair++) {
        self->scores[2 * first + pair] = (float)cv_link_logit(
            self->rows[2 * pair], self->rows[2 * pair + 1], cv_shape_outputs(self->run->shape));
        self->is_edge[2 * first + pair] = pair % 2 == 0;
    }
    cv_control_report_progress();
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
    size_t room = 4 * CV_MIN(count, self->round_edges);
    CV_TRY(CV_ARENA_NEW(&self->arena, self->ends, room));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->handles, room));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->rows, room));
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

static covey_status score(const cv_gnn_run *run, const cv_outputs *outputs, double scores[2])
{
    size_t row_bytes = outputs->stride * sizeof(float);
    pairs self = {.run = run, .round_edges = ROUND_BYTES / 4 / (row_bytes + 64) + 1};
    const char **bases;
    covey_status status = CV_ARENA_NEW(&self.arena, bases, (size_t)run->graph->info.parts);
    if (status == COVEY_OK)
        self.column = cv_graph_own_column(run->graph, 0, outputs->values, row_bytes, bases);
    for (self.split = COVEY_SPLIT_VAL; self.split <= COVEY_SPLIT_TEST; self.split++)
        CV_THEN(status, score_split(&self, &scores[self.split - COVEY_SPLIT_VAL]));
    cv_router_free(&self.router);
    cv_arena_free(&self.arena);
    return status;
}

const cv_task cv_link_task = {.name = "link",
                              .metrics = {"val_auc", "test_auc"},
                              .loss = {.on_host = logistic_loss, .on_gpu = cv_gpu_pair_loss},
                              .labels = CV_NO_LABELS,
                              .learns_edges = true,
                              .count_samples = count_samples,
                              .add_settings = add_settings,
                              .find_seeds = find_seeds,
                              .held_out = held_out,
                              .score = score};
