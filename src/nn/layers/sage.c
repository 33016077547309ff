/* GraphSAGE with mean aggregation, as PyG's SAGEConv. */
#include "nn/layer.h"

/* PyTorch's default for a linear layer. */
static double initial_bound(size_t in, size_t out, bool of_bias)
{
    (void)out;
    (void)of_bias;
    return 1 / sqrt((double)in);
}

const cv_layer_kind cv_sage_layer = {.name = "sage",
                                     .title = "GraphSAGE",
                                     .matrices = 2,
                                     .tensors = {"lin_r.weight", "lin_l.weight", "lin_l.bias"},
                                     .initial_bound = initial_bound};
