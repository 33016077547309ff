/* A network's loss on its first slice, worked out in doubles from the formulas in nn/layer.h. */
#ifndef CV_TESTS_NN_PLAIN_H
#define CV_TESTS_NN_PLAIN_H

#include "nn/network.h"

/* `values` is laid out as network_run's results are. No layer may be wider than 12. */
double plain_loss(const network *self, const double *values);

#endif
