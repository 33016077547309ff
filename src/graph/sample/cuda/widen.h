/* Turns a sample's arrays into the 64-bit indices of a tensor. */
#ifndef CV_GRAPH_SAMPLE_CUDA_WIDEN_H
#define CV_GRAPH_SAMPLE_CUDA_WIDEN_H

#include <stdint.h>

/* A thread writes one of `locals`, or without them the id in one of `handles`. */
typedef struct cv_widen_indices_args {
    const int32_t *locals;
    const uint64_t *handles;
    int64_t *to;
} cv_widen_indices_args;

#endif
