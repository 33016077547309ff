/* A hash map that numbers 64-bit keys in order of first appearance. */
#ifndef CV_BASE_IDMAP_H
#define CV_BASE_IDMAP_H

#include "base/memory.h"
#include "base/random.h"

typedef struct cv_idmap_slot {
    uint64_t key;
    uint32_t value;
    uint32_t version; /* the slot is in use when this is the map's */
} cv_idmap_slot;

/* Starts zeroed and ends with free(map.slots). */
typedef struct cv_idmap {
    cv_idmap_slot *slots;
    size_t mask;
    int shift;
    uint32_t version;
} cv_idmap;

/* Makes room for `count` keys in all. Call it before the first insert or find. */
covey_status cv_idmap_reserve(cv_idmap *map, size_t count);
/* Forgets every key in constant time. */
void cv_idmap_clear(cv_idmap *map);

static inline size_t cv_idmap_home(const cv_idmap *map, uint64_t key)
{
    return (size_t)(((key ^ key >> 29) * CV_GOLDEN) >> map->shift);
}

static inline void cv_idmap_prefetch(const cv_idmap *map, uint64_t key)
{
    __builtin_prefetch(&map->slots[cv_idmap_home(map, key)], 1);
}

/* All ones for a slot in use. It is a mask because a branch on it would often be mispredicted. */
static inline uint64_t cv_idmap_used(const cv_idmap *map, const cv_idmap_slot *slot)
{
    return -(uint64_t)(slot->version == map->version);
}

/* The slot that holds `key`, or the free one where it would go. */
static inline cv_idmap_slot *cv_idmap_probe(const cv_idmap *map, uint64_t key)
{
    size_t at = cv_idmap_home(map, key);
    while ((map->slots[at].key ^ key) & cv_idmap_used(map, &map->slots[at]))
        at = (at + 1) & map->mask;
    return &map->slots[at];
}

/* The value of `key`, which becomes `fresh` if the key is new. */
static inline uint32_t cv_idmap_insert(cv_idmap *map, uint64_t key, uint32_t fresh)
{
    cv_idmap_slot *slot = cv_idmap_probe(map, key);
    uint32_t value = fresh ^ ((fresh ^ slot->value) & (uint32_t)cv_idmap_used(map, slot));
    *slot = (cv_idmap_slot){.key = key, .value = value, .version = map->version};
    return value;
}

#define CV_IDMAP_ABSENT UINT32_MAX

static inline uint32_t cv_idmap_find(const cv_idmap *map, uint64_t key)
{
    const cv_idmap_slot *slot = cv_idmap_probe(map, key);
    return slot->version == map->version ? slot->value : CV_IDMAP_ABSENT;
}

#endif
