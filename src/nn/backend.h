/* The table of buffers and operations through which graph networks are computed. The CPU and NVIDIA
 * GPUs have two each: one fuses the stages of the simplest networks, and one composes any network
 * of smaller operations. The tests hold the fused ones against a plain one.
 *
 * Unless a comment says otherwise, the arrays here are in the backend's memory and belong to the
 * caller. An operation may only queue its work: a copy waits for the results. */
#ifndef CV_NN_BACKEND_H
#define CV_NN_BACKEND_H

#include "nn/outputs.h"

/* What all slices of a step share. */
typedef struct cv_network {
    const cv_shape *shape;
    const float *parameters; /* in the backend's layout */
    bool is_bf16;            /* the products' operands are, and dense features are rounded to it */
    double dropout;
    bool adds_node_by_node; /* keeps the first release's order of sums, which has no families */

    bool has_sparse_features; /* if the backend takes them: `feature_rows` lead to cv_nonzero */
    cv_gpu_graph *graph;      /* on a GPU: for inference */
    cv_gpu_column features;   /* on a GPU: for inference, and for the passes that bring none */
    cv_gpu_column factors;    /* on a GPU: for inference */

    /* These start zeroed, and `prepare` sets them. */
    uint64_t version;
    cv_bf16 *rounded;
} cv_network;

/* A sample's nodes of one type. They are in order of hop, so each layer works on a prefix of them:
 * the last layer on the seeds, the one before on the seeds and the first hop, and so on. */
typedef struct cv_pass_nodes {
    const int64_t *counts; /* the seeds, and then what each hop added; in main memory */
    const int64_t *ids;    /* in main memory; only cv_shared_rows_find needs them */
    /* On a GPU, the features are either packed or found by the nodes' handles. */
    const float *const *feature_rows;
    const float *features;
    const uint64_t *handles;
    const cv_factors *factors; /* cv_factor_count for each, or NULL if the kind has none */
    const float *embeddings;
    float *embedding_gradients;
} cv_pass_nodes;

/* Its edges of one type. */
typedef struct cv_pass_edges {
    const int64_t *counts;    /* by hop; in main memory */
    const int64_t *offsets;   /* node i has the edges from offsets[i] to offsets[i + 1] */
    const int32_t *neighbors; /* by edge */
    const int32_t *centers;   /* on a GPU: by edge, the node that has it */
} cv_pass_edges;

/* One slice's sample, and where its gradients go. */
typedef struct cv_pass {
    cv_pass_nodes *nodes; /* by type; these two lists are in main memory */
    cv_pass_edges *edges;

    /* For the loss. */
    size_t samples;     /* the seed nodes or seed edges */
    const void *labels; /* by seed of the target type, in a form that the task chooses */
    size_t pairs;       /* the seed edges, and then their negatives */
    const int32_t *sources;
    const int32_t *targets; /* on a GPU they must follow the sources */
    double loss_scale;      /* the gradient is that of the loss times this */

    /* Optional: cv_shared_rows_find sets these. */
    const struct cv_shared_rows *shared;
    const uint32_t *shared_places; /* by row of the first layer: a shared row, or CV_UNSHARED */

    uint64_t dropout_key;
    float *gradient; /* of the parameters, followed by the loss; it starts zeroed */
} cv_pass;

/* How many nodes of a type layer `l` gives an output. The inputs are for all of them. */
static inline size_t cv_pass_rows(const cv_pass *pass, const cv_shape *shape, int type, int l)
{
    size_t rows = 0;
    for (int hop = 0; hop < shape->depth - CV_MAX(l, CV_INPUTS); hop++)
        rows += (size_t)pass->nodes[type].counts[hop];
    return rows;
}

/* A workspace, which one thread uses at a time. */
typedef struct cv_nn_space {
    const struct cv_nn_backend *backend;
    cv_gpu_queue *queue; /* on a GPU; it owns the buffers */
    cv_arena arena;      /* owns the buffers in main memory */
    void *state;         /* the backend's */
    cv_floats scratch;   /* the loss's */
    cv_bytes copies;

    /* What the operations work on. */
    const cv_network *network;
    const cv_pass *passes;
    size_t count;
} cv_nn_space;

