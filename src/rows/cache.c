#include "rows/cache.h"

covey_status cv_row_cache_reset(cv_row_cache *cache, size_t count, size_t row_bytes)
{
    cv_row_cache_free(cache);
    CV_TRY(cv_idmap_reserve(&cache->slots, count));
    cache->row_bytes = row_bytes;
    cache->rows = cv_allocate(count, row_bytes);
    return cache->rows ? COVEY_OK : COVEY_ERR_MEMORY;
}

void cv_row_cache_admit(cv_row_cache *cache, uint64_t key)
{
    cache->count += cv_idmap_find(&cache->slots, key) == CV_IDMAP_ABSENT;
    cv_idmap_insert(&cache->slots, key, CV_ROW_UNFILLED);
}

void cv_row_cache_free(cv_row_cache *cache)
{
    free(cache->slots.slots);
    free(cache->rows);
    *cache = (cv_row_cache){0};
}

void cv_row_cache_fill(cv_row_cache *cache, uint64_t key, const void *row, size_t bytes)
{
    if (cv_idmap_find(&cache->slots, key) != CV_ROW_UNFILLED || bytes > cache->row_bytes)
        return;
    memcpy(cache->rows + cache->filled * cache->row_bytes, row, bytes);
    cv_idmap_probe(&cache->slots, key)->value = (uint32_t)cache->filled++;
}
