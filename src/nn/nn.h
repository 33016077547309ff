/* Neural networks. */
#ifndef CV_NN_NN_H
#define CV_NN_NN_H

#include "nn/cpu/kernels.h"
#include "nn/cpu/matmul.h"
#include "nn/cpu/skipping.h"
#include "nn/formulas.h"

#endif
