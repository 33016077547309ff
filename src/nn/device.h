/* What other folders' GPU kernels may use from this one. It is valid as C and as CUDA. */
#ifndef CV_NN_DEVICE_H
#define CV_NN_DEVICE_H

#include "nn/formulas.h"

#endif
