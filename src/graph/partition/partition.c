#include "graph/partition/partitioner.h"

#define RELEASE_ENTRIES ((uint64_t)1 << 20)

static uint32_t place_of(const covey_graph *graph, int type, size_t id)
{
    return ((const uint32_t *)graph->nodes[type].arrays[CV_PLACES].bases[0])[id];
}

const void *cv_stored_node_row(const covey_graph *graph, const cv_array *array, size_t id)
{
    uint32_t place = place_of(graph, array->node_type, id);
    return array->bases[cv_place_part(place, graph->part_bits)] +
           cv_place_row(place, graph->part_bits) * cv_row_bytes(&array->kind);
}

cv_stored_list cv_stored_list_of(const covey_graph *graph, const cv_lists *lists, size_t id)
{
    uint32_t place = place_of(graph, lists->node_type, id);
    size_t part = cv_place_part(place, graph->part_bits);
    const uint64_t *offsets = (const uint64_t *)lists->arrays[CV_OFFSETS].bases[part] +
                              cv_place_row(place, graph->part_bits);
    return (cv_stored_list){part, offsets[0], offsets[1] - offsets[0],
                            (const uint64_t *)lists->arrays[CV_NEIGHBORS].bases[part] + offsets[0]};
}

void cv_partitioner_note_read(cv_partitioner *self, uint64_t entries)
{
    self->unreleased += entries;
    if (self->unreleased < RELEASE_ENTRIES)
        return;
    self->unreleased = 0;
    cv_graph_release(self->graph);
}

cv_stored_list cv_vertex_list(cv_partitioner *self, int type, size_t id, int index,
                              size_t *first_vertex)
{
    const cv_lists *lists = self->lists[index];
    *first_vertex = self->first_vertex[lists->neighbor_type];
    if (lists->node_type != type)
        return (cv_stored_list){0};
    cv_stored_list list = cv_stored_list_of(self->graph, lists, id);
    cv_partitioner_note_read(self, list.count);
    return list;
}

void cv_vertex_loads(const cv_partitioner *self, int type, size_t id, uint64_t *loads)
{
    const cv_array *splits = &self->graph->nodes[type].arrays[CV_NODE_SPLITS];
    loads[CV_LOAD_NODES] = 1;
    loads[CV_LOAD_EDGES] = 0;
    for (int i = 0; i < self->list_count; i++)
        if (self->lists[i]->node_type == type)
            loads[CV_LOAD_EDGES] += cv_stored_list_of(self->graph, self->lists[i], id).count;
    loads[CV_LOAD_TRAINING_NODES] =
        splits->pieces &&
        *(const uint8_t *)cv_stored_node_row(self->graph, splits, id) == COVEY_SPLIT_TRAIN;
}

static covey_status set_up(cv_partitioner *self)
{
    covey_graph *graph = self->graph;
    graph->is_streamed = true;
    for (size_t i = 0; i < graph->arrays.count; i++)
        CV_TRY(cv_graph_use(graph, graph->arrays.data[i]));
    for (int type = 0; type < graph->info.node_type_count; type++) {
        self->vertices += (size_t)graph->nodes[type].info.count;
        self->first_vertex[type + 1] = self->vertices;
        self->totals[CV_LOAD_TRAINING_NODES] +=
            (uint64_t)graph->nodes[type].info.split_counts[COVEY_SPLIT_TRAIN];
    }
    self->totals[CV_LOAD_NODES] = self->vertices;
    for (const cv_edges *edges = graph->edges; edges < graph->edges + graph->info.edge_type_count;
         edges++) {
        for (int out = 0; edges->reverse_of < 0 && out <= !edges->symmetric; out++) {
            self->is_in[self->list_count] = !out;
            self->lists[self->list_count++] = edges->lists[out];
            self->totals[CV_LOAD_EDGES] += (uint64_t)edges->info.count;
        }
    }
    return CV_NEW(self->part_of, self->vertices);
}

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
    CV_TRY(CV_NEW(loads, (size_t)self->parts));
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
    free(loads);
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
    cv_partitioner self = {.graph = graph, .parts = parts, .seed = seed};
    cv_staging *staging;
    CV_TRY(cv_staging_begin(folder, &staging));
    covey_status status = set_up(&self);
    CV_THEN(status, methods[method].run(&self));
    CV_THEN(status, measure(&self, quality));
    CV_THEN(status, cv_partition_write(&self, methods[method].name, staging));
    cv_staging_end(staging);
    free(self.part_of);
    return status;
}
