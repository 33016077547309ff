/* What other folders' GPU kernels may use from this one. It is valid as C and as CUDA. */
#ifndef CV_GPU_DEVICE_H
#define CV_GPU_DEVICE_H

#include "gpu/kernel.h"
#include "gpu/runtime.h"

#endif
