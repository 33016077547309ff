/* Turns correlated features to their principal axes, each with a variance of 1. Adagrad scales each
 * weight by itself, and so would crawl along the axes in which such features differ. */
#ifndef CV_TRAIN_LINEAR_WHITEN_H
#define CV_TRAIN_LINEAR_WHITEN_H

#include "base/base.h"

#define CV_MOST_WHITENED 128
/* Added to each axis's variance, so that one without any is not blown up. */
#define CV_WHITEN_FLOOR 1e-4

/* `matrix` comes as the covariance of `count` features, and leaves with a row per feature and a
 * column per axis, each scaled by the axis's factor, which goes into `factors`. */
covey_status cv_whiten(size_t count, double *matrix, double *factors);

#endif
