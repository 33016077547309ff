/* Ranking: each source is to put its own targets before all others.
 *
 * The loss is a softmax over cosines, which estimates the one over all targets from those of the
 * slice's edges and negatives. Popular targets are among those more often, and the logits are
 * lowered to make up for that. */
#include "train/exact_sum.h"
#include "train/gnn/ranker.h"
#include "train/gnn/tasks/link.h"

#define TEMPERATURE 0.1f
/* Below 1, popular targets are still pushed back a little. */
#define CORRECTION 0.8
#define TILE_SOURCES 128

/* Each target's correction, from how often it is drawn for one seed edge. */
static covey_status make_labels(const cv_gnn_run *run, covey_graph *graph, cv_own_rows *labels)
{
    const cv_edges *edges = &graph->edges[run->type];
    cv_array *offsets = &edges->lists[0]->arrays[CV_OFFSETS];
    double ends = (double)run->samples * (edges->symmetric ? 2 : 1);
    double at_random =
        (double)run->options->negatives / (double)graph->nodes[edges->info.target].info.count;
    CV_TRY(cv_graph_use(graph, offsets));
    CV_TRY(cv_own_rows_make(graph, edges->info.target, sizeof(float), labels));
    float *next = labels->values;
    for (int part = 0; part < offsets->pieces; part++) {
        const int64_t *starts = (const int64_t *)offsets->bases[part];
        for (size_t row = 0; starts && row + 1 < offsets->sizes[part]; row++)
            *next++ = (float)(CORRECTION *
                              log((double)(starts[row + 1] - starts[row]) / ends + at_random));
    }
    return COVEY_OK;
}

/* An undirected edge is one sample, and either end may be its source. */
static covey_status find_seeds(cv_gnn_run *run, cv_batch *batch, int64_t *targets)
{
    uint64_t key = cv_draw(cv_key(run->loop->seed, CV_STREAM_DIRECTIONS), (uint64_t)batch->step);
    size_t count = run->graph->edges[run->type].symmetric ? batch->starts[batch->slice_count] : 0;
    CV_TRY(cv_find_seed_edges(run, batch, targets));
    for (size_t i = 0; i < count; i++) {
        int64_t source = batch->samples[i];
        bool turns = cv_draw(key, (uint64_t)source << 32 | (uint64_t)targets[i]) & 1;
        batch->samples[i] = turns ? targets[i] : source;
        targets[i] = turns ? source : targets[i];
    }
    return COVEY_OK;
}

/* The seed edges' sources, or all pairs' targets, as rows of length 1. */
typedef struct side {
    const int32_t *nodes;
    size_t count;
    float *units;
    float *slopes;
    float *factors;
} side;

static float *open_side(const cv_loss_rows *rows, int end, float *room, side *self)
{
    size_t width = rows->width;
    self->units = room;
    self->slopes = self->units + self->count * width;
    self->factors = self->slopes + self->count * width;
    for (size_t i = 0; i < self->count; i++)
        self->factors[i] = cv_normalise(rows->outputs[end] + (size_t)self->nodes[i] * rows->stride,
                                        width, self->units + i * width);
    return self->factors + self->count;
}

static void close_side(const cv_loss_rows *rows, int end, const side *self)
{
    size_t width = rows->width;
    for (size_t i = 0; i < self->count; i++) {
        const float *unit = self->units + i * width;
        const float *slopes = self->slopes + i * width;
        float *to = rows->gradients[end] + (size_t)self->nodes[i] * rows->stride;
        float along = (float)cv_link_logit(unit, slopes, width);
        for (size_t k = 0; k < width; k++)
            to[k] += self->factors[i] * (slopes[k] - along * unit[k]);
    }
}

/* Replaces a seed edge's cosines by their gradient, and returns its loss. */
static double judge_source(const cv_pass *pass, bool has_one_type, size_t edge, float *row)
{
    const float *corrections = pass->labels;
    for (size_t j = 0; j < pass->pairs; j++) {
        bool is_itself = has_one_type && j != edge && pass->targets[j] == pass->sources[edge];
        row[j] = is_itself ? -INFINITY : row[j] / TEMPERATURE - corrections[pass->targets[j]];
    }
    double right = row[edge];
    double loss = cv_softmax(row, pass->pairs) - right;
    row[edge] -= 1;
    for (size_t j = 0; j < pass->pairs; j++)
        row[j] *= (float)pass->loss_scale / TEMPERATURE;
    return loss;
}

