/* The GPU's forms of the tasks' losses, for cv_nn_loss. */
#ifndef CV_NN_CUDA_LOSS_H
#define CV_NN_CUDA_LOSS_H

#include "nn/backend.h"

/* The labels are int32 classes. */
covey_status cv_gpu_cross_entropy(cv_nn_space *space);
/* The logistic loss of the pairs' dot products. */
covey_status cv_gpu_pair_loss(cv_nn_space *space);
/* Any other loss, through main memory. */
covey_status cv_gpu_loss_on_host(cv_nn_space *space, const cv_nn_loss *loss);

#endif
