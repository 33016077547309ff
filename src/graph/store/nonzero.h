/* A sparse row: its values that are not zero, by rising column, ended by one whose value is 0. */
#ifndef CV_GRAPH_STORE_NONZERO_H
#define CV_GRAPH_STORE_NONZERO_H

#include <stdint.h>

typedef struct cv_nonzero {
    uint32_t column;
    float value;
} cv_nonzero;

#endif
