/* The answers that have a row for each pair of nodes. */
#include "predict/graph_job.h"

#include <math.h>

/* The fetchers are for the two ends' outputs, and then for their priors. */
#define FETCHERS 4

static covey_status print_pair_round(const graph_job *job, cv_fetcher *ends, size_t first,
                                     size_t count)
{
    answers *out = &job->request->out;
    bool ranks = job->model.weights.task->ranks;
    for (size_t end = 0; end < (ranks ? FETCHERS : 2); end++) {
        covey_status status = CV_RESIZE(ends[end].ids, count);
        for (size_t i = 0; status == COVEY_OK && i < count; i++)
            ends[end].ids.data[i] = job->pairs.data[2 * (first + i) + end % 2];
        CV_TRY(cv_fetch(&ends[end], status));
    }
    for (size_t i = 0; i < count; i++) {
        double score = cv_link_logit(ends[CV_SOURCE].rows.data[i], ends[CV_TARGET].rows.data[i],
                                     job->outputs.width);
        for (int end = CV_SOURCE; end <= CV_TARGET; end++)
            print_node(job, ends[end].type, ends[end].ids.data[i]);
        answers_number(out, 9,
                       ranks ? score + *(const float *)ends[2].rows.data[i] *
                                           *(const float *)ends[3].rows.data[i]
                             : 1 / (1 + exp(-score)));
        answers_end_row(out);
    }
    return COVEY_OK;
}

covey_status print_pairs(graph_job *job)
{
    answers *out = &job->request->out;
    cv_fetcher ends[FETCHERS];
    for (int end = CV_SOURCE; end <= CV_TARGET; end++) {
        ends[end] = outputs_fetcher(job, end);
        ends[2 + end] =
            (cv_fetcher){job->graph, ends[end].type, job->priors.ends[end].values, sizeof(float)};
    }
    int64_t count = (int64_t)job->pairs.count / 2;
    int64_t step = round_rows(ends);
    covey_status status =
        covey_group_allreduce(job->graph->group, COVEY_MAX, COVEY_INT64, 1, &count);
    if (status == COVEY_OK && job->prints) {
        answers_column(out, CV_DUCKDB_INTEGER, "source");
        answers_column(out, CV_DUCKDB_INTEGER, "target");
        answers_column(out, CV_DUCKDB_REAL,
                       job->model.weights.task->ranks ? "score" : "probability");
        answers_end_row(out);
    }
    for (int64_t first = 0; status == COVEY_OK && first < count; first += step)
        status = print_pair_round(job, ends, (size_t)first,
                                  job->prints ? (size_t)CV_MIN(count - first, step) : 0);
    for (size_t i = 0; i < CV_COUNT(ends); i++)
        cv_fetcher_free(&ends[i]);
    return status;
}

static covey_status ask_for_all(const graph_job *job, cv_ranker *ranker)
{
    covey_graph *graph = job->graph;
    cv_array *lists = graph->edges[job->model.weights.type].lists[1]->arrays;
    const cv_array *ids = &graph->nodes[ranker->types[CV_SOURCE]].arrays[CV_NODE_IDS];
    CV_TRY(cv_graph_use(graph, &lists[CV_OFFSETS]));
    CV_TRY(cv_graph_use(graph, &lists[CV_NEIGHBORS]));
    for (int part = 0; part < ids->pieces; part++) {
        const uint64_t *offsets = (const uint64_t *)lists[CV_OFFSETS].bases[part];
        for (size_t row = 0; ids->bases[part] && row < ids->sizes[part]; row++) {
            cv_source_links links = {.count = offsets[row + 1] - offsets[row],
                                     .targets = (const uint64_t *)lists[CV_NEIGHBORS].bases[part] +
                                                offsets[row]};
            CV_TRY(cv_ranker_ask(ranker, ranker->queries.count,
                                 ((const uint32_t *)ids->bases[part])[row], links,
                                 COVEY_SPLIT_TEST));
        }
    }
    return COVEY_OK;
}

static void print_best(const graph_job *job, const cv_fetcher *sources, size_t ranks)
{
    answers *out = &job->request->out;
    for (size_t i = 0; i < sources->ids.count; i++) {
        const cv_ranked_target *best = sources->rows.data[i];
        for (size_t rank = 0; rank < ranks && best[rank].id >= 0; rank++) {
            print_node(job, sources->type, sources->ids.data[i]);
            answers_number(out, 10, (double)rank + 1);
            print_node(job, job->model.shape.output_types[CV_TARGET], best[rank].id);
            answers_number(out, 9, best[rank].score);
            answers_end_row(out);
        }
    }
}

covey_status print_top(graph_job *job)
{
    answers *out = &job->request->out;
    const int *types = job->model.shape.output_types;
    int64_t sources = job->graph->nodes[types[CV_SOURCE]].info.count;
    size_t ranks =
        (size_t)CV_MIN(job->request->top, job->graph->nodes[types[CV_TARGET]].info.count + 1);
    cv_ranker ranker = {job->graph, types, &job->outputs,
                        job->model.weights.task->ranks ? &job->priors : NULL};
    cv_ranked_target *best = NULL;
    covey_status status = ask_for_all(job, &ranker);
    CV_THEN(status, CV_NEW(best, ranker.queries.count * ranks));
    status = cv_group_share_failure(job->graph->group, status);
    CV_THEN(status, cv_rank_best(&ranker, ranks, best));
    if (status == COVEY_OK && job->prints) {
        answers_column(out, CV_DUCKDB_INTEGER, "source");
        answers_column(out, CV_DUCKDB_INTEGER, "rank");
        answers_column(out, CV_DUCKDB_INTEGER, "target");
        answers_column(out, CV_DUCKDB_REAL, "score");
        answers_end_row(out);
    }
    cv_fetcher fetcher = {job->graph, types[CV_SOURCE], best, ranks * sizeof *best};
    for (int64_t first = 0; status == COVEY_OK && first < sources; first += round_rows(&fetcher)) {
        status = fetch_round(job, &fetcher, first);
        if (status == COVEY_OK)
            print_best(job, &fetcher, ranks);
    }
    cv_fetcher_free(&fetcher);
    cv_ranker_free(&ranker);
    free(best);
    return status;
}
