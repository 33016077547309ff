/* Binary search without branches. */
#ifndef CV_BASE_SEARCH_H
#define CV_BASE_SEARCH_H

#include "base/portable.h"

#include <stddef.h>
#include <stdint.h>

/* How many of the rising `values` are at most `limit`. */
CV_PORTABLE size_t cv_count_until(const int64_t *values, size_t count, int64_t limit)
{
    if (count == 0)
        return 0;
    const int64_t *at = values;
    for (; count > 1; count -= count / 2)
        at += at[count / 2] <= limit ? count / 2 : 0;
    return (size_t)(at - values) + (*at <= limit);
}

/* How many of the rising `keys` are less than `key`. All of them must be below 2^63. */
CV_PORTABLE size_t cv_count_below(const uint64_t *keys, size_t count, uint64_t key)
{
    return cv_count_until((const int64_t *)keys, count, (int64_t)key - 1);
}

#endif
