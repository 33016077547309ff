/* GraphSAGE's forward and backward pass over one slice's sample. */
#ifndef CV_TRAIN_SAGE_GRADIENT_H
#define CV_TRAIN_SAGE_GRADIENT_H

#include "train/kernels.h"
#include "train/sage/model.h"

/* One thread's workspace. It starts zeroed. */
typedef struct cv_sage_space {
    /* By layer, as floats or bf16; but the last layer's outputs are always floats. */
    cv_bytes inputs[COVEY_MAX_HOPS]; /* each node's row beside its neighbours' mean */
    cv_bytes outputs[COVEY_MAX_HOPS];
    cv_floats input_gradients[2]; /* by the layer's parity */
    cv_floats tile;
    cv_floats row;
    CV_VECTOR(cv_bf16) narrow_tile;
    cv_floats pair_gradients;
    CV_VECTOR(const void *) rows;
    cv_uint32s reader_starts;
    CV_VECTOR(const float *) readers;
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
    bool is_bf16; /* the products' operands are, and so are the features and the hidden rows */
} cv_sage_pass;

/* Sets `loss` to the sum of the seeds' cross-entropies, and fills `gradient`. A seed edge's is the
 * mean over it and its negatives. */
covey_status cv_sage_gradient(const cv_sage_pass *pass, cv_sage_space *space, float *gradient,
                              double *loss);
void cv_sage_space_free(cv_sage_space *space);

#endif
