/* safetensors files of float32 tensors. */
#ifndef CV_IO_SAFETENSORS_H
#define CV_IO_SAFETENSORS_H

#include "base/base.h"

#include <jansson.h>

typedef struct cv_tensor {
    char name[64];
    size_t rows;
    size_t columns; /* 0 for a vector of `rows` values */
    const void *values;
    bool is_stacked; /* the matrix has a first dimension of 1 before these two */
} cv_tensor;

/* `metadata` is an object of strings; a checksum of it and of the values is added as "checksum". */
covey_status cv_safetensors_write(const char *path, const json_t *metadata,
                                  const cv_tensor *tensors, size_t count);

/* The same for values that come in pieces: beginning writes the header and the tensors that have
 * their values, and those of the others, which must be the last, are then appended. */
typedef struct cv_safetensors_writer {
    cv_hasher hash;
    cv_new_file file;
    json_t *header;
} cv_safetensors_writer;

covey_status cv_safetensors_begin(cv_safetensors_writer *writer, const char *path,
                                  const json_t *metadata, const cv_tensor *tensors, size_t count);
covey_status cv_safetensors_append(cv_safetensors_writer *writer, const void *values, size_t bytes);
/* After a begin that succeeded: publishes the file if `status` is COVEY_OK, or discards it. */
covey_status cv_safetensors_end(cv_safetensors_writer *writer, covey_status status);

/* For tensors of other types: writes `header` at the file's start, for the values to follow. */
covey_status cv_safetensors_write_header(const json_t *header, cv_new_file *file);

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

/* A member of the metadata, or "" if there is none. */
const char *cv_safetensors_text(const cv_safetensors *reader, const char *name);
/* Fails with COVEY_ERR_MISMATCH unless "covey_format" and "covey_version" are these. */
covey_status cv_safetensors_check_format(const cv_safetensors *reader, const char *format,
                                         const char *version);

/* Fills in the shape and values of the tensor that `tensor` names. The values may be unaligned. */
covey_status cv_safetensors_find(const cv_safetensors *reader, cv_tensor *tensor);
/* The same for a tensor that must have the shape given. */
covey_status cv_safetensors_expect(const cv_safetensors *reader, cv_tensor *tensor);

/* The source may be unaligned. */
void cv_tensor_transpose(const void *from, size_t rows, size_t columns, float *to);

#endif
