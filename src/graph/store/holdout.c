#include "graph/store/holdout.h"

#include "control/control.h"

#define ROUND_EDGES ((size_t)1 << 18)
#define FLAG_MORE 1u

covey_split cv_edge_split(cv_edge_shares shares, uint32_t source, uint32_t target)
{
    if (source == target)
        return COVEY_SPLIT_NONE;
    uint64_t ends = (uint64_t)CV_MIN(source, target) << 32 | CV_MAX(source, target);
    double draw = cv_unit(cv_draw(cv_key(0, CV_STREAM_HOLDOUT), ends));
    if (draw < shares.test)
        return COVEY_SPLIT_TEST;
    return draw < shares.test + shares.val ? COVEY_SPLIT_VAL : COVEY_SPLIT_TRAIN;
}

/* Goes through the in-edges of this worker's parts. */
typedef struct walk {
    const covey_graph *graph;
    const cv_array *arrays;
    int part;
    size_t row;
    int64_t at; /* the present edge's place in its part */
    cv_link edge;
} walk;

static covey_status start_walk(covey_graph *graph, cv_lists *lists, walk *self)
{
    *self = (walk){
        .graph = graph, .arrays = lists->arrays, .part = covey_group_rank(graph->group), .at = -1};
    CV_TRY(cv_graph_use(graph, &graph->nodes[0].arrays[CV_NODE_IDS]));
    CV_TRY(cv_graph_use(graph, &lists->arrays[CV_OFFSETS]));
    return cv_graph_use(graph, &lists->arrays[CV_NEIGHBORS]);
}

/* Moves to the next edge, passing over loops and the second copy of an undirected edge. */
static bool advance(walk *self)
{
    const covey_graph *graph = self->graph;
    while (self->part < graph->info.parts) {
        if (++self->at == (int64_t)self->arrays[CV_NEIGHBORS].sizes[self->part]) {
            self->part += covey_group_workers(graph->group);
            self->row = 0;
            self->at = -1;
            continue;
        }
        const int64_t *offsets = (const int64_t *)self->arrays[CV_OFFSETS].bases[self->part];
        while (offsets[self->row + 1] <= self->at)
            self->row++;
        const uint64_t *neighbors = (const uint64_t *)self->arrays[CV_NEIGHBORS].bases[self->part];
        const uint32_t *ids =
            (const uint32_t *)graph->nodes[0].arrays[CV_NODE_IDS].bases[self->part];
        self->edge =
            (cv_link){.source = cv_handle_id(neighbors[self->at]), .target = ids[self->row]};
        if (graph->edges[0].symmetric ? self->edge.source < self->edge.target
                                      : self->edge.source != self->edge.target)
            return true;
    }
    return false;
}

covey_status cv_holdout_count(covey_graph *graph, cv_edge_shares shares, int64_t counts[4])
{
    walk edges;
    CV_TRY(start_walk(graph, graph->edges[0].lists[0], &edges));
    memset(counts, 0, 4 * sizeof *counts);
    while (advance(&edges))
        counts[cv_edge_split(shares, edges.edge.source, edges.edge.target)]++;
    return COVEY_OK;
}

static covey_status filter_part(cv_holdout *self, int part)
{
    const cv_array *whole = self->whole->arrays;
    cv_array *seen = self->seen.arrays;
    const uint32_t *ids = (const uint32_t *)self->graph->nodes[0].arrays[CV_NODE_IDS].bases[part];
    const int64_t *all_offsets = (const int64_t *)whole[CV_OFFSETS].bases[part];
    const uint64_t *all_neighbors = (const uint64_t *)whole[CV_NEIGHBORS].bases[part];
    int64_t *offsets;
    uint64_t *neighbors;
    CV_TRY(CV_ARENA_NEW(&self->arena, offsets, whole[CV_OFFSETS].sizes[part]));
    CV_TRY(CV_ARENA_NEW(&self->arena, neighbors, whole[CV_NEIGHBORS].sizes[part]));
    int64_t kept = 0;
    for (size_t row = 0; row + 1 < whole[CV_OFFSETS].sizes[part]; row++) {
        for (int64_t e = all_offsets[row]; e < all_offsets[row + 1]; e++) {
            neighbors[kept] = all_neighbors[e];
            kept += cv_edge_split(self->shares, cv_handle_id(all_neighbors[e]), ids[row]) <
                    COVEY_SPLIT_VAL;
        }
        offsets[row + 1] = kept;
        if (row % 65536 == 0)
            cv_control_report_progress();
    }
    seen[CV_OFFSETS].bases[part] = (const char *)offsets;
    seen[CV_NEIGHBORS].bases[part] = (const char *)neighbors;
    cv_mapping_release(&whole[CV_NEIGHBORS].mappings[part]);
    cv_mapping_release(&whole[CV_EDGE_IDS].mappings[part]);
    return COVEY_OK;
}

/* The filtered lists have only offsets and neighbours. They keep the generation of the whole lists,
 * so that cv_graph_use does not try to map them. */
static covey_status filter_lists(cv_holdout *self)
{
    covey_graph *graph = self->graph;
    cv_arena_free(&self->arena);
    self->seen = (cv_lists){0};
    for (cv_list_array a = CV_OFFSETS; a <= CV_NEIGHBORS; a++) {
        cv_array *array = &self->seen.arrays[a];
        *array = self->whole->arrays[a];
        array->mappings = NULL;
        CV_TRY(CV_ARENA_NEW(&self->arena, array->bases, (size_t)graph->info.parts));
    }
    for (int part = covey_group_rank(graph->group); part < graph->info.parts;
         part += covey_group_workers(graph->group))
        CV_TRY(filter_part(self, part));
    graph->edges[0].lists[0] = &self->seen;
    return COVEY_OK;
}

