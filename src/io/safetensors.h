/* safetensors files of float32 tensors. */
#ifndef CV_IO_SAFETENSORS_H
#define CV_IO_SAFETENSORS_H

#include "base/file.h"

#include <jansson.h>

typedef struct cv_tensor {
    char name[64];
    size_t rows;
    size_t columns; /* 0 for a vector of `rows` values */
    const void *values;
} cv_tensor;

/* `metadata` is an object of strings; a checksum of it and of the values is added as "checksum". */
covey_status cv_safetensors_write(const char *path, const json_t *metadata,
                                  const cv_tensor *tensors, size_t count);

/* Starts zeroed. */
typedef struct cv_safetensors {
    const char *path;
    cv_mapping file;
    cv_mapping values;
    json_t *header;
    json_t *metadata;
} cv_safetensors;

/* Fails with COVEY_ERR_INPUT if the file is malformed or its checksum is wrong. `path` must outlive
 * the reader, which needs closing even then. */
covey_status cv_safetensors_open(const char *path, cv_safetensors *reader);
void cv_safetensors_close(cv_safetensors *reader);

/* Fills in the shape and values of the tensor that `tensor` names. The values may be unaligned. */
covey_status cv_safetensors_find(const cv_safetensors *reader, cv_tensor *tensor);

#endif
