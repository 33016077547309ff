#include "train/gnn/ranker.h"

#include "control/control.h"
#include "train/gnn/fetcher.h"
#include "train/gnn/task.h"

/* The targets pass by in blocks of this many, in order of id. */
#define BLOCK_TARGETS 1024
#define SHORTEST_LENGTH 1e-12

static covey_status list_targets(cv_ranker *self, cv_source_links links, covey_split lowest,
                                 covey_split highest, cv_query *query, int which)
{
    cv_int64s *targets = &self->targets;
    size_t start = query->starts[which] = targets->count;
    CV_TRY(CV_RESERVE(*targets, start + links.count));
    for (size_t e = 0; e < links.count; e++) {
        covey_split split = links.splits ? (covey_split)links.splits[e] : COVEY_SPLIT_TRAIN;
        if (split >= lowest && split <= highest)
            targets->data[targets->count++] = cv_handle_id(links.targets[e]);
    }
    query->counts[which] = targets->count - start;
    qsort(targets->data + start, query->counts[which], sizeof *targets->data, cv_compare_uint64);
    return COVEY_OK;
}

static bool is_listed(const int64_t *list, size_t count, int64_t target)
{
    return bsearch(&target, list, count, sizeof target, cv_compare_uint64);
}

bool cv_query_seeks(const cv_ranker *self, const cv_query *query, int64_t target)
{
    return is_listed(self->targets.data + query->starts[CV_SOUGHT], query->counts[CV_SOUGHT],
                     target);
}

/* A link in no split is one that the model was shown, unless it repeats a held-out one. */
covey_status cv_ranker_ask(cv_ranker *self, size_t node, uint32_t id, cv_source_links links,
                           covey_split sought)
{
    cv_query query = {.node = node, .id = id};
    cv_query later;
    CV_TRY(list_targets(self, links, sought, sought, &query, CV_SOUGHT));
    CV_TRY(list_targets(self, links, sought, COVEY_SPLIT_TEST, &later, CV_SOUGHT));
    CV_TRY(list_targets(self, links, COVEY_SPLIT_NONE, sought - 1, &query, CV_LEFT_OUT));
    int64_t *targets = self->targets.data;
    size_t end = later.starts[CV_SOUGHT];
    size_t kept = query.starts[CV_LEFT_OUT];
    for (size_t i = kept; i < self->targets.count; i++)
        if (!is_listed(targets + end, later.counts[CV_SOUGHT], targets[i]))
            targets[kept++] = targets[i];
    query.counts[CV_LEFT_OUT] = kept - query.starts[CV_LEFT_OUT];
    memmove(targets + end, targets + query.starts[CV_LEFT_OUT],
            query.counts[CV_LEFT_OUT] * sizeof *targets);
    query.starts[CV_LEFT_OUT] = end;
    self->targets.count = end + query.counts[CV_LEFT_OUT];
    return CV_PUSH(self->queries, query);
}

void cv_ranker_free(cv_ranker *self)
{
    free(self->queries.data);
    free(self->targets.data);
}

/* One pass over all targets. `take` gets a query's scores for the block, with NAN for those that it
 * leaves out. */
typedef struct scan {
    const cv_ranker *ranker;
    void (*take)(const struct scan *self, size_t query, const float *scores);
    cv_ranked_target *best; /* by query */
    size_t best_count;
    int64_t *before;

    int64_t first; /* of the block */
    size_t count;
    float *block;
    float priors[BLOCK_TARGETS];
    float *scratch; /* by thread */
} scan;

/* The part of one of a query's lists that falls in the block. */
static const int64_t *in_block(const scan *self, const cv_query *query, int which,
                               const int64_t **end)
{
    const int64_t *list = self->ranker->targets.data + query->starts[which];
    size_t count = query->counts[which];
    *end = list + cv_count_until(list, count, self->first + (int64_t)self->count - 1);
    return list + cv_count_until(list, count, self->first - 1);
}

