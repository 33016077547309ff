#include "graph/partition/partitioner.h"

#define RELEASE_ITEMS ((uint64_t)1 << 20)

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
    const uint64_t *neighbors = (const uint64_t *)lists->arrays[CV_NEIGHBORS].bases[part];
    return (cv_stored_list){.part = part,
                            .first = offsets[0],
                            .count = offsets[1] - offsets[0],
                            .neighbors = neighbors + offsets[0]};
}

void cv_partitioner_note_read(cv_partitioner *self, uint64_t items)
{
    self->unreleased += items;
    if (self->unreleased < RELEASE_ITEMS)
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

covey_status cv_partitioner_set_up(cv_partitioner *self)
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
    return CV_ARENA_NEW(&self->arena, self->part_of, self->vertices);
}
