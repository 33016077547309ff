#include "base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

_Static_assert(sizeof(XXH3_state_t) <= sizeof(cv_hasher), "cv_hasher is too small for this xxHash");

uint64_t cv_hash(const void *data, size_t bytes)
{
    return XXH3_64bits(data, bytes);
}

void cv_hasher_begin(cv_hasher *hasher)
{
    XXH3_64bits_reset((XXH3_state_t *)hasher);
}

void cv_hasher_add(cv_hasher *hasher, const void *data, size_t bytes)
{
    XXH3_64bits_update((XXH3_state_t *)hasher, data, bytes);
}

uint64_t cv_hasher_value(const cv_hasher *hasher)
{
    return XXH3_64bits_digest((const XXH3_state_t *)hasher);
}
