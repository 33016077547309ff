/* The columns that a graph's features were made from, in training and in prediction. */
#ifndef CV_TRAIN_GNN_COLUMNS_H
#define CV_TRAIN_GNN_COLUMNS_H

#include "train/gnn/file.h"

/* Local: has the graph scale its features as its own columns say. */
covey_status cv_gnn_scale_columns(covey_graph *graph, const char *name);
/* Adds that scaling to the settings, if there is any. */
void cv_gnn_add_scaling(const covey_graph *graph, cv_settings *settings);

/* Finds the model's columns in the graph by their exact names, and has them scaled as in training.
 * The first layer is linear in the features, so changing its weights makes the model fit a graph
 * with more columns, other categories or other means. Fails for a graph that it cannot fit. `name`
 * is for messages. */
covey_status cv_gnn_model_fit(cv_gnn_model *model, covey_graph *graph, const char *name,
                              covey_warn_fn *note);

#endif
