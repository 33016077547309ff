/* A table in checkpoints: a stack of layers over the initial values. A checkpoint adds a layer with
 * the rows that changed since the one before, as a piece from each worker, and now and then
 * replaces some or all of the stack. */
#ifndef CV_ELASTIC_LAYERS_H
#define CV_ELASTIC_LAYERS_H

#include "checkpoint/piece.h"
#include "sparse/table.h"

#include <jansson.h>

#define CV_MAX_LAYERS (CV_MAX_MARK - 2)

/* Starts zeroed but for the first two, and ends with json_decref(list). */
typedef struct cv_layers {
    const char *name;
    covey_table *table;
    json_t *list; /* of the layers on disk, oldest first */
    cv_piece_writer writer;
    int64_t piece_rows;
} cv_layers;

/* What a table's checkpoints are valid for. */
typedef struct cv_embedding_shape {
    char text[256];
} cv_embedding_shape;

cv_embedding_shape cv_embedding_shape_of(const covey_table *table);

/* Collective: copies the rows of the next layer as of the latest commit, and starts writing them.
 */
covey_status cv_layers_begin(cv_layers *layers, const char *folder, int64_t step);
/* Collective, once all workers' writes have succeeded: adds the table's member to `pieces`. Without
 * this call, the layer's rows go into the next one. */
covey_status cv_layers_end(cv_layers *layers, json_t *pieces);

/* Local: the next layer will be the whole stack. */
void cv_layers_forget(cv_layers *layers);

/* Collective: sets the table from a checkpoint's `pieces`, or with no `folder` to its initial
 * values. Fails on all workers with COVEY_ERR_INPUT if a piece is damaged. */
covey_status cv_layers_load(cv_layers *layers, const char *folder, const json_t *pieces);

#endif
