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

#endif
