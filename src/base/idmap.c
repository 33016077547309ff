#include "base/idmap.h"

covey_status cv_idmap_reserve(cv_idmap *map, size_t count)
{
    if (map->slots && count <= map->mask / 2)
        return COVEY_OK;
    int bits = 6;
    while (((size_t)1 << bits) / 2 <= count)
        bits++;
    cv_idmap grown = {.mask = ((size_t)1 << bits) - 1, .shift = 64 - bits, .version = 1};
    CV_TRY(CV_NEW(grown.slots, grown.mask + 1));
    for (size_t i = 0; map->slots && i <= map->mask; i++)
        if (map->slots[i].version == map->version)
            cv_idmap_insert(&grown, map->slots[i].key, map->slots[i].value);
    free(map->slots);
    *map = grown;
    return COVEY_OK;
}

void cv_idmap_clear(cv_idmap *map)
{
    if (!map->slots || ++map->version != 0)
        return;
    memset(map->slots, 0, (map->mask + 1) * sizeof *map->slots);
    map->version = 1;
}
