#include "base/random.h"

#define FEISTEL_ROUNDS 8
/* A Feistel network on halves narrower than this reaches too few permutations. */
#define MIN_HALF_BITS 4

uint64_t cv_permute(uint64_t key, uint64_t count, uint64_t index)
{
    int bits = count > 1 ? 64 - __builtin_clzll(count - 1) : 0;
    int half = bits > 2 * MIN_HALF_BITS ? (bits + 1) / 2 : MIN_HALF_BITS;
    uint64_t mask = (UINT64_C(1) << half) - 1;
    /* The network permutes [0, 4^half); following the cycle until it is back under `count`
     * restricts it to a permutation of [0, count). */
    do {
        uint64_t left = index >> half;
        uint64_t right = index & mask;
        for (uint64_t round = 0; round < FEISTEL_ROUNDS; round++) {
            uint64_t next = left ^ (cv_draw(key, right * FEISTEL_ROUNDS + round) & mask);
            left = right;
            right = next;
        }
        index = left << half | right;
    } while (index >= count);
    return index;
}
