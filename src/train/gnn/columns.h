/* Matches a graph's columns with those that a model was trained on, by their exact names. */
#ifndef CV_TRAIN_GNN_COLUMNS_H
#define CV_TRAIN_GNN_COLUMNS_H

#include "train/gnn/file.h"

/* The first layer is linear in the features. So the model is made to fit a graph with other columns
 * between its own, other categories or other means, by changing that layer's weights. It does
 * nothing unless both have columns with names. `name` is for messages. */
covey_status cv_gnn_match_columns(cv_gnn_model *model, const covey_graph *graph, const char *name,
                                  covey_warn_fn *note);

#endif
