/* What other folders' GPU kernels may use from this one. It is valid as C and as CUDA. */
#ifndef CV_BASE_DEVICE_H
#define CV_BASE_DEVICE_H

#include "base/bf16.h"
#include "base/portable.h"
#include "base/random.h"
#include "base/search.h"

#endif
