/* NumPy's .npy files. */
#ifndef CV_IO_NPY_H
#define CV_IO_NPY_H

#include "base/base.h"

#define CV_NPY_MOST_HEADER_BYTES 4096

/* An array of at most two dimensions; one of fewer has a single column. */
typedef struct cv_npy {
    char kind; /* 'f', 'i', 'u' or 'b' */
    int item_bytes;
    bool big_endian;
    bool column_major;
    uint64_t rows;
    uint64_t columns;
    size_t header_bytes;
} cv_npy;

bool cv_npy_is(const void *start, size_t bytes);

/* Reads the header from a file's first `bytes` bytes. */
covey_status cv_npy_parse(const char *path, const void *start, size_t bytes, cv_npy *npy);

/* The value of the item that starts at `item`. */
double cv_npy_value(const cv_npy *npy, const void *item);
/* The same with all its digits. Returns false unless it has a type of integers, and fits. */
bool cv_npy_integer(const cv_npy *npy, const void *item, int64_t *value);

/* Covey's own headers have a fixed size, so one can be written after its data. */
#define CV_NPY_HEADER_BYTES 128

/* A little-endian, row-major header. With 0 columns the array has one dimension. */
void cv_npy_header(char kind, int item_bytes, uint64_t rows, uint64_t columns, char *header);

#endif
