/* The table of buffers and operations through which graph networks are computed. There is one for
 * the CPU, one for NVIDIA GPUs, and a plain one that the tests hold the others against.
 *
 * Unless a comment says otherwise, the arrays here are in the backend's memory and belong to the
 * caller. An operation may only queue its work: a copy waits for the results. */
#ifndef CV_NN_BACKEND_H
#define CV_NN_BACKEND_H

#include "graph/graph.h"
#include "nn/shape.h"

/* What all slices of a step share. */
typedef struct cv_network {
    const cv_shape *shape;
    const float *parameters; /* in the backend's layout */
    bool is_bf16;            /* the products' operands are, and dense features are rounded to it */
    double dropout;

    bool has_sparse_features; /* if the backend takes them: `feature_rows` lead to cv_nonzero */
    cv_gpu_graph *graph;      /* on a GPU: for inference */
    cv_gpu_column features;   /* on a GPU: for inference, and for the passes that bring none */
    cv_gpu_column factors;    /* on a GPU: for inference */

    /* These start zeroed, and `prepare` sets them. */
    uint64_t version;
    cv_bf16 *rounded;
} cv_network;

/* One slice's sample, and where its gradients go. Nodes are in order of hop, so each layer works on
 * a prefix of them: the last layer on the seeds, the one before on the seeds and the first hop, and
 * so on. */
typedef struct cv_pass {
    const int64_t *node_counts; /* the seeds, and then what each hop added; in main memory */
    const int64_t *edge_counts; /* by hop; in main memory */
    const int64_t *offsets;     /* node i has the edges from offsets[i] to offsets[i + 1] */
    const int32_t *neighbors;   /* by edge */
    const int32_t *centers;     /* on a GPU: by edge, the node that has it */

    /* By node. On a GPU, the features are either packed or found by the nodes' handles. */
    const float *const *feature_rows;
    const float *features;
    const uint64_t *handles;
    const cv_factors *factors; /* NULL if the kind has none */
    const float *embeddings;

    /* For the loss. */
    size_t samples;     /* the seed nodes or seed edges */
    const void *labels; /* by seed, of a type that the task chooses */
    size_t pairs;       /* the seed edges, and then their negatives */
    const int32_t *sources;
    const int32_t *targets; /* on a GPU they must follow the sources */
    double loss_scale;      /* the gradient is that of the loss times this */

    uint64_t dropout_key;
    float *gradient; /* of the parameters, followed by the loss; it starts zeroed */
    float *embedding_gradients;
} cv_pass;

/* How many nodes layer `l` gives an output. The features and embeddings count as layer -1. */
static inline size_t cv_pass_rows(const cv_pass *pass, const cv_shape *shape, int l)
{
    size_t rows = 0;
    for (int hop = 0; hop < shape->depth - l; hop++)
        rows += (size_t)pass->node_counts[hop];
    return rows;
}

/* A workspace, which one thread uses at a time. */
typedef struct cv_nn_space {
    const struct cv_nn_backend *backend;
    cv_gpu_queue *queue; /* on a GPU; it owns the buffers */
    cv_arena arena;      /* owns the buffers in main memory */
    void *state;         /* the backend's */

    /* What the operations work on. */
    const cv_network *network;
    const cv_pass *passes;
    size_t count;
} cv_nn_space;

typedef struct cv_nn_loss {
    /* Returns the sum of a slice's losses, and writes its gradient into the zeroed `gradients`.
     * Both arrays have a row of `width` for each seed node, in main memory. */
    double (*on_host)(const cv_pass *pass, const float *outputs, size_t width, float *gradients);
    /* Optional: the same for all passes of a space on a GPU. */
    covey_status (*on_gpu)(cv_nn_space *space);
} cv_nn_loss;

/* The network over all edges of a graph, without dropout and in floats. */
typedef struct cv_inference {
    covey_graph *graph;
    bool held_out_only; /* only the validation and test nodes need outputs */
    /* Collective: fetches embeddings by node id, if the shape has them. */
    covey_status (*pull)(void *context, covey_ids ids, float *rows);
    void *context;
} cv_inference;

/* A row for each of this worker's own nodes, part after part, in main memory. */
typedef struct cv_outputs {
    const covey_part_nodes *parts;
    size_t part_count;
    float *values; /* the caller frees it */
    size_t stride;
} cv_outputs;

typedef struct cv_nn_backend {
    size_t most_passes; /* that its operations take at once */
    bool takes_sparse_features;
    size_t state_bytes;
    void (*free_state)(void *state); /* optional: frees what the state points to */

    /* Optional, for memory other than main memory. See cv_nn_allocate and cv_nn_copy. */
    covey_status (*allocate)(cv_nn_space *space, size_t bytes, void *buffer);
    covey_status (*copy)(cv_nn_space *space, void *to, const void *from, size_t bytes);

    /* Optional, for a layout of the parameters other than the shape's: its length, and the
     * conversions of a vector in main memory. */
    size_t (*length)(const cv_shape *shape);
    void (*pack)(const cv_shape *shape, const float *plain, float *packed);
    void (*unpack)(const cv_shape *shape, const float *packed, float *plain);

    /* Optional. It must follow each change of the parameters, before a pass in any space. */
    covey_status (*prepare)(cv_nn_space *space, cv_network *network);
    /* cv_nn_gradients calls these: forward from layer 0 up, the loss, and then back down. */
    covey_status (*forward)(cv_nn_space *space, int l);
    covey_status (*loss)(cv_nn_space *space, const cv_nn_loss *loss);
    covey_status (*backward)(cv_nn_space *space, int l);
    void (*update)(cv_nn_space *space, cv_update update);
    /* Optional, and collective. A node's outputs have the same bits whichever worker owns it. */
    covey_status (*infer)(cv_nn_space *space, const cv_network *network,
                          const cv_inference *inference, cv_outputs *outputs);
} cv_nn_backend;

extern const cv_nn_backend cv_nn_reference;
extern const cv_nn_backend cv_nn_cpu;
extern const cv_nn_backend cv_nn_cuda;

/* Only a GPU's backend takes a queue, which must outlive the space. */
covey_status cv_nn_open(const cv_nn_backend *backend, cv_gpu_queue *queue, cv_nn_space *space);
/* The space may also be zeroed, or have failed to open. */
void cv_nn_close(cv_nn_space *space);

/* Sets the pointer at `buffer` to zeroed room, which lasts at least as long as the space. */
covey_status cv_nn_allocate(cv_nn_space *space, size_t bytes, void *buffer);
/* To or from main memory. It waits for the space's earlier work, and for the copy. */
covey_status cv_nn_copy(cv_nn_space *space, void *to, const void *from, size_t bytes);

/* Fills in each pass's gradients and loss. They have the same bits whichever passes go with it. */
covey_status cv_nn_gradients(cv_nn_space *space, const cv_network *network, const cv_nn_loss *loss,
                             const cv_pass *passes, size_t count);

/* Collective: as cv_graph_keep_sparse. Beside an embedding, features stay dense. */
covey_status cv_nn_keep_sparse(covey_graph *graph, const cv_shape *shape, bool *is_sparse);

#endif
