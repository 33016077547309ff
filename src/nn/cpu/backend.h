/* The operations that both backends of the CPU have. */
#ifndef CV_NN_CPU_BACKEND_H
#define CV_NN_CPU_BACKEND_H

#include "nn/backend.h"

covey_status cv_cpu_prepare(cv_nn_space *space, cv_network *network);
void cv_cpu_update(cv_nn_space *space, cv_update step);

#endif
