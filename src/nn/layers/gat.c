/* The graph attention of Velickovic and others, as PyG's GATConv. */
#include "nn/layer.h"

const cv_layer_kind cv_gat_layer = {.name = "gat",
                                    .title = "GAT",
                                    .matrices = 1,
                                    .attends = true,
                                    .tensors = {"lin.weight", "lin.weight", "bias"},
                                    .initial_bound = cv_glorot_bound};
