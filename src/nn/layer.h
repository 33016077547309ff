/* The kinds of layer. A kind only describes itself: every backend computes it from that
 * description, in training and in inference alike.
 *
 * With x for the rows of the layer before, a layer makes these terms for node i:
 *
 *     own  = own[i] * x[i]
 *     mean = mean[i] * (the average of sent[j] * x[j] over i's sampled neighbours j)
 *
 * There is one mean for each type of edge that leads to the node. The layer multiplies the terms by
 * its weights, and adds a bias. ReLU and dropout follow every layer but the last. */
#ifndef CV_NN_LAYER_H
#define CV_NN_LAYER_H

#include "nn/formulas.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct cv_layer_kind {
    const char *name; /* in `covey train NAME`, and in the model's file */
    const char *title;
    /* 2 if each term has a matrix of weights, and 1 if they share one. In a typed graph they never
     * share. With 0 a layer only adds its terms up, and the own term is of the node's embedding. */
    size_t matrices;
    /* Each of several heads takes a mean of its own, in which learned scores weigh the neighbours.
     * Terms that share a matrix are then one mean, with the node among its own neighbours.
     * Dropout also drops edges from these means. */
    bool attends;
    /* PyG's names for the own term's matrix, the mean's, and the bias. */
    const char *tensors[3];
    /* With matrices: the first values are uniform, and at most this far from zero. */
    double (*initial_bound)(size_t in, size_t out, bool of_bias);
    /* Optional: without it, every factor is 1. `degree` counts all edges that lead to the node,
     * sampled or not, and `loops` those among them that start there too. The types of edge share
     * the factor `mean` in proportion to their edges. */
    cv_factors (*factors)(size_t degree, size_t loops);
} cv_layer_kind;

/* It ends in NULL. */
extern const cv_layer_kind *const cv_layer_kinds[];

/* NULL if there is none. */
const cv_layer_kind *cv_layer_kind_named(const char *name);

/* Glorot's bound for the weights, and zero for the bias. */
static inline double cv_glorot_bound(size_t in, size_t out, bool of_bias)
{
    return of_bias ? 0 : sqrt(6 / (double)(in + out));
}

#endif