static covey_status score_tile(void *context, size_t tile, int thread)
{
    const scan *self = context;
    const cv_ranker *ranker = self->ranker;
    const cv_outputs *outputs = ranker->outputs;
    const cv_query *queries = ranker->queries.data + tile * CV_INFER_ROWS;
    size_t count = CV_MIN(ranker->queries.count - tile * CV_INFER_ROWS, CV_INFER_ROWS);
    size_t width = outputs->width;
    float *sources = self->scratch + (size_t)thread * CV_INFER_ROWS * (width + BLOCK_TARGETS);
    float *scores = sources + CV_INFER_ROWS * width;
    for (size_t i = 0; i < count; i++)
        memcpy(sources + i * width,
               outputs->values[CV_SOURCE] + queries[i].node * outputs->strides[CV_SOURCE],
               width * sizeof *sources);
    cv_matrix targets = {.values = self->block, .stride = width, .transposed = true};
    CV_TRY(cv_matmul(CV_INFER_ROWS, width, self->count,
                     (cv_matrix){.values = sources, .stride = width}, targets, false, scores,
                     BLOCK_TARGETS));
    for (size_t i = 0; i < count; i++, scores += BLOCK_TARGETS) {
        const int64_t *end;
        uint64_t own = (uint64_t)(queries[i].id - self->first);
        const float *priors = ranker->priors ? ranker->priors->ends[CV_SOURCE].values : NULL;
        for (size_t j = 0; priors && j < self->count; j++)
            scores[j] += priors[queries[i].node] * self->priors[j];
        for (const int64_t *at = in_block(self, &queries[i], CV_LEFT_OUT, &end); at < end; at++)
            scores[*at - self->first] = NAN;
        if (ranker->types[CV_SOURCE] == ranker->types[CV_TARGET] && own < self->count)
            scores[own] = NAN;
        self->take(self, tile * CV_INFER_ROWS + i, scores);
    }
    cv_control_report_progress();
    return COVEY_OK;
}

static covey_status run_scan(scan self)
{
    const cv_ranker *ranker = self.ranker;
    const cv_outputs *outputs = ranker->outputs;
    covey_group *group = ranker->graph->group;
    int64_t targets = ranker->graph->nodes[ranker->types[CV_TARGET]].info.count;
    size_t width = outputs->width;
    size_t tiles = (ranker->queries.count + CV_INFER_ROWS - 1) / CV_INFER_ROWS;
    cv_fetcher fetcher = {ranker->graph, ranker->types[CV_TARGET], outputs->values[CV_TARGET],
                          outputs->strides[CV_TARGET] * sizeof(float)};
    cv_fetcher priors = {ranker->graph, ranker->types[CV_TARGET],
                         ranker->priors ? ranker->priors->ends[CV_TARGET].values : NULL,
                         sizeof(float)};
    covey_status status = CV_NEW(self.block, BLOCK_TARGETS * width);
    CV_THEN(status, CV_NEW(self.scratch, (size_t)cv_group_threads(group) * CV_INFER_ROWS *
                                             (width + BLOCK_TARGETS)));
    for (; status == COVEY_OK && self.first < targets; self.first += BLOCK_TARGETS) {
        self.count = (size_t)CV_MIN(targets - self.first, BLOCK_TARGETS);
        status = cv_fetch_run(&fetcher, self.first, tiles ? self.count : 0);
        for (size_t i = 0; status == COVEY_OK && i < fetcher.ids.count; i++)
            memcpy(self.block + i * width, fetcher.rows.data[i], width * sizeof(float));
        if (ranker->priors)
            CV_THEN(status, cv_fetch_run(&priors, self.first, fetcher.ids.count));
        for (size_t i = 0; status == COVEY_OK && i < priors.ids.count; i++)
            self.priors[i] = *(const float *)priors.rows.data[i];
        CV_THEN(status, cv_pool_run(cv_group_pool(group), tiles, score_tile, &self));
    }
    cv_fetcher_free(&fetcher);
    cv_fetcher_free(&priors);
    free(self.block);
    free(self.scratch);
    return status;
}

