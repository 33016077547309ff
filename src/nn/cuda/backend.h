/* The operations that both backends of a GPU have. */
#ifndef CV_NN_CUDA_BACKEND_H
#define CV_NN_CUDA_BACKEND_H

#include "nn/backend.h"

covey_status cv_gpu_nn_allocate(cv_nn_space *space, size_t bytes, void *buffer);
covey_status cv_gpu_nn_copy(cv_nn_space *space, void *to, const void *from, size_t bytes);
void cv_gpu_nn_update(cv_nn_space *space, cv_update step);

#endif
