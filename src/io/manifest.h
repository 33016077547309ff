/* JSON files, and manifests: JSON objects that carry a format, a version and their own checksum. */
#ifndef CV_IO_MANIFEST_H
#define CV_IO_MANIFEST_H

#include "base/base.h"

#include <jansson.h>

#define CV_JSON_MAX_BYTES ((size_t)256 << 20)

/* Replaces the file durably, and takes over `value`. NULL stands for a failed allocation. */
covey_status cv_json_write(const char *path, json_t *value);
covey_status cv_json_read(const char *path, json_t **value);

/* A JSON string of any C string: bytes that are not UTF-8 become question marks. */
json_t *cv_json_text(const char *text);

/* An object's member, or "" or 0 where it is absent or of another type. */
static inline const char *cv_json_get_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

static inline int64_t cv_json_get_integer(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

/* Replaces the file durably. A NULL `body` stands for a failed allocation. */
covey_status cv_manifest_write(const char *path, const char *format, int version,
                               const json_t *body);
/* COVEY_ERR_INPUT if the file is missing or damaged, COVEY_ERR_MISMATCH if its version is above
 * `version`. */
covey_status cv_manifest_read(const char *path, const char *format, int version, json_t **body);

#endif
