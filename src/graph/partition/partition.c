#include "graph/partition/partition.h"

#include "graph/partition/partitioner.h"

#include <assert.h>

static covey_status partition_by_hash(cv_partitioner *self)
{
    for (int type = 0; type < self->graph->info.node_type_count; type++)
        for (int64_t id = 0; id < self->graph->nodes[type].info.count; id++)
            self->part_of[self->first_vertex[type] + (size_t)id] = (uint16_t)(id % self->parts);
    return COVEY_OK;
}

static void count_cut(cv_partitioner *self, int type, size_t id, cv_partition_quality *quality)
{
    uint16_t part = self->part_of[self->first_vertex[type] + id];
    for (int i = 0; i < self->list_count; i++) {
        size_t first;
        cv_stored_list list =
            self->is_in[i] ? cv_vertex_list(self, type, id, i, &first) : (cv_stored_list){0};
        for (size_t k = 0; k < list.count; k++)
            quality->cut += self->part_of[first + cv_handle_id(list.neighbors[k])] != part;
        quality->edges += list.count;
    }
}

static covey_status measure(cv_partitioner *self, cv_partition_quality *quality)
{
    uint64_t(*loads)[CV_LOADS];
    CV_TRY(CV_ARENA_NEW(&self->arena, loads, (size_t)self->parts));
    *quality = (cv_partition_quality){0};
    for (int type = 0; type < self->graph->info.node_type_count; type++) {
        for (size_t id = 0; id < (size_t)self->graph->nodes[type].info.count; id++) {
            uint64_t own[CV_LOADS];
            cv_vertex_loads(self, type, id, own);
            for (int kind = 0; kind < CV_LOADS; kind++)
                loads[self->part_of[self->first_vertex[type] + id]][kind] += own[kind];
            count_cut(self, type, id, quality);
        }
    }
    for (int kind = 0; kind < CV_LOADS; kind++) {
        for (int part = 0; self->totals[kind] && part < self->parts; part++) {
            double ratio = (double)loads[part][kind] * self->parts / (double)self->totals[kind];
            quality->balance[kind] = CV_MAX(quality->balance[kind], ratio);
        }
    }
    return COVEY_OK;
}

covey_status cv_graph_partition(covey_graph *graph, cv_method method, int parts, uint64_t seed,
                                const char *folder, cv_partition_quality *quality)
{
    static const struct {
        const char *name;
        covey_status (*run)(cv_partitioner *self);
    } methods[] = {{"metis", cv_partition_by_metis},
                   {"stream", cv_partition_by_stream},
                   {"hash", partition_by_hash}};
    assert((size_t)method < CV_COUNT(methods) && parts >= 1 && parts <= COVEY_MAX_PARTS);
    cv_partitioner self = {.graph = graph, .parts = parts, .seed = seed};
    cv_staging staging = {0};
    covey_status status = cv_staging_begin(folder, &staging);
    CV_THEN(status, cv_partitioner_set_up(&self));
    CV_THEN(status, methods[method].run(&self));
    CV_THEN(status, measure(&self, quality));
    CV_THEN(status, cv_partition_write(&self, methods[method].name, &staging));
    cv_staging_end(&staging);
    cv_arena_free(&self.arena);
    return status;
}
