/* LightGCN, of He and others. An edge counts 1 / sqrt(d(i) * d(j)), and nothing but the embeddings
 * is learned. Each layer adds the embedding again, so the last one has the sum of the embeddings
 * after 0, 1, 2 and so on rounds of smoothing. */
#include "nn/layer.h"

static cv_factors factors(size_t degree, size_t loops)
{
    (void)loops;
    double root = sqrt((double)degree);
    return (cv_factors){.own = 1, .mean = (float)root, .sent = degree ? (float)(1 / root) : 1};
}

const cv_layer_kind cv_lightgcn_layer = {
    .name = "lightgcn", .title = "LightGCN", .factors = factors};
