/* One pass over the nodes, each of which goes where most of its placed neighbours are, discounted
 * by how full that part is. This is linear deterministic greedy (Stanton and Kliot, 2012), with
 * fullness judged by the loads that the node itself brings: a part that is heavy with edges still
 * draws nodes that have few. */
#include "graph/partition/partitioner.h"

typedef struct part_state {
    double fullness[CV_LOADS]; /* 1 at the limit */
    uint64_t neighbors;        /* of the present node */
} part_state;

static void count_neighbors(cv_partitioner *self, int type, size_t id, part_state *parts)
{
    for (int i = 0; i < self->list_count; i++) {
        size_t first;
        cv_stored_list list = cv_vertex_list(self, type, id, i, &first);
        for (size_t k = 0; k < list.count; k++) {
            uint16_t part = self->part_of[first + cv_handle_id(list.neighbors[k])];
            parts[part == CV_UNPLACED ? self->parts : part].neighbors++;
        }
    }
}

/* A part that the node fits in scores above 0, and any other by how little it would overflow. */
static double score(const part_state *part, const double *shares)
{
    double overflow = 0;
    double fullness = 0;
    double weight = 0;
    for (int kind = 0; kind < CV_LOADS; kind++) {
        if (shares[kind] > 0)
            overflow = CV_MAX(overflow, part->fullness[kind] + shares[kind] - 1);
        fullness += shares[kind] * part->fullness[kind];
        weight += shares[kind];
    }
    return overflow > 0 ? -overflow : ((double)part->neighbors + 1e-3) * (1 - fullness / weight);
}

static void place(cv_partitioner *self, int type, size_t id, part_state *parts)
{
    uint64_t loads[CV_LOADS];
    double shares[CV_LOADS];
    cv_vertex_loads(self, type, id, loads);
    for (int kind = 0; kind < CV_LOADS; kind++)
        shares[kind] = loads[kind] ? (double)loads[kind] * self->parts /
                                         (CV_PARTITION_SLACK * (double)self->totals[kind])
                                   : 0;
    count_neighbors(self, type, id, parts);
    int best = 0;
    double best_score = 0;
    for (int part = 0; part < self->parts; part++) {
        double value = score(&parts[part], shares);
        if (part == 0 || value > best_score) {
            best = part;
            best_score = value;
        }
        parts[part].neighbors = 0;
    }
    for (int kind = 0; kind < CV_LOADS; kind++)
        parts[best].fullness[kind] += shares[kind];
    self->part_of[self->first_vertex[type] + id] = (uint16_t)best;
}

covey_status cv_partition_by_stream(cv_partitioner *self)
{
    part_state *parts; /* and one more, which counts the unplaced neighbours */
    CV_TRY(CV_ARENA_NEW(&self->arena, parts, (size_t)self->parts + 1));
    for (size_t vertex = 0; vertex < self->vertices; vertex++)
        self->part_of[vertex] = CV_UNPLACED;
    for (int type = 0; type < self->graph->info.node_type_count; type++)
        for (size_t id = 0; id < (size_t)self->graph->nodes[type].info.count; id++)
            place(self, type, id, parts);
    return COVEY_OK;
}
