/* Jacobi's method: rotations of two axes at a time, until the covariance is diagonal. */
#include "train/linear/whiten.h"

#include "base/base.h"

#include <math.h>

#define MOST_SWEEPS 30
#define NEGLIGIBLE 1e-9

static void rotate(double *first, double *second, size_t count, size_t stride, double cosine,
                   double sine)
{
    for (size_t i = 0; i < count * stride; i += stride) {
        double turned = cosine * first[i] - sine * second[i];
        second[i] = sine * first[i] + cosine * second[i];
        first[i] = turned;
    }
}

/* Returns whether it changed anything. */
static bool sweep(size_t count, double *covariance, double *axes)
{
    bool changed = false;
    for (size_t p = 0; p < count; p++) {
        for (size_t q = p + 1; q < count; q++) {
            if (fabs(covariance[p * count + q]) < NEGLIGIBLE)
                continue;
            double ratio = (covariance[q * count + q] - covariance[p * count + p]) /
                           (2 * covariance[p * count + q]);
            double tangent = copysign(1, ratio) / (fabs(ratio) + sqrt(1 + ratio * ratio));
            double cosine = 1 / sqrt(1 + tangent * tangent);
            rotate(covariance + p, covariance + q, count, count, cosine, tangent * cosine);
            rotate(covariance + p * count, covariance + q * count, count, 1, cosine,
                   tangent * cosine);
            rotate(axes + p, axes + q, count, count, cosine, tangent * cosine);
            changed = true;
        }
    }
    return changed;
}

covey_status cv_whiten(size_t count, double *matrix, double *factors)
{
    double *axes;
    CV_TRY(CV_NEW(axes, count * count));
    for (size_t i = 0; i < count; i++)
        axes[i * count + i] = 1;
    for (int sweeps = 0; sweeps < MOST_SWEEPS && sweep(count, matrix, axes); sweeps++)
        continue;
    for (size_t axis = 0; axis < count; axis++)
        factors[axis] = 1 / sqrt(fmax(matrix[axis * count + axis], 0) + CV_WHITEN_FLOOR);
    for (size_t i = 0; i < count * count; i++)
        matrix[i] = axes[i] * factors[i % count];
    free(axes);
    return COVEY_OK;
}
