/* A small graph, a network on it and a few slices' samples, to give to any backend. */
#ifndef CV_TESTS_NN_NETWORK_H
#define CV_TESTS_NN_NETWORK_H

#include "support.h"

#include "train/gnn/task.h"

#define NODES 600
#define OTHER_NODES 90
#define CLASSES 5
#define SLICES 3

typedef struct variant {
    const cv_task *task; /* NULL for classes */
    size_t classes;      /* 0 for CLASSES */
    bool is_weighted;    /* the classes are */
    bool is_typed;       /* there is a second type of node, with embeddings alone */
    int depth;
    size_t features;
    size_t embedding;
    size_t hidden;
    size_t heads;
    double dropout;
    bool is_bf16;
    bool is_sparse; /* most features are zero */
} variant;

typedef struct network {
    cv_arena arena;
    covey_group *group;
    covey_graph *graph;
    covey_neighbor_sampler *sampler;
    const cv_task *task;
    cv_nn_loss loss;
    cv_loss_context loss_context;
    cv_shape shape;
    cv_network given;  /* in main memory, as are the passes */
    float *embeddings; /* the table */
    cv_pass passes[SLICES];
    const covey_sample *samples[SLICES];
    bool shares_rows;   /* its samples are drawn by node, and its runs share their rows */
    size_t shared_rows; /* in the latest such run */
} network;

/* Every registered kind that is fused on a plain graph, and then made-up ones with the other
 * choices of matrices and factors. It is NULL past the last. */
const cv_layer_kind *kind_number(size_t number);

/* The graph has loops, and nodes without neighbours. */
void network_open(network *self, const cv_layer_kind *kind, variant chosen, int parts);
/* Draws the slices anew, and makes their passes. With a fan-out of -1, slice 0 has all nodes as its
 * seeds, in order. */
void network_sample(network *self, int fanout);
void network_close(network *self);

/* How many values the embeddings of a slice's nodes have. */
size_t embedding_values(const network *self, size_t slice);
/* Runs `count` slices from `first` on in one call. For each, `results` gets the gradient in the
 * shape's layout, then the loss, then the embeddings' gradients. */
void network_run(network *self, const cv_nn_backend *backend, size_t first, size_t count,
                 float **results);
/* The outputs of the target type over all edges, by node id. */
float *network_infer(network *self, const cv_nn_backend *backend);

/* Those of a backend's forward pass over a sample that leaves nothing out. It turns
 * dropout and bf16 off. */
float *network_forward_all(network *self, const cv_nn_backend *backend);

double relative_error(const float *found, const float *expected, size_t count);
float *floats_of(network *self, size_t count);
/* Opens a space, with a queue if the backend is the GPU's. */
void space_open(const cv_nn_backend *backend, cv_nn_space *space);
void space_close(cv_nn_space *space);
/* A copy in the backend's memory, or NULL for NULL. */
void *upload(cv_nn_space *space, const void *from, size_t bytes);

#endif
