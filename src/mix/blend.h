/* The mixer's arithmetic, on floats or doubles. */
#ifndef CV_MIX_BLEND_H
#define CV_MIX_BLEND_H

#include <covey/group.h>

/* out = (weights[0] * terms[0] + weights[1] * terms[1] + ...) / divisor, where NULL weights are all
 * 1 and `out` may be one of the terms. */
void cv_blend(covey_dtype dtype, const void *const *terms, const double *weights, int term_count,
              double divisor, size_t count, void *out);

/* values = scale * result + (values - before), where NULL for `before` leaves out the bracket and
 * `result` may be `values`. */
void cv_blend_back(covey_dtype dtype, const void *result, double scale, const void *before,
                   size_t count, void *values);

#endif