/* The last layer's rows in main memory, by a pair's end. Where both ends have one type, or the
 * seeds are nodes, the two are the same. */
typedef struct cv_loss_rows {
    size_t width;
    size_t stride;
    size_t counts[2];
    const float *outputs[2];
    float *gradients[2]; /* they start zeroed */
    cv_floats *scratch;
} cv_loss_rows;

typedef struct cv_nn_loss {
    /* Gives the sum of a slice's losses, and writes its gradient. The pass's labels and pairs are
     * in main memory too. */
    covey_status (*on_host)(const struct cv_nn_loss *self, const cv_pass *pass,
                            const cv_loss_rows *rows, double *loss);
    /* Optional: the same for all passes of a fused network on a GPU. Without it, the rows make the
     * trip to main memory. */
    covey_status (*on_gpu)(cv_nn_space *space);
    size_t label_bytes;  /* of a seed */
    const void *context; /* for `on_host` */
} cv_nn_loss;

typedef struct cv_nn_backend {
    size_t most_passes; /* that its operations take at once */
    bool takes_sparse_features;
    size_t state_bytes;
    const struct cv_ops *ops;        /* of a backend for composed networks */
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
    /* Optional, for dense features: computes one tile of the rows that passes have in common. */
    covey_status (*share)(cv_nn_space *space, const cv_network *network,
                          struct cv_shared_rows *shared, size_t tile);
    /* cv_nn_gradients calls these: forward from layer 0 up, the loss, and then back down. */
    covey_status (*forward)(cv_nn_space *space, int l);
    covey_status (*loss)(cv_nn_space *space, const cv_nn_loss *loss);
    covey_status (*backward)(cv_nn_space *space, int l);
    void (*update)(cv_nn_space *space, cv_update update);
    /* Optional, and collective: cv_infer on the backend's device. */
    covey_status (*infer)(cv_nn_space *space, const cv_network *network,
                          const cv_inference *inference, cv_outputs *outputs);
} cv_nn_backend;

/* For fused networks. */
extern const cv_nn_backend cv_nn_reference;
extern const cv_nn_backend cv_nn_cpu;
extern const cv_nn_backend cv_nn_cuda;
/* For all others. */
extern const cv_nn_backend cv_nn_composed_cpu;
extern const cv_nn_backend cv_nn_composed_cuda;

/* Only a GPU's backend takes a queue, which must outlive the space. */
covey_status cv_nn_open(const cv_nn_backend *backend, cv_gpu_queue *queue, cv_nn_space *space);
/* The space may also be zeroed, or have failed to open. */
void cv_nn_close(cv_nn_space *space);

/* Sets the pointer at `buffer` to zeroed room, which lasts at least as long as the space. */
covey_status cv_nn_allocate(cv_nn_space *space, size_t bytes, void *buffer);
/* To or from main memory. It waits for the space's earlier work, and for the copy. */
covey_status cv_nn_copy(cv_nn_space *space, void *to, const void *from, size_t bytes);

/* These do what the backend's optional members do, or else what is right without them. */
size_t cv_nn_length(const cv_nn_backend *backend, const cv_shape *shape);
void cv_nn_pack(const cv_nn_backend *backend, const cv_shape *shape, const float *plain,
                float *packed);
void cv_nn_unpack(const cv_nn_backend *backend, const cv_shape *shape, const float *packed,
                  float *plain);
covey_status cv_nn_prepare(cv_nn_space *space, cv_network *network);

/* Fills in each pass's gradients and loss. They have the same bits whichever passes go with it. */
covey_status cv_nn_gradients(cv_nn_space *space, const cv_network *network, const cv_nn_loss *loss,
                             const cv_pass *passes, size_t count);

/* Calls `loss->on_host` for the one pass of a fused network in main memory. */
covey_status cv_nn_loss_in_place(cv_nn_space *space, const cv_nn_loss *loss, const float *outputs,
                                 float *gradients);
/* Calls it for any pass whose labels and pairs, like `rows`, are in the backend's
 * memory. */
covey_status cv_nn_loss_by_copy(cv_nn_space *space, const cv_nn_loss *loss, const cv_pass *pass,
                                const cv_loss_rows *rows, float *total);

#endif
