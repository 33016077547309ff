/* METIS's multilevel k-way method, with each load as a constraint. It holds the whole graph. */
#include "graph/partition/partitioner.h"

#if COVEY_HAVE_METIS
#include <metis.h>

/* With fewer nodes than this per part, METIS may run out of them, and print or fail. */
#define MIN_PER_PART 8

/* METIS wants each edge once in both ends' lists and no self loops, so repeats become weights. */
typedef struct metis_graph {
    idx_t constraints;
    int kinds[CV_LOADS];
    idx_t *offsets;
    idx_t *neighbors;
    idx_t *edge_weights;
    idx_t *vertex_weights;
    idx_t *slot_of; /* by vertex: 1 + where it last went in `neighbors` */
    idx_t *parts;
} metis_graph;

static void add_vertex(cv_partitioner *self, int type, size_t id, metis_graph *graph)
{
    size_t vertex = self->first_vertex[type] + id;
    idx_t end = graph->offsets[vertex];
    for (int i = 0; i < self->list_count; i++) {
        size_t first;
        cv_stored_list list = cv_vertex_list(self, type, id, i, &first);
        for (size_t k = 0; k < list.count; k++) {
            size_t other = first + cv_handle_id(list.neighbors[k]);
            if (other == vertex)
                continue;
            if (graph->slot_of[other] <= graph->offsets[vertex]) {
                graph->neighbors[end++] = (idx_t)other;
                graph->slot_of[other] = end;
            }
            graph->edge_weights[graph->slot_of[other] - 1]++;
        }
    }
    graph->offsets[vertex + 1] = end;
    uint64_t loads[CV_LOADS];
    cv_vertex_loads(self, type, id, loads);
    for (idx_t c = 0; c < graph->constraints; c++)
        graph->vertex_weights[vertex * (size_t)graph->constraints + (size_t)c] =
            (idx_t)loads[graph->kinds[c]];
}

static covey_status run_metis(cv_partitioner *self, cv_arena *arena)
{
    metis_graph graph = {0};
    for (int kind = 0; kind < CV_LOADS; kind++)
        if (self->totals[kind] >= (uint64_t)self->parts)
            graph.kinds[graph.constraints++] = kind;
    CV_TRY(CV_ARENA_NEW(arena, graph.offsets, self->vertices + 1));
    CV_TRY(CV_ARENA_NEW(arena, graph.neighbors, self->totals[CV_LOAD_EDGES]));
    CV_TRY(CV_ARENA_NEW(arena, graph.edge_weights, self->totals[CV_LOAD_EDGES]));
    CV_TRY(CV_ARENA_NEW(arena, graph.vertex_weights, self->vertices * CV_LOADS));
    CV_TRY(CV_ARENA_NEW(arena, graph.slot_of, self->vertices));
    CV_TRY(CV_ARENA_NEW(arena, graph.parts, self->vertices));
    for (int type = 0; type < self->graph->info.node_type_count; type++)
        for (size_t id = 0; id < (size_t)self->graph->nodes[type].info.count; id++)
            add_vertex(self, type, id, &graph);

    idx_t options[METIS_NOPTIONS];
    METIS_SetDefaultOptions(options);
    options[METIS_OPTION_SEED] = (idx_t)(self->seed % INT32_MAX);
    real_t slack[CV_LOADS] = {(real_t)CV_PARTITION_SLACK, (real_t)CV_PARTITION_SLACK,
                              (real_t)CV_PARTITION_SLACK};
    idx_t vertices = (idx_t)self->vertices;
    idx_t parts = self->parts;
    idx_t cut;
    int code = METIS_PartGraphKway(&vertices, &graph.constraints, graph.offsets, graph.neighbors,
                                   graph.vertex_weights, NULL, graph.edge_weights, &parts, NULL,
                                   slack, options, &cut, graph.parts);
    if (code != METIS_OK)
        return cv_fail(code == METIS_ERROR_MEMORY ? COVEY_ERR_MEMORY : COVEY_ERR_UNSUPPORTED,
                       "%s: METIS %s; use --method stream", self->graph->folder,
                       code == METIS_ERROR_MEMORY ? "ran out of memory" : "failed");
    for (size_t vertex = 0; vertex < self->vertices; vertex++)
        self->part_of[vertex] = (uint16_t)graph.parts[vertex];
    return COVEY_OK;
}

/* With such a node, too, METIS can be left with no nodes on one side of a bisection. */
static bool has_node_heavier_than_a_part(const cv_partitioner *self)
{
    for (int type = 0; type < self->graph->info.node_type_count; type++) {
        for (size_t id = 0; id < (size_t)self->graph->nodes[type].info.count; id++) {
            uint64_t loads[CV_LOADS];
            cv_vertex_loads(self, type, id, loads);
            if (loads[CV_LOAD_EDGES] > self->totals[CV_LOAD_EDGES] / (uint64_t)self->parts + 1)
                return true;
        }
    }
    return false;
}

covey_status cv_partition_by_metis(cv_partitioner *self)
{
    if (self->parts == 1 || self->vertices < MIN_PER_PART * (size_t)self->parts ||
        has_node_heavier_than_a_part(self))
        return cv_partition_by_stream(self);
    if (self->totals[CV_LOAD_EDGES] > IDX_MAX || self->vertices > IDX_MAX / CV_LOADS)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "%s: too large for METIS's %d-bit indices; use --method stream",
                       self->graph->folder, IDXTYPEWIDTH);
    cv_arena arena = {0};
    covey_status status = run_metis(self, &arena);
    cv_arena_free(&arena);
    return status;
}

#else

covey_status cv_partition_by_metis(cv_partitioner *self)
{
    (void)self;
    return cv_fail(COVEY_ERR_UNSUPPORTED,
                   "this Covey was built without METIS; use --method stream, or "
                   "install METIS and build Covey again");
}

#endif
