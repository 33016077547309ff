/* Aligned allocation, growable vectors and arenas. */
#ifndef CV_BASE_MEMORY_H
#define CV_BASE_MEMORY_H

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

#define CV_MIN(a, b) ((a) < (b) ? (a) : (b))
#define CV_MAX(a, b) ((a) > (b) ? (a) : (b))
#define CV_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Uninitialised room for `count` items, on a cache line, and on huge pages when large. Release it
 * with free(). Returns NULL with the error text set. */
void *cv_allocate(size_t count, size_t item_bytes);
void *cv_allocate_zeroed(size_t count, size_t item_bytes);

/* Points `pointer` at `count` zeroed items; evaluates to a status. */
#define CV_NEW(pointer, count)                                                                     \
    (((pointer) = cv_allocate_zeroed(count, sizeof *(pointer))) ? COVEY_OK : COVEY_ERR_MEMORY)

/* A vector starts zeroed and ends with free(vector.data). Growing keeps the first `count` items. */
#define CV_VECTOR(type)                                                                            \
    struct {                                                                                       \
        type *data;                                                                                \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

typedef CV_VECTOR(char) cv_bytes;
typedef CV_VECTOR(float) cv_floats;
typedef CV_VECTOR(int32_t) cv_int32s;
typedef CV_VECTOR(int64_t) cv_int64s;
typedef CV_VECTOR(uint32_t) cv_uint32s;
typedef CV_VECTOR(uint64_t) cv_uint64s;
typedef CV_VECTOR(const void *) cv_pointers;

/* `data` is the address of the vector's pointer. */
covey_status cv_grow(void *data, size_t *capacity, size_t keep, size_t wanted, size_t item_bytes);

/* These evaluate to a status, and their arguments more than once. After one succeeds, `data` is
 * never NULL. */
#define CV_RESERVE(vector, wanted)                                                                 \
    ((size_t)(wanted) < (vector).capacity                                                          \
         ? COVEY_OK                                                                                \
         : cv_grow(&(vector).data, &(vector).capacity, (vector).count, wanted,                     \
                   sizeof *(vector).data))
#define CV_RESIZE(vector, wanted)                                                                  \
    (CV_RESERVE(vector, wanted) == COVEY_OK ? ((vector).count = (wanted), COVEY_OK)                \
                                            : COVEY_ERR_MEMORY)
#define CV_PUSH(vector, item)                                                                      \
    (CV_RESERVE(vector, (vector).count + 1) == COVEY_OK                                            \
         ? ((vector).data[(vector).count++] = (item), COVEY_OK)                                    \
         : COVEY_ERR_MEMORY)

/* Sorts by key, and equal keys by index. */
typedef struct cv_ranked {
    int64_t key;
    uint64_t index;
} cv_ranked;

/* For qsort, in rising order. */
int cv_compare_ranked(const void *a, const void *b);
int cv_compare_uint64(const void *a, const void *b);
int cv_compare_float(const void *a, const void *b);

covey_status cv_bytes_append(cv_bytes *bytes, const void *data, size_t count);

/* Allocations that end together. An arena starts zeroed. */
typedef struct cv_arena {
    CV_VECTOR(void *) blocks;
} cv_arena;

/* Zeroed items, or a copy of a string; NULL with the error text set. */
void *cv_arena_allocate(cv_arena *arena, size_t count, size_t item_bytes);
char *cv_arena_copy(cv_arena *arena, const char *text);
void cv_arena_free(cv_arena *arena);

#define CV_ARENA_NEW(arena, pointer, count)                                                        \
    (((pointer) = cv_arena_allocate(arena, count, sizeof *(pointer))) ? COVEY_OK : COVEY_ERR_MEMORY)
#define CV_ARENA_COPY(arena, pointer, text)                                                        \
    (((pointer) = cv_arena_copy(arena, text)) ? COVEY_OK : COVEY_ERR_MEMORY)

#endif