/* Sends every edge to the worker whose range of edge ids has it. `slots` is by local id. A slot
 * that gets no edge stays a self loop, which is in no split. */
static covey_status gather_edges(cv_holdout *self, covey_status status,
                                 const covey_row_partition *partition, cv_link *slots)
{
    covey_graph *graph = self->graph;
    cv_array *edge_ids = &self->whole->arrays[CV_EDGE_IDS];
    int64_t *ids = NULL;
    cv_link *edges = NULL;
    int64_t first_id = partition->bounds[covey_group_rank(graph->group)];
    walk own = {.graph = graph};
    CV_THEN(status, start_walk(graph, self->whole, &own));
    CV_THEN(status, cv_graph_use(graph, edge_ids));
    CV_THEN(status, CV_NEW(ids, ROUND_EDGES));
    CV_THEN(status, CV_NEW(edges, ROUND_EDGES));
    status = cv_group_share_failure(graph->group, status);
    for (uint32_t flags = FLAG_MORE; status == COVEY_OK && edges && (flags & FLAG_MORE);) {
        size_t count = 0;
        for (; count < ROUND_EDGES && advance(&own); count++) {
            ids[count] = ((const int64_t *)edge_ids->bases[own.part])[own.at];
            edges[count] = own.edge;
        }
        covey_pushed pushed = {0};
        status = covey_push(self->exchanger, partition, cv_ids_of(ids, count), edges, sizeof *edges,
                            &pushed);
        for (size_t i = 0; i < pushed.count; i++)
            slots[pushed.ids[i] - first_id] = ((const cv_link *)pushed.rows)[i];
        cv_control_report_progress();
        flags = count == ROUND_EDGES ? FLAG_MORE : 0;
        CV_THEN(status, covey_group_agree(graph->group, &flags));
    }
    free(ids);
    free(edges);
    return status;
}

/* The slots are in the training run's vector, whose own edges overwrite only slots already read. */
static covey_status sort_into_runs(cv_holdout *self, size_t slots)
{
    cv_link *edges = self->runs[COVEY_SPLIT_TRAIN].edges.data;
    for (size_t i = 0; i < slots; i++) {
        covey_split split = cv_edge_split(self->shares, edges[i].source, edges[i].target);
        if (split != COVEY_SPLIT_NONE)
            CV_TRY(CV_PUSH(self->runs[split].edges, edges[i]));
    }
    return COVEY_OK;
}

static covey_status number_edges(cv_holdout *self)
{
    covey_group *group = self->graph->group;
    size_t workers = (size_t)covey_group_workers(group);
    for (int split = COVEY_SPLIT_NONE; split <= COVEY_SPLIT_TEST; split++) {
        self->runs[split].edges.count = 0;
        CV_TRY(CV_RESIZE(self->runs[split].bounds, workers + 1));
    }
    int64_t *by_id = self->runs[COVEY_SPLIT_NONE].bounds.data;
    for (size_t w = 0; w <= workers; w++)
        by_id[w] = (int64_t)cv_share_start((uint64_t)self->graph->edges[0].ids, w, workers);
    covey_row_partition partition = cv_partition_by_range(by_id, covey_group_workers(group));
    size_t slots = (size_t)covey_row_partition_size(&partition, covey_group_rank(group));
    cv_edge_run *train = &self->runs[COVEY_SPLIT_TRAIN];
    covey_status status = CV_RESERVE(train->edges, slots);
    if (status == COVEY_OK)
        memset(train->edges.data, 0, slots * sizeof(cv_link));
    CV_TRY(gather_edges(self, status, &partition, train->edges.data));
    CV_TRY(cv_group_share_failure(group, sort_into_runs(self, slots)));
    for (int split = COVEY_SPLIT_TRAIN; split <= COVEY_SPLIT_TEST; split++) {
        int64_t *bounds = self->runs[split].bounds.data;
        int64_t count = (int64_t)self->runs[split].edges.count;
        CV_TRY(covey_group_allgather(group, &count, sizeof count, bounds + 1));
        bounds[0] = 0;
        for (size_t w = 0; w < workers; w++)
            bounds[w + 1] += bounds[w];
    }
    return COVEY_OK;
}

covey_status cv_holdout_hide(cv_holdout *self)
{
    walk mapped;
    self->whole = self->graph->edges[0].lists[0];
    CV_TRY(start_walk(self->graph, self->whole, &mapped));
    return filter_lists(self);
}

covey_status cv_holdout_attach(cv_holdout *self)
{
    covey_graph *graph = self->graph;
    if (!self->whole)
        self->whole = graph->edges[0].lists[0];
    if (!self->exchanger)
        CV_TRY(covey_exchanger_create(graph->group, &self->exchanger));
    CV_TRY(number_edges(self));
    return cv_group_share_failure(graph->group, filter_lists(self));
}

void cv_holdout_free(cv_holdout *self)
{
    if (self->whole)
        self->graph->edges[0].lists[0] = self->whole;
    for (size_t split = 0; split < CV_COUNT(self->runs); split++) {
        free(self->runs[split].edges.data);
        free(self->runs[split].bounds.data);
    }
    cv_arena_free(&self->arena);
    covey_exchanger_destroy(self->exchanger);
}

covey_status cv_holdout_pull(cv_holdout *self, const int64_t *numbers, size_t count, cv_link *edges)
{
    const cv_edge_run *train = &self->runs[COVEY_SPLIT_TRAIN];
    covey_row_partition partition =
        cv_partition_by_range(train->bounds.data, covey_group_workers(self->graph->group));
    return covey_pull(self->exchanger, &partition, train->edges.data, sizeof *edges,
                      cv_ids_of(numbers, count), edges);
}
