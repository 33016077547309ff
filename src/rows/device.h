/* What other folders' GPU kernels may use from this one. It is valid as C and as CUDA. */
#ifndef CV_ROWS_DEVICE_H
#define CV_ROWS_DEVICE_H

#include "rows/cuda/kernels.h"

#endif