static void clear_best(cv_ranked_target *best, size_t count)
{
    for (size_t i = 0; i < count; i++)
        best[i] = (cv_ranked_target){.score = -INFINITY, .id = -1};
}

/* Few scores get past the last of the best, so the list is simply kept in order. */
static void keep_best(const scan *self, size_t query, const float *scores)
{
    cv_ranked_target *best = self->best + query * self->best_count;
    for (size_t i = 0; i < self->count; i++) {
        size_t place = self->best_count - 1;
        if (!(scores[i] > best[place].score))
            continue;
        for (; place > 0 && scores[i] > best[place - 1].score; place--)
            best[place] = best[place - 1];
        best[place] = (cv_ranked_target){scores[i], (int32_t)(self->first + (int64_t)i)};
    }
}

covey_status cv_rank_best(const cv_ranker *ranker, size_t count, cv_ranked_target *best)
{
    clear_best(best, ranker->queries.count * count);
    return run_scan((scan){.ranker = ranker, .take = keep_best, .best = best, .best_count = count});
}

static void keep_best_sought(const scan *self, size_t query, const float *scores)
{
    const int64_t *end;
    const int64_t *at = in_block(self, &self->ranker->queries.data[query], CV_SOUGHT, &end);
    for (; at < end; at++)
        if (scores[*at - self->first] > self->best[query].score)
            self->best[query] = (cv_ranked_target){scores[*at - self->first], (int32_t)*at};
}

static void count_before(const scan *self, size_t query, const float *scores)
{
    cv_ranked_target mark = self->best[query];
    int64_t count = 0;
    for (size_t i = 0; i < self->count; i++)
        count += scores[i] > mark.score ||
                 (scores[i] == mark.score && self->first + (int64_t)i < mark.id);
    self->before[query] += count;
}

/* The sought targets' scores come from a pass of their own, so that they are rounded as the others'
 * are. */
covey_status cv_rank_first_sought(const cv_ranker *ranker, int64_t *before)
{
    scan self = {.ranker = ranker, .take = keep_best_sought, .before = before};
    CV_TRY(CV_NEW(self.best, ranker->queries.count));
    clear_best(self.best, ranker->queries.count);
    memset(before, 0, ranker->queries.count * sizeof *before);
    covey_status status = run_scan(self);
    self.take = count_before;
    CV_THEN(status, run_scan(self));
    free(self.best);
    return status;
}

float cv_normalise(const float *row, size_t width, float *to)
{
    double length = sqrt(cv_link_logit(row, row, width));
    float factor = length > SHORTEST_LENGTH ? (float)(1 / length) : 0;
    for (size_t i = 0; i < width; i++)
        to[i] = row[i] * factor;
    return factor;
}

covey_status cv_outputs_settle(covey_graph *graph, const int *types, const cv_outputs *outputs,
                               bool normalises)
{
    size_t width = outputs->unfinished ? outputs->strides[0] : outputs->width;
    bool are_finite = true;
    for (int end = types[CV_SOURCE] == types[CV_TARGET]; end <= CV_TARGET; end++) {
        float *row = outputs->values[end];
        for (size_t left = cv_graph_own_count(graph, types[end]); left > 0; left--) {
            are_finite &= cv_all_finite(COVEY_FLOAT32, row, width);
            if (normalises)
                cv_normalise(row, width, row);
            row += outputs->strides[end];
        }
    }
    return cv_group_share_failure(
        graph->group,
        are_finite
            ? COVEY_OK
            : cv_fail(COVEY_ERR_NUMERIC,
                      "the model's output is not finite for some nodes; " CV_DIVERGED_ADVICE));
}
