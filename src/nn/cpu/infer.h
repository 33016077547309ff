#ifndef CV_NN_CPU_INFER_H
#define CV_NN_CPU_INFER_H

#include "nn/backend.h"

/* The operation of cv_nn_backend. It uses all of the group's threads, and no space. */
covey_status cv_cpu_infer(cv_nn_space *space, const cv_network *network,
                          const cv_inference *inference, cv_outputs *outputs);

#endif
