#include "base/memory.h"

#include <sys/mman.h>

#define CACHE_LINE 64
#define HUGE_PAGE ((size_t)2 << 20)

void *cv_allocate(size_t count, size_t item_bytes)
{
    size_t bytes = 0;
    void *data = NULL;
    bool fits = !__builtin_mul_overflow(count, item_bytes, &bytes) && bytes < SIZE_MAX / 4;
    size_t alignment = bytes >= HUGE_PAGE / 2 ? HUGE_PAGE : CACHE_LINE;
    size_t rounded = (bytes + alignment - 1) / alignment * alignment;
    /* Exact small sizes let a sanitizer see an overrun. */
    size_t size = alignment == HUGE_PAGE ? rounded : CV_MAX(bytes, 1);
    if (!fits || posix_memalign(&data, alignment, size) != 0) {
        cv_set_error("out of memory for %zu items of %zu bytes", count, item_bytes);
        return NULL;
    }
    if (alignment == HUGE_PAGE)
        madvise(data, size, MADV_HUGEPAGE);
    return data;
}

void *cv_allocate_zeroed(size_t count, size_t item_bytes)
{
    void *data = cv_allocate(count, item_bytes);
    if (data)
        memset(data, 0, count * item_bytes);
    return data;
}

covey_status cv_grow(void *data, size_t *capacity, size_t keep, size_t wanted, size_t item_bytes)
{
    size_t grown = wanted > SIZE_MAX / 2 ? SIZE_MAX : wanted + wanted / 2 + 8;
    void *fresh = cv_allocate(grown, item_bytes);
    if (!fresh)
        return COVEY_ERR_MEMORY;
    void *old;
    memcpy(&old, data, sizeof old);
    if (keep)
        memcpy(fresh, old, keep * item_bytes);
    free(old);
    memcpy(data, &fresh, sizeof fresh);
    *capacity = grown;
    return COVEY_OK;
}

int cv_compare_ranked(const void *a, const void *b)
{
    const cv_ranked *left = a;
    const cv_ranked *right = b;
    if (left->key != right->key)
        return left->key < right->key ? -1 : 1;
    return (left->index > right->index) - (left->index < right->index);
}

int cv_compare_float(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

int cv_compare_uint64(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a;
    uint64_t right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

covey_status cv_bytes_append(cv_bytes *bytes, const void *data, size_t count)
{
    CV_TRY(CV_RESERVE(*bytes, bytes->count + count));
    if (count)
        memcpy(bytes->data + bytes->count, data, count);
    bytes->count += count;
    return COVEY_OK;
}

void *cv_arena_allocate(cv_arena *arena, size_t count, size_t item_bytes)
{
    void *block = cv_allocate_zeroed(count, item_bytes);
    if (block && CV_PUSH(arena->blocks, block) == COVEY_OK)
        return block;
    free(block);
    return NULL;
}

char *cv_arena_copy(cv_arena *arena, const char *text)
{
    size_t bytes = strlen(text) + 1;
    char *copy = cv_arena_allocate(arena, bytes, 1);
    if (copy)
        memcpy(copy, text, bytes);
    return copy;
}

void cv_arena_free(cv_arena *arena)
{
    for (size_t i = 0; i < arena->blocks.count; i++)
        free(arena->blocks.data[i]);
    free(arena->blocks.data);
    *arena = (cv_arena){0};
}
