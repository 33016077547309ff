/* The graph convolution of Kipf and Welling, as PyG's GCNConv. Every node gets exactly one loop,
 * and an edge counts 1 / sqrt(d(i) * d(j)), where d is a node's degree with that loop. The sum over
 * a node's edges is estimated as their number times the mean over those that were sampled. */
#include "nn/layer.h"

/* Glorot's for the weights, and zero for the bias. */
static double initial_bound(size_t in, size_t out, bool of_bias)
{
    return of_bias ? 0 : sqrt(6 / (double)(in + out));
}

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
                                    .tensors = {"lin.weight", "bias"},
                                    .initial_bound = initial_bound,
                                    .factors = factors};
