/* Copies of a fixed set of remote rows. Each is filled in when it is first pulled and then never
 * moves, so another thread may read it during a later pull. */
#ifndef CV_ROWS_CACHE_H
#define CV_ROWS_CACHE_H

#include "base/base.h"

/* It starts zeroed. The map has twice a row's number, plus 1 until the row is filled in, so that a
 * look-up reads only one place in memory. */
typedef struct cv_row_cache {
    cv_idmap slots;
    size_t count;
    size_t row_bytes;
    char *rows;
} cv_row_cache;

/* Makes room for `count` rows, which cv_row_cache_admit then names. */
covey_status cv_row_cache_reset(cv_row_cache *cache, size_t count, size_t row_bytes);
void cv_row_cache_admit(cv_row_cache *cache, uint64_t key);
void cv_row_cache_free(cv_row_cache *cache);

/* Keeps the row if it is admitted, not yet there, and no longer than `row_bytes`. */
void cv_row_cache_fill(cv_row_cache *cache, uint64_t key, const void *row, size_t bytes);

/* NULL unless the row is there. */
static inline const char *cv_row_cache_find(const cv_row_cache *cache, uint64_t key)
{
    uint32_t slot = cv_idmap_find(&cache->slots, key);
    _Static_assert(CV_IDMAP_ABSENT % 2, "an absent row must look unfilled");
    return slot % 2 ? NULL : cache->rows + slot / 2 * cache->row_bytes;
}

#endif
