#include "graph/store/cuda/graph.h"

#include "control/control.h"

#define COPY_BYTES ((size_t)64 << 20)

covey_status cv_gpu_graph_default_budget(cv_gpu_queue *queue, int sharers, size_t *budget)
{
    cv_gpu_info info;
    CV_TRY(cv_gpu_describe(queue, &info));
    *budget = info.free_bytes / 2 / (size_t)sharers;
    return COVEY_OK;
}

covey_status cv_gpu_graph_open(const covey_graph *graph, cv_gpu_queue *queue, size_t budget,
                               cv_gpu_graph *self)
{
    covey_backend single;
    covey_group_options options = COVEY_GROUP_OPTIONS_INIT;
    cv_backend_single(&single);
    options.backend = &single;
    options.threads = 1;
    self->queue = queue;
    self->budget = budget;
    CV_TRY(covey_group_create(&options, &self->alone));
    CV_TRY(covey_graph_open(self->alone, graph->folder, &self->host));
    if (strcmp(self->host->info.fingerprint, graph->info.fingerprint) != 0)
        return cv_fail(COVEY_ERR_MISMATCH,
                       "%s was replaced by other data while it was open; put the first graph back",
                       graph->folder);
    return cv_graph_imitate(self->host, graph);
}

void cv_gpu_graph_open_parts(covey_graph *graph, cv_gpu_queue *queue, size_t budget,
                             cv_gpu_graph *self)
{
    *self = (cv_gpu_graph){.host = graph, .queue = queue, .budget = budget};
}

void cv_gpu_graph_close(cv_gpu_graph *self)
{
    if (self->alone)
        covey_graph_close(self->host);
    covey_group_destroy(self->alone);
    free(self->copies.data);
}

static size_t piece_bytes(const cv_array *array, int piece)
{
    return array->bases[piece] ? array->sizes[piece] * cv_row_bytes(&array->kind) : 0;
}

static covey_status copy_piece(cv_gpu_queue *queue, const cv_array *array, int piece, char *to)
{
    size_t bytes = piece_bytes(array, piece);
    for (size_t at = 0; at < bytes; at += COPY_BYTES) {
        cv_gpu_copy(queue, to + at, array->bases[piece] + at, CV_MIN(bytes - at, COPY_BYTES));
        CV_TRY(cv_gpu_wait(queue));
        cv_control_report_progress();
    }
    return COVEY_OK;
}

static covey_status copy_array(cv_gpu_graph *self, cv_array *array, cv_gpu_column *column)
{
    CV_TRY(cv_graph_use(self->host, array));
    size_t bytes = 0;
    for (int piece = 0; piece < array->pieces; piece++)
        bytes += piece_bytes(array, piece);
    bool is_pinned = bytes > self->budget;
    char *memory;
    const char **bases;
    CV_TRY(CV_GPU_NEW(self->queue, is_pinned ? CV_GPU_PINNED : CV_GPU_DEVICE, memory, bytes));
    CV_TRY(CV_GPU_NEW(self->queue, CV_GPU_DEVICE, bases, (size_t)array->pieces));
    self->budget -= is_pinned ? 0 : bytes;
    const char *packed = memory;
    for (int piece = 0; piece < array->pieces; memory += piece_bytes(array, piece++)) {
        cv_gpu_copy(self->queue, bases + piece, &memory, sizeof memory);
        CV_TRY(copy_piece(self->queue, array, piece, memory));
    }
    cv_graph_release(self->host);
    *column = (cv_gpu_column){.bases = bases,
                              .packed = packed,
                              .row_bytes = cv_row_bytes(&array->kind),
                              .part_bits = self->host->part_bits,
                              .is_pinned = is_pinned};
    return cv_gpu_wait(self->queue);
}

static cv_gpu_column *copy_of(const cv_gpu_graph *self, const cv_array *array)
{
    for (size_t i = 0; i < self->copies.count; i++)
        if (self->copies.data[i].array == array)
            return &self->copies.data[i].column;
    return NULL;
}

covey_status cv_gpu_graph_use(cv_gpu_graph *self, cv_array *array, cv_gpu_column *column)
{
    const cv_gpu_column *known = copy_of(self, array);
    cv_gpu_copy_of copy = {.array = array};
    if (!known && array->pieces) {
        CV_TRY(copy_array(self, array, &copy.column));
        CV_TRY(CV_PUSH(self->copies, copy));
    }
    *column = known ? *known : copy.column;
    return COVEY_OK;
}

static void gather(cv_gpu_queue *queue, cv_gpu_column column, const uint64_t *keys, uint64_t parts,
                   size_t count, void *rows)
{
    size_t alignment = column.row_bytes | (uintptr_t)rows;
    size_t word_bytes = alignment % 16 == 0 ? 16 : alignment % 4 == 0 ? 4 : 1;
    CV_GPU_LAUNCH_BESIDE(queue, gather_column, count * column.row_bytes / word_bytes,
                         .column = column, .keys = keys, .parts = parts, .word_bytes = word_bytes,
                         .rows = rows);
}

