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
    uint32_t fresh = 2 * (uint32_t)cache->count + 1;
    if (fresh != CV_IDMAP_ABSENT)
        cache->count += cv_idmap_insert(&cache->slots, key, fresh) == fresh;
}

void cv_row_cache_free(cv_row_cache *cache)
{
    free(cache->slots.slots);
    free(cache->rows);
    *cache = (cv_row_cache){0};
}

void cv_row_cache_fill(cv_row_cache *cache, uint64_t key, const void *row, size_t bytes)
{
    uint32_t slot = cv_idmap_find(&cache->slots, key);
    if (slot == CV_IDMAP_ABSENT || slot % 2 == 0 || bytes > cache->row_bytes)
        return;
    memcpy(cache->rows + slot / 2 * cache->row_bytes, row, bytes);
    cv_idmap_probe(&cache->slots, key)->value = slot - 1;
}
