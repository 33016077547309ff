/* Copies a stored graph into new parts. */
#include "graph/partition/partitioner.h"
#include "graph/write/list_writer.h"
#include "io/io.h"

#define BLOCK 1024

typedef struct stored_array {
    cv_partitioner *partitioner;
    const cv_array *array;
} stored_array;

/* Each new part takes its rows in order of id from all over the old files. Pages are large, so all
 * that lies between two rows counts as read. */
static void note_passed(cv_partitioner *self, uint64_t id, size_t bytes_per_id)
{
    uint64_t gap = id > self->last_id ? id - self->last_id : 1;
    self->last_id = id;
    cv_partitioner_note_read(self, gap * ((bytes_per_id + 7) / 8));
}

static const void *node_row(const void *context, uint64_t id, size_t row_bytes)
{
    const stored_array *stored = context;
    note_passed(stored->partitioner, id, row_bytes);
    return cv_stored_node_row(stored->partitioner->graph, stored->array, id);
}

static const void *edge_row(const void *context, uint64_t id, size_t row_bytes)
{
    const stored_array *stored = context;
    uint64_t parts = (uint64_t)stored->array->pieces;
    note_passed(stored->partitioner, id, row_bytes);
    return stored->array->bases[id % parts] + id / parts * row_bytes;
}

static covey_status copy_common(const cv_array *array, cv_staging *staging)
{
    return cv_array_write(staging, &array->kind, CV_NO_PART, array->bases[0], array->sizes[0]);
}

static covey_status copy_nodes(cv_partitioner *self, int type, const cv_placement *placement,
                               cv_staging *staging)
{
    CV_TRY(cv_placement_write(placement, staging, type));
    for (cv_node_array a = 0; a < CV_NODE_ARRAYS; a++) {
        const cv_array *array = &self->graph->nodes[type].arrays[a];
        if (!array->pieces || a == CV_NODE_IDS || a == CV_PLACES)
            continue;
        CV_TRY(array->common
                   ? copy_common(array, staging)
                   : cv_placement_write_rows(placement, staging, &array->kind, node_row,
                                             &(stored_array){.partitioner = self, .array = array}));
    }
    return COVEY_OK;
}

static covey_status copy_list(cv_partitioner *self, const cv_lists *lists, uint32_t position,
                              cv_list_writer *writer)
{
    const cv_array *arrays = lists->arrays;
    cv_stored_list list = cv_stored_list_of(self->graph, lists, writer->nodes->ids[position]);
    const int64_t *ids = (const int64_t *)arrays[CV_EDGE_IDS].bases[list.part];
    const int64_t *times =
        writer->has_times ? (const int64_t *)arrays[CV_EDGE_TIMES].bases[list.part] : NULL;
    const float *weights =
        writer->has_weights ? (const float *)arrays[CV_WEIGHTS].bases[list.part] : NULL;
    for (size_t done = 0; done < list.count; done += BLOCK) {
        cv_list_item items[BLOCK];
        size_t count = CV_MIN(list.count - done, BLOCK);
        for (size_t i = 0, at = list.first + done; i < count; i++, at++)
            items[i] = (cv_list_item){.position = position,
                                      .neighbor = cv_handle_id(list.neighbors[done + i]),
                                      .id = ids[at],
                                      .time = times ? times[at] : 0,
                                      .weight = weights ? weights[at] : 0};
        CV_TRY(cv_list_writer_add(writer, items, count));
        cv_partitioner_note_read(self, count);
    }
    return COVEY_OK;
}

static covey_status copy_edges(cv_partitioner *self, int type, const cv_placement *placements,
                               cv_staging *staging)
{
    const cv_edges *edges = &self->graph->edges[type];
    for (int out = 0; out <= !edges->symmetric; out++) {
        const cv_lists *lists = edges->lists[out];
        cv_list_writer writer = {.staging = staging,
                                 .edge_type = type,
                                 .out = out,
                                 .has_times = lists->arrays[CV_EDGE_TIMES].pieces > 0,
                                 .has_weights = edges->info.has_weights,
                                 .nodes = &placements[lists->node_type],
                                 .neighbors = &placements[lists->neighbor_type],
                                 .end_part = self->parts};
        covey_status status = COVEY_OK;
        size_t mean_degree = (size_t)edges->info.count / CV_MAX(writer.nodes->count, 1);
        for (uint32_t position = 0; status == COVEY_OK && position < writer.nodes->count;
             position++) {
            note_passed(self, writer.nodes->ids[position], (mean_degree + 1) * sizeof(uint64_t));
            status = copy_list(self, lists, position, &writer);
        }
        CV_TRY(cv_list_writer_close(&writer, status));
    }
    if (edges->splits->pieces)
        CV_TRY(copy_common(edges->splits, staging));
    if (!edges->info.features)
        return COVEY_OK;
    return cv_edge_rows_write(staging, &edges->features->kind, self->parts, (uint64_t)edges->ids,
                              edge_row,
                              &(stored_array){.partitioner = self, .array = edges->features});
}

covey_status cv_partition_write(cv_partitioner *self, const char *method, cv_staging *staging)
{
    const covey_graph *graph = self->graph;
    cv_placement placements[COVEY_MAX_TYPES];
    for (int type = 0; type < graph->info.node_type_count; type++) {
        CV_TRY(cv_placement_make(&self->arena, (size_t)graph->nodes[type].info.count, self->parts,
                                 self->part_of + self->first_vertex[type], &placements[type]));
        CV_TRY(copy_nodes(self, type, &placements[type], staging));
    }
    for (int type = 0; type < graph->info.edge_type_count; type++)
        if (graph->edges[type].reverse_of < 0)
            CV_TRY(copy_edges(self, type, placements, staging));
    json_t *manifest = json_copy(graph->manifest);
    covey_status status = COVEY_OK;
    if (json_object_update_new(manifest,
                               json_pack("{si ss}", "parts", self->parts, "method", method)) != 0)
        status = cv_fail(COVEY_ERR_MEMORY, "out of memory for a manifest");
    int version = (int)cv_json_get_integer(manifest, "version");
    CV_THEN(status, cv_staging_publish(staging, version, manifest));
    json_decref(manifest);
    return status;
}