void cv_gpu_gather_nodes(cv_gpu_queue *queue, cv_gpu_column column, const uint64_t *handles,
                         size_t count, void *rows)
{
    gather(queue, column, handles, 0, count, rows);
}

void cv_gpu_gather_edges(cv_gpu_queue *queue, const cv_gpu_graph *graph, cv_gpu_column column,
                         const int64_t *ids, size_t count, void *rows)
{
    gather(queue, column, (const uint64_t *)ids, (uint64_t)graph->host->info.parts, count, rows);
}

/* The GPU fetches the rows from the pinned copy itself, a round of them at a time. */
static covey_status fill_cache(cv_gpu_graph *self, const cv_uint32s *places, cv_gpu_column *column)
{
    const size_t round = COPY_BYTES / column->row_bytes + 1;
    uint32_t *cached_places;
    char *rows;
    uint64_t *handles;
    CV_TRY(CV_GPU_NEW(self->queue, CV_GPU_DEVICE, cached_places, places->count));
    CV_TRY(cv_gpu_allocate(self->queue, CV_GPU_DEVICE, places->count, column->row_bytes, &rows));
    CV_TRY(CV_GPU_NEW(self->queue, CV_GPU_PINNED, handles, CV_MIN(places->count, round)));
    cv_gpu_copy(self->queue, cached_places, places->data, places->count * sizeof *cached_places);
    for (size_t first = 0; first < places->count; first += round) {
        size_t count = CV_MIN(places->count - first, round);
        for (size_t i = 0; i < count; i++)
            handles[i] = places->data[first + i];
        cv_gpu_gather_nodes(self->queue, *column, handles, count, rows + first * column->row_bytes);
        CV_TRY(cv_gpu_wait(self->queue));
        cv_control_report_progress();
    }
    cv_gpu_release(self->queue, handles);
    column->cached_places = cached_places;
    column->cached_rows = rows;
    column->cached_count = places->count;
    return COVEY_OK;
}

covey_status cv_gpu_graph_cache(cv_gpu_graph *self, int type, size_t most_cached_bytes,
                                cv_gpu_column *column)
{
    size_t slot_bytes = column->row_bytes + sizeof *column->cached_places;
    size_t room = CV_MIN(self->budget, most_cached_bytes) / slot_bytes;
    if (!column->is_pinned || column->cached_count || room == 0)
        return COVEY_OK;
    cv_uint32s places = {0};
    covey_status status = cv_graph_hottest_places(self->host, type, room, &places);
    CV_THEN(status, fill_cache(self, &places, column));
    free(places.data);
    self->budget -= column->cached_count * slot_bytes;
    return status;
}

void cv_gpu_graph_uncache(cv_gpu_graph *self, cv_gpu_column *column)
{
    cv_gpu_release(self->queue, (void *)column->cached_places);
    cv_gpu_release(self->queue, (void *)column->cached_rows);
    self->budget += column->cached_count * (column->row_bytes + sizeof *column->cached_places);
    column->cached_places = NULL;
    column->cached_rows = NULL;
    column->cached_count = 0;
}

covey_status cv_gpu_graph_features(cv_gpu_graph *self, int type, size_t most_cached_bytes,
                                   cv_gpu_column *column)
{
    cv_array *array = &self->host->nodes[type].arrays[CV_NODE_FEATURES];
    CV_TRY(cv_gpu_graph_use(self, array, column));
    CV_TRY(cv_gpu_graph_cache(self, type, most_cached_bytes, column));
    if (column->cached_count)
        *copy_of(self, array) = *column;
    return COVEY_OK;
}

covey_status cv_gpu_owners_open(const covey_graph *graph, int type, cv_gpu_queue *queue,
                                cv_gpu_owners *self)
{
    const uint64_t *sizes = graph->nodes[type].arrays[CV_NODE_IDS].sizes;
    int workers = covey_group_workers(graph->group);
    int64_t starts[COVEY_MAX_PARTS];
    self->queue = queue;
    self->part_bits = graph->part_bits;
    CV_TRY(CV_NEW(self->bounds, (size_t)workers + 1));
    for (int worker = 0; worker < workers; worker++) {
        int64_t end = self->bounds[worker];
        for (int part = worker; part < graph->info.parts; part += workers) {
            starts[part] = end;
            end += (int64_t)sizes[part];
        }
        self->bounds[worker + 1] = end;
    }
    self->partition = cv_partition_by_range(self->bounds, workers);
    CV_TRY(CV_GPU_NEW(queue, CV_GPU_DEVICE, self->starts, (size_t)graph->info.parts));
    cv_gpu_copy(queue, self->starts, starts, (size_t)graph->info.parts * sizeof *starts);
    return COVEY_OK;
}

void cv_gpu_owners_locate(const cv_gpu_owners *self, const uint64_t *handles, size_t count,
                          int64_t *positions)
{
    CV_GPU_LAUNCH_BESIDE(self->queue, locate_nodes, count, .handles = handles,
                         .starts = self->starts, .part_bits = self->part_bits,
                         .positions = positions);
}
