/* Numbers strings, such as a user's node ids or labels, in order of first appearance. */
#ifndef CV_IO_NAMES_H
#define CV_IO_NAMES_H

#include "base/base.h"

/* Starts zeroed. */
typedef struct cv_names {
    cv_idmap numbers;
    cv_bytes text;     /* the names, each ended by a zero byte */
    cv_int64s offsets; /* of the names in `text` */
} cv_names;

#define CV_NO_NAME CV_IDMAP_ABSENT

/* Both take "12.0" and "1.20e+01", as pandas and NumPy may write a whole number, to be "12". */
uint32_t cv_names_find(const cv_names *names, const char *name);
covey_status cv_names_add(cv_names *names, const char *name, uint32_t *number);
void cv_names_free(cv_names *names);

static inline const char *cv_names_get(const cv_names *names, size_t number)
{
    return names->text.data + names->offsets.data[number];
}

#endif
