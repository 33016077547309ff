/* The arguments of the networks' kernels. Each set is for one slice.
 *
 * Most threads work on a quad: four columns of one row. Every sum is made by one thread, in an
 * order that the sample fixes. An operand is a matrix that a product reads, of floats or of bf16.
 */
#ifndef CV_NN_CUDA_KERNELS_H
#define CV_NN_CUDA_KERNELS_H

#include "graph/device.h"
#include "nn/formulas.h"

#define CV_QUAD 4
/* A layer's input ends in a 1 and then zeros, which makes its bias one more row of its weights. */
#define CV_BIAS_COLUMNS 8

typedef struct cv_gpu_operand {
    void *values;
    size_t stride;
    bool is_bf16;
} cv_gpu_operand;

/* The rows that a layer reads: `values`, or without those a graph's features. */
typedef struct cv_gpu_source {
    const float *values;
    size_t stride;
    size_t width;
    cv_gpu_column features;
    const uint64_t *handles; /* by local id, for the features of a sample */

    /* If the layer has factors: by local id in a sample, and by part and row in a whole graph. */
    const cv_factors *factors;
    const cv_factors *const *factor_parts;
    int part_bits;

    /* A hidden layer's outputs are stored as they are, and activated whenever they are read. */
    bool is_hidden;
    cv_dropout dropout;
    uint64_t dropout_key;
} cv_gpu_source;

/* Where a node's terms go in a layer's input: side by side, or with one matrix added up. */
typedef struct cv_gpu_terms {
    cv_gpu_operand input;
    size_t first_column;
    size_t matrices;
    size_t width; /* the columns of each */
    size_t count; /* of nodes; the rows after them are zeroed */
    bool is_last; /* the bias columns follow */
} cv_gpu_terms;

typedef struct cv_aggregate_sample_args {
    cv_gpu_source from;
    cv_gpu_terms to;
    const int64_t *offsets;
    const int32_t *neighbors;
} cv_aggregate_sample_args;

/* The same over all neighbours, for the nodes from id `first` on. `from.values` is by id. */
typedef struct cv_aggregate_graph_args {
    cv_gpu_source from;
    cv_gpu_terms to;
    size_t first;
    const uint32_t *const *places;
    const int64_t *const *offsets;
    const uint64_t *const *neighbors;
} cv_aggregate_graph_args;

/* For each node, the readers of its row in rising order: from starts[node] to starts[node + 1]. */
typedef struct cv_gpu_readers {
    const uint32_t *starts;
    const uint32_t *readers;
} cv_gpu_readers;

typedef struct cv_list_reads_args {
    const int32_t *nodes;
    const int32_t *readers; /* NULL numbers them in turn */
    uint32_t first_key;     /* the slices' nodes are numbered end to end */
    uint32_t *keys;
    uint32_t *values;
} cv_list_reads_args;

typedef struct cv_find_starts_args {
    const uint32_t *sorted_keys;
    size_t count;
    uint32_t *starts;
} cv_find_starts_args;

/* The reverse of aggregation. A row has `to.stride` columns, and those past `width` get zeros. */
typedef struct cv_gather_gradient_args {
    const float *input_gradient; /* the terms of each of `reader_count` rows */
    size_t matrices;
    size_t width;
    size_t reader_count;
    const int64_t *offsets;
    cv_gpu_readers readers;
    cv_gpu_source outputs; /* of the layer before, if it is hidden */
    cv_gpu_operand to;
    size_t count;
} cv_gather_gradient_args;

/* A thread for each row of `to`. */
typedef struct cv_cross_entropy_args {
    const float *logits; /* with the stride of `to` */
    size_t classes;
    size_t count;
    const int32_t *labels;
    float scale;
    cv_gpu_operand to;
    double *losses;
} cv_cross_entropy_args;

typedef struct cv_gpu_pairs {
    const float *outputs;
    size_t stride;
    const int32_t *ends; /* the sources, and then the targets */
    size_t count;
    float *slopes; /* by pair: the gradient of its logit */
} cv_gpu_pairs;

typedef struct cv_score_pairs_args {
    cv_gpu_pairs pairs;
    size_t edge_count; /* the other pairs are negatives */
    double scale;
    double *losses;
} cv_score_pairs_args;

typedef struct cv_gather_pairs_args {
    cv_gpu_pairs pairs;
    cv_gpu_readers readers; /* places in `ends` */
    cv_gpu_operand to;
    size_t count;
} cv_gather_pairs_args;

/* Thread i replaces loss i by the sum of every `threads`th from it on. */
typedef struct cv_fold_losses_args {
    double *losses;
    size_t count;
    size_t threads;
    float *total; /* with one thread */
} cv_fold_losses_args;

typedef struct cv_adam_step_args {
    cv_update step;
} cv_adam_step_args;

typedef struct cv_narrow_args {
    const float *from;
    uint16_t *to;
} cv_narrow_args;

/* The ids count up from `first`. */
typedef struct cv_count_ids_args {
    int64_t first;
    int64_t *ids;
} cv_count_ids_args;

#endif