static covey_status sampled_softmax(const cv_nn_loss *self, const cv_pass *pass,
                                    const cv_loss_rows *rows, double *loss)
{
    (void)self;
    size_t width = rows->width;
    size_t pairs = pass->pairs;
    side sources = {pass->sources, pass->samples};
    side targets = {pass->targets, pairs};
    *loss = 0;
    CV_TRY(CV_RESERVE(*rows->scratch,
                      (sources.count + pairs) * (2 * width + 1) + TILE_SOURCES * pairs));
    float *room = open_side(rows, CV_SOURCE, rows->scratch->data, &sources);
    float *scores = open_side(rows, CV_TARGET, room, &targets);
    for (size_t first = 0; first < sources.count; first += TILE_SOURCES) {
        size_t count = CV_MIN(sources.count - first, TILE_SOURCES);
        cv_matrix some = {.values = sources.units + first * width, .stride = width};
        cv_matrix all = {.values = targets.units, .stride = width, .transposed = true};
        cv_matrix slopes = {.values = scores, .stride = pairs};
        CV_TRY(cv_matmul(count, width, pairs, some, all, false, scores, pairs));
        for (size_t i = 0; i < count; i++)
            *loss += judge_source(pass, rows->outputs[0] == rows->outputs[1], first + i,
                                  scores + i * pairs);
        all.transposed = false;
        CV_TRY(cv_matmul(count, pairs, width, slopes, all, false, sources.slopes + first * width,
                         width));
        slopes.transposed = true;
        CV_TRY(cv_matmul(pairs, count, width, slopes, some, first > 0, targets.slopes, width));
    }
    close_side(rows, CV_SOURCE, &sources);
    close_side(rows, CV_TARGET, &targets);
    return COVEY_OK;
}

static covey_status ask_for_split(const cv_gnn_run *run, covey_split split, cv_ranker *ranker)
{
    const cv_array *ids = &run->graph->nodes[ranker->types[CV_SOURCE]].arrays[CV_NODE_IDS];
    size_t node = 0;
    for (int part = 0; part < ids->pieces; part++) {
        for (size_t row = 0; ids->bases[part] && row < ids->sizes[part]; row++, node++) {
            cv_source_links links = cv_holdout_links(&run->holdout, part, row);
            if (links.count && memchr(links.splits, (int)split, links.count))
                CV_TRY(cv_ranker_ask(ranker, node, ((const uint32_t *)ids->bases[part])[row], links,
                                     split));
        }
    }
    return COVEY_OK;
}

static covey_status add_recalls(const cv_ranker *ranker, size_t ranks, cv_exact_sum *sum)
{
    cv_ranked_target *best;
    CV_TRY(CV_NEW(best, ranker->queries.count * ranks));
    covey_status status = cv_rank_best(ranker, ranks, best);
    for (size_t q = 0; status == COVEY_OK && q < ranker->queries.count; q++) {
        const cv_query *query = &ranker->queries.data[q];
        double hits = 0;
        for (size_t i = 0; i < ranks; i++)
            hits += cv_query_seeks(ranker, query, best[q * ranks + i].id);
        cv_exact_add(sum, hits / (double)query->counts[CV_SOUGHT]);
    }
    free(best);
    return status;
}

static covey_status add_reciprocal_ranks(const cv_ranker *ranker, cv_exact_sum *sum)
{
    int64_t *before;
    CV_TRY(CV_NEW(before, ranker->queries.count));
    covey_status status = cv_rank_first_sought(ranker, before);
    for (size_t q = 0; status == COVEY_OK && q < ranker->queries.count; q++)
        cv_exact_add(sum, 1 / (double)(before[q] + 1));
    free(before);
    return status;
}

static covey_status score_split(const cv_gnn_run *run, cv_ranker *ranker, covey_split split,
                                cv_metric metric, double *score)
{
    cv_exact_sum sums[2] = {0}; /* of the sources' scores, and of the sources */
    CV_TRY(cv_group_share_failure(run->group, ask_for_split(run, split, ranker)));
    CV_TRY(metric.kind == CV_MRR ? add_reciprocal_ranks(ranker, &sums[0])
                                 : add_recalls(ranker, (size_t)metric.ranks, &sums[0]));
    cv_exact_add(&sums[1], (double)ranker->queries.count);
    CV_TRY(covey_group_allreduce(run->group, COVEY_SUM, COVEY_INT64, CV_COUNT(sums) * CV_SUM_DIGITS,
                                 sums));
    *score =
        cv_exact_value(&sums[1]) > 0 ? cv_exact_value(&sums[0]) / cv_exact_value(&sums[1]) : NAN;
    return COVEY_OK;
}

static covey_status score(const cv_gnn_run *run, const cv_outputs *outputs, cv_metric metric,
                          double scores[2])
{
    cv_priors priors = {0};
    covey_status status = cv_priors_find(run->graph, run->type, &run->holdout, &priors);
    CV_THEN(status, cv_outputs_settle(run->graph, run->shape->output_types, outputs, true));
    for (covey_split split = COVEY_SPLIT_VAL; split <= COVEY_SPLIT_TEST; split++) {
        cv_ranker ranker = {run->graph, run->shape->output_types, outputs, &priors};
        CV_THEN(status, score_split(run, &ranker, split, metric, &scores[split - COVEY_SPLIT_VAL]));
        cv_ranker_free(&ranker);
    }
    cv_priors_free(&priors);
    return status;
}

const cv_task cv_ranking_task = {.name = "ranking",
                                 .loss = {.on_host = sampled_softmax, .label_bytes = sizeof(float)},
                                 .labels = CV_NO_LABELS,
                                 .learns_edges = true,
                                 .ranks = true,
                                 .make_labels = make_labels,
                                 .find_seeds = find_seeds,
                                 .score = score};
