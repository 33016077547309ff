/* Copying rows that lie scattered in memory. */
#ifndef CV_ROWS_COPY_H
#define CV_ROWS_COPY_H

#include "base/base.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

/* How many rows ahead of the one being copied to prefetch. */
#define CV_ROWS_AHEAD 8
/* So many bytes of rows would not stay in the caches. */
#define CV_ROWS_UNCACHED_BYTES ((size_t)8 << 20)
#define CV_CACHE_LINE 64

/* Fetches a row's start, from which the processor goes on by itself. Unless it `is_kept`, it gives
 * way to other data once it has been read. */
static inline void cv_row_prefetch_as(const void *row, size_t bytes, bool is_kept)
{
    size_t wanted = CV_MIN(bytes, 1024);
    for (size_t at = 0; at < wanted + CV_CACHE_LINE - 1; at += CV_CACHE_LINE)
        if (is_kept)
            __builtin_prefetch((const char *)row + CV_MIN(at, wanted - 1), 0, 2);
        else
            __builtin_prefetch((const char *)row + CV_MIN(at, wanted - 1), 0, 0);
}

static inline void cv_row_prefetch(const void *row, size_t bytes)
{
    cv_row_prefetch_as(row, bytes, false);
}

/* Whether `count` rows from `base` on are better written past the caches, in any order: they are
 * too many to stay there, and cover whole cache lines, which then need not be read first. */
static inline bool cv_rows_bypass_cache(const void *base, size_t count, size_t row_bytes)
{
    return count * row_bytes >= CV_ROWS_UNCACHED_BYTES &&
           ((uintptr_t)base | row_bytes) % CV_CACHE_LINE == 0;
}

/* The same for rows that are written one after another, which fill each other's lines. */
static inline bool cv_rows_bypass_cache_in_order(const void *base, size_t count, size_t row_bytes)
{
    return count * row_bytes >= CV_ROWS_UNCACHED_BYTES && row_bytes >= CV_CACHE_LINE &&
           ((uintptr_t)base | row_bytes) % 4 == 0;
}

#if defined(__SSE2__)
static inline void cv_stream_4(char *to, const char *from)
{
    int word;
    memcpy(&word, from, sizeof word);
    _mm_stream_si32((int *)to, word);
}

static inline void cv_stream_16(char *to, const char *from)
{
    _mm_stream_si128((__m128i *)to, _mm_loadu_si128((const __m128i *)from));
}
#endif

/* Copies past the caches, where one of the two functions above allows it. cv_rows_fence must come
 * before another thread reads the copy. Each line that is copied prefetches one of the row `soon`,
 * if that is given: the processor drops prefetches that come in bursts. */
static inline void cv_row_stream_copy(char *to, const char *from, size_t bytes, const char *soon)
{
#if defined(__SSE2__)
    size_t at = 0;
    for (; (uintptr_t)(to + at) % 16; at += 4)
        cv_stream_4(to + at, from + at);
    for (; at + CV_CACHE_LINE <= bytes; at += CV_CACHE_LINE) {
        if (soon)
            __builtin_prefetch(soon + at);
        for (size_t k = 0; k < CV_CACHE_LINE; k += 16)
            cv_stream_16(to + at + k, from + at + k);
    }
    if (soon) {
        __builtin_prefetch(soon + CV_MIN(at, bytes - 1));
        __builtin_prefetch(soon + bytes - 1);
    }
    for (; at + 16 <= bytes; at += 16)
        cv_stream_16(to + at, from + at);
    for (; at < bytes; at += 4)
        cv_stream_4(to + at, from + at);
#else
    if (soon)
        cv_row_prefetch(soon, bytes);
    memcpy(to, from, bytes);
#endif
}

static inline void cv_row_copy(void *to, const void *from, size_t bytes, bool bypasses_cache)
{
    if (bypasses_cache)
        cv_row_stream_copy(to, from, bytes, NULL);
    else
        memcpy(to, from, bytes);
}

static inline void cv_rows_fence(void)
{
#if defined(__SSE2__)
    _mm_sfence();
#endif
}

#endif
