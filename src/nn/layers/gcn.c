/* The graph convolution of Kipf and Welling, as PyG's GCNConv. Every node gets exactly one loop,
 * and an edge counts 1 / sqrt(d(i) * d(j)), where d is a node's degree with that loop. The sum over
 * a node's edges is estimated as their number times the mean over those that were sampled. */
#include "nn/layer.h"

/* The graph's own loops come in with the neighbours, so the own term takes them out again. */
static cv_factors factors(size_t degree, size_t loops)
{
    double d = (double)(degree - loops + 1);
    return (cv_factors){.own = (float)((1 - (double)loops) / d),
                        .mean = (float)((double)degree / sqrt(d)),
                        .sent = (float)(1 / sqrt(d))};
}

const cv_layer_kind cv_gcn_layer = {.name = "gcn",
                                    .title = "GCN",
                                    .matrices = 1,
                                    .tensors = {"lin.weight", "lin.weight", "bias"},
                                    .initial_bound = cv_glorot_bound,
                                    .factors = factors};
