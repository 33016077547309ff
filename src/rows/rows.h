/* Rows that are spread over the workers. */
#ifndef CV_ROWS_ROWS_H
#define CV_ROWS_ROWS_H

#include "rows/copy.h"
#include "rows/cuda/exchanger.h"
#include "rows/exchanger.h"
#include "rows/partition.h"
#include "rows/pull.h"

#endif
