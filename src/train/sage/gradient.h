/* GraphSAGE's forward and backward pass over one slice's sample. */
#ifndef CV_TRAIN_SAGE_GRADIENT_H
#define CV_TRAIN_SAGE_GRADIENT_H

#include "nn/nn.h"
#include "train/sage/model.h"

typedef struct cv_sage_layer_space {
    cv_bytes inputs;          /* each node's row beside its neighbours' mean, as floats or bf16 */
    cv_uint32s masks;         /* of the outputs */
    cv_uint32s reader_starts; /* by row of the layer before */
    cv_uint32s readers;
    cv_floats turned_weights; /* those of the trained inputs, transposed */
    uint64_t turned_version;
} cv_sage_layer_space;

/* One thread's workspace. It starts zeroed. */
typedef struct cv_sage_space {
    cv_sage_layer_space layers[COVEY_MAX_HOPS];
    cv_floats
        sums[2]; /* by a layer's parity: its input before it is rounded, then that's gradient */
    cv_floats outputs;  /* of the last layer */
    cv_floats messages; /* of sparse features */
    cv_floats turned_gradient;
    cv_floats tile;

    CV_VECTOR(cv_bf16) narrow_tile;
    cv_floats pair_gradients;
    CV_VECTOR(const float *) rows;
    cv_skipper skipper;
} cv_sage_space;

typedef struct cv_sage_pass {
    const cv_kernels *kernels;
    const cv_sage_shape *shape;
    const float *parameters;
    const covey_sampled_nodes *nodes; /* with features, and labels or pairs */
    const covey_sampled_edges *edges;
    double dropout;
    uint64_t dropout_key;
    double loss_scale;                /* the gradient is that of the loss times this */
    const covey_sampled_pairs *pairs; /* for links: the edges, and then their negatives */
    size_t edge_count;                /* among the pairs */
    const float *embeddings;          /* a row per node */
    float *embedding_gradients;       /* gets the same */
    uint64_t version;                 /* of the parameters, as for cv_matmul; bf16 needs one */
    bool is_bf16;             /* the products' operands are, and dense features are rounded to it */
    bool has_sparse_features; /* the rows are of cv_nonzero; the shape has no embedding */
} cv_sage_pass;

/* Sets `loss` to the sum of the seeds' cross-entropies, and fills `gradient`. A seed edge's is the
 * mean over it and its negatives. */
covey_status cv_sage_gradient(const cv_sage_pass *pass, cv_sage_space *space, float *gradient,
                              double *loss);
void cv_sage_space_free(cv_sage_space *space);

#endif
