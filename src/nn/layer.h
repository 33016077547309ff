/* The kinds of layer. A kind only describes itself: every backend computes it from that
 * description, in training and in inference alike.
 *
 * With x for the rows of the layer before, a layer makes two terms for node i:
 *
 *     own  = own[i] * x[i]
 *     mean = mean[i] * (the average of sent[j] * x[j] over i's sampled neighbours j)
 *
 * It multiplies them by its weights, and adds a bias. ReLU and dropout follow every layer but the
 * last. */
#ifndef CV_NN_LAYER_H
#define CV_NN_LAYER_H

#include "nn/formulas.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct cv_layer_kind {
    const char *name; /* in `covey train NAME`, and in the model's file */
    const char *title;
    /* 2 if each term has a matrix of weights, and 1 if the terms are added and share one. */
    size_t matrices;
    /* PyG's names for the matrices, and then for the bias. */
    const char *tensors[3];
    /* The first values are uniform, and at most this far from zero. */
    double (*initial_bound)(size_t in, size_t out, bool of_bias);
    /* Optional: without it, every factor is 1. `degree` counts all edges that lead to the node,
     * sampled or not, and `loops` those among them that start there too. */
    cv_factors (*factors)(size_t degree, size_t loops);
} cv_layer_kind;

/* It ends in NULL. */
extern const cv_layer_kind *const cv_layer_kinds[];

/* NULL if there is none. */
const cv_layer_kind *cv_layer_kind_named(const char *name);

#endif
