/* Copying rows that lie scattered in memory. */
#ifndef CV_ROWS_COPY_H
#define CV_ROWS_COPY_H

#include "base/base.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

/* How many rows ahead of the one being copied to prefetch. */
#define CV_ROWS_AHEAD 8

static inline void cv_row_prefetch(const void *row, size_t bytes)
{
    size_t wanted = CV_MIN(bytes, 1024);
    for (size_t at = 0; at < wanted; at += 64)
        __builtin_prefetch((const char *)row + at, 0, 0);
    __builtin_prefetch((const char *)row + wanted - 1, 0, 0);
}

/* Whether `count` rows from `base` on are better written past the caches: they are too many to
 * stay there, and cover whole cache lines, which then need not be read first. */
static inline bool cv_rows_bypass_cache(const void *base, size_t count, size_t row_bytes)
{
    return count * row_bytes >= (size_t)8 << 20 && ((uintptr_t)base | row_bytes) % 64 == 0;
}

/* After copies that bypass the cache, cv_rows_fence must come before another thread reads them. */
static inline void cv_row_copy(void *to, const void *from, size_t bytes, bool bypasses_cache)
{
#if defined(__SSE2__)
    if (bypasses_cache) {
        for (size_t line = 0; line < bytes / 16; line += 4)
            for (size_t i = line; i < line + 4; i++)
                _mm_stream_si128((__m128i *)to + i, _mm_loadu_si128((const __m128i *)from + i));
        return;
    }
#endif
    (void)bypasses_cache;
    memcpy(to, from, bytes);
}

static inline void cv_rows_fence(void)
{
#if defined(__SSE2__)
    _mm_sfence();
#endif
}

#endif
