/* Graph networks: their layers and shapes, and the backends that compute them. */
#ifndef CV_NN_NN_H
#define CV_NN_NN_H

#include "nn/backend.h"
#include "nn/cpu/kernels.h"
#include "nn/cpu/matmul.h"
#include "nn/cuda/loss.h"
#include "nn/factors.h"
#include "nn/infer/infer.h"
#include "nn/pieces.h"
#include "nn/shared_rows.h"

static inline const cv_nn_backend *cv_nn_backend_for(const cv_shape *shape, bool on_gpu)
{
    if (shape->is_fused)
        return on_gpu ? &cv_nn_cuda : &cv_nn_cpu;
    return on_gpu ? &cv_nn_composed_cuda : &cv_nn_composed_cpu;
}

#endif
