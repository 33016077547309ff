/* What a model's file says about its network and about the graph that it was trained on.
 * docs/reference/formats.md gives the members. */
#ifndef CV_TRAIN_GNN_DESCRIPTION_H
#define CV_TRAIN_GNN_DESCRIPTION_H

#include "io/io.h"
#include "train/gnn/task.h"

/* The rows of the table that has all types' embeddings. */
int64_t cv_embedding_rows(const covey_graph *graph, const cv_shape *shape);

/* `type` is that of the nodes or edges to predict. NULL if memory runs out. */
json_t *cv_description_make(const covey_graph *graph, const cv_shape *shape, int type);

/* Fills in what comes before the gap in a shape that has its kind, and the rows of its table. Fails
 * if the description is no network of that kind for the task. `path` is for errors. */
covey_status cv_description_read(json_t *description, const char *path, const cv_task *task,
                                 cv_shape *shape, int *type, int64_t *rows);

static inline const json_t *cv_described_nodes(const json_t *description, int type)
{
    return json_array_get(json_object_get(description, "node_types"), (size_t)type);
}

/* Fails unless the graph has the described types, in their order. `name` is for errors. */
covey_status cv_description_check_types(const json_t *description, const covey_graph *graph,
                                        const char *name);
/* Fails unless its nodes have the shape's numbers of features, and with embeddings are the very
 * nodes described. */
covey_status cv_description_check_nodes(const json_t *description, const cv_shape *shape,
                                        const covey_graph *graph, const char *name);

#endif
