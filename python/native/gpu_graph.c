/* The loaders' copy of a graph on a GPU, and the columns that their batches take rows from. */
#include "gpu_graph.h"

#include "control/control.h"

#include <assert.h>

#define COPY_BYTES ((size_t)64 << 20)
#define ADVICE "lower device_bytes if the GPU is short of memory, and raise it if the host is"

covey_status covey_py_gpu_count(int *gpus)
{
    return cv_gpu_count(gpus);
}

covey_status covey_py_gpu_graph_open(const covey_graph *graph, int gpu, int64_t budget,
                                     covey_py_gpu_graph **result)
{
    covey_py_gpu_graph *self;
    size_t bytes = (size_t)budget;
    CV_TRY(CV_NEW(self, 1));
    self->gpu = gpu;
    covey_status status =
        cv_gpu_queue_create((cv_gpu_queue_options){.gpu = gpu, .advice = ADVICE}, &self->queue);
    if (budget < 0)
        CV_THEN(status, cv_gpu_graph_default_budget(self->queue, 1, &bytes));
    CV_THEN(status, cv_gpu_graph_open(graph, self->queue, bytes, &self->graph));
    if (status == COVEY_OK)
        *result = self;
    else
        covey_py_gpu_graph_close(self);
    return status;
}

void covey_py_gpu_graph_close(covey_py_gpu_graph *self)
{
    cv_gpu_graph_close(&self->graph);
    cv_gpu_queue_destroy(self->queue);
    free(self);
}

static cv_array *stored_array(const covey_py_gpu_graph *owner, int set, const char *name)
{
    covey_graph *host = owner->graph.host;
    int edge_type = cv_edge_type_of_set(owner, set);
    if (edge_type >= 0)
        return host->edges[edge_type].features;
    if (strcmp(name, "x") == 0)
        return &host->nodes[set].arrays[CV_NODE_FEATURES];
    return &host->nodes[set].arrays[strcmp(name, "y") == 0 ? CV_NODE_LABELS : CV_NODE_TIMES];
}

covey_status covey_py_column_stored(covey_py_gpu_graph *owner, int set, const char *name,
                                    covey_py_column **result)
{
    cv_array *array = stored_array(owner, set, name);
    covey_py_column column = {.owner = owner, .set = set};
    CV_TRY(cv_gpu_graph_use(&owner->graph, array, &column.column));
    for (int piece = 0; piece < array->pieces; piece++)
        column.bytes += array->sizes[piece] * column.column.row_bytes;
    CV_TRY(CV_NEW(*result, 1));
    **result = column;
    return COVEY_OK;
}

static covey_status copy_rows(covey_py_column *self, const char *rows)
{
    cv_gpu_graph *graph = &self->owner->graph;
    bool is_pinned = self->bytes > graph->budget;
    CV_TRY(CV_GPU_NEW(graph->queue, is_pinned ? CV_GPU_PINNED : CV_GPU_DEVICE, self->memory,
                      self->bytes));
    self->column.is_pinned = is_pinned;
    graph->budget -= is_pinned ? 0 : self->bytes;
    CV_TRY(CV_GPU_NEW(graph->queue, CV_GPU_DEVICE, self->bases, 1));
    self->column.bases = self->bases;
    cv_gpu_copy(graph->queue, self->bases, &self->memory, sizeof self->memory);
    for (size_t at = 0; at < self->bytes; at += COPY_BYTES) {
        cv_gpu_copy(graph->queue, self->memory + at, rows + at,
                    CV_MIN(self->bytes - at, COPY_BYTES));
        cv_control_report_progress();
    }
    return cv_gpu_wait(graph->queue);
}

covey_status covey_py_column_copied(covey_py_gpu_graph *owner, int set, const void *rows,
                                    size_t count, size_t row_bytes, covey_py_column **result)
{
    /* With one part, a node's place is its id. */
    assert(owner->graph.host->info.parts == 1);
    covey_py_column *self;
    CV_TRY(CV_NEW(self, 1));
    *self = (covey_py_column){
        .owner = owner, .set = set, .bytes = count * row_bytes, .column = {.row_bytes = row_bytes}};
    covey_status status = copy_rows(self, rows);
    if (status == COVEY_OK)
        *result = self;
    else
        covey_py_column_destroy(self);
    return status;
}

void covey_py_column_destroy(covey_py_column *self)
{
    cv_gpu_graph *graph = &self->owner->graph;
    cv_gpu_graph_uncache(graph, &self->column);
    graph->budget += self->memory && !self->column.is_pinned ? self->bytes : 0;
    cv_gpu_release(graph->queue, self->memory);
    cv_gpu_release(graph->queue, self->bases);
    free(self);
}

static bool lacks_cache(const covey_py_column *self)
{
    return self->column.is_pinned && self->column.cached_count == 0 &&
           cv_edge_type_of_set(self->owner, self->set) < 0;
}

/* Each gets a share in proportion to its size. */
covey_status covey_py_columns_cache(covey_py_column *const *columns, size_t count)
{
    size_t left = 0;
    for (size_t i = 0; i < count; i++)
        left += lacks_cache(columns[i]) ? columns[i]->bytes : 0;
    for (size_t i = 0; left && i < count; i++) {
        covey_py_column *self = columns[i];
        cv_gpu_graph *graph = &self->owner->graph;
        if (!lacks_cache(self))
            continue;
        double share = (double)graph->budget * (double)self->bytes / (double)left;
        left -= self->bytes;
        CV_TRY(cv_gpu_graph_cache(graph, self->set, (size_t)share, &self->column));
    }
    return COVEY_OK;
}
