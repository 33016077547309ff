/* What other folders' GPU kernels may use from this one. It is valid as C and as CUDA. */
#ifndef CV_GRAPH_DEVICE_H
#define CV_GRAPH_DEVICE_H

#include "graph/store/cuda/column.h"

#endif
