/* Reads the tensors of a Python state without Python; docs/reference/formats.md has the layout. */
#ifndef CV_IO_PYTHON_STATE_H
#define CV_IO_PYTHON_STATE_H

#include "base/base.h"

#include <jansson.h>

/* Starts zeroed, and ends with json_decref(header). */
typedef struct cv_python_state {
    const char *place; /* for errors */
    json_t *header;    /* numbers other than integers read as 0 */
    cv_mapping arrays;
} cv_python_state;

typedef struct cv_python_tensor {
    const char *dtype; /* as safetensors names it */
    size_t item_bytes;
    json_t *shape;
    cv_mapping values;
} cv_python_tensor;

/* `place` and the bytes must outlive the state. Fails with COVEY_ERR_INPUT if they are malformed,
 * and with COVEY_ERR_MISMATCH if a later Covey wrote them. */
covey_status cv_python_state_open(const char *place, cv_mapping bytes, cv_python_state *state);

/* A value's kind, such as "tensor" or "dict", or "" for a JSON scalar. */
const char *cv_python_kind(const json_t *value);
/* The list of a mapping's [key, value] pairs, or NULL for any other kind. */
json_t *cv_python_pairs(const json_t *value);
/* For a value of the kind "tensor", which errors call `name`. The tensor points into the state.
 * Fails with COVEY_ERR_INPUT if it is malformed, or if safetensors lacks its type. */
covey_status cv_python_tensor_read(const cv_python_state *state, const char *name,
                                   const json_t *value, cv_python_tensor *tensor);

#endif
