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

#define CV_HASHED_KEY (UINT64_C(1) << 63)
#define CV_MOST_NUMBER_KEY INT64_C(999999999999999999)

/* A whole number is its own key, so that finding it never touches the stored text. That goes for
 * "12.0" and "1.20e+01" too, as pandas and NumPy may write 12. Other keys have CV_HASHED_KEY. */
uint64_t cv_name_key(const char *name);
/* `name` is needed only for a hashed key. */
uint32_t cv_names_find_key(const cv_names *names, uint64_t key, const char *name);

static inline uint32_t cv_names_find(const cv_names *names, const char *name)
{
    return cv_names_find_key(names, cv_name_key(name), name);
}

covey_status cv_names_add(cv_names *names, const char *name, uint32_t *number);
void cv_names_free(cv_names *names);

static inline const char *cv_names_get(const cv_names *names, size_t number)
{
    return names->text.data + names->offsets.data[number];
}

#endif
