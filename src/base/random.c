#include "base/random.h"

#include <stdbool.h>

#define FEISTEL_ROUNDS 8
/* A Feistel network on halves narrower than this reaches too few permutations. */
#define MIN_HALF_BITS 4
/* Indices that go through the network side by side, since each round waits for the one before. */
#define LANES 256

__attribute__((always_inline)) static inline void
run_rounds(uint64_t key, uint64_t mask, size_t lanes, uint64_t halves[2][LANES], bool in_vectors)
{
    for (uint64_t round = 0; round < FEISTEL_ROUNDS; round++) {
        uint64_t *restrict changed = halves[round % 2];
        const uint64_t *restrict others = halves[1 - round % 2];
        for (size_t i = 0; i < lanes; i++) {
            uint64_t other = others[i];
            /* This stops the compiler from vectorising where there is no fast 64-bit product. */
            if (!in_vectors)
                __asm__("" : "+r"(other));
            changed[i] ^= cv_draw(key, other * FEISTEL_ROUNDS + round) & mask;
        }
    }
}

#if defined(__x86_64__)
__attribute__((target("avx512f,avx512dq"))) static void
run_wide_rounds(uint64_t key, uint64_t mask, size_t lanes, uint64_t halves[2][LANES])
{
    size_t whole = (lanes + 7) / 8 * 8;
    for (size_t i = lanes; i < whole; i++)
        halves[0][i] = halves[1][i] = 0;
    run_rounds(key, mask, whole, halves, true);
}
#endif

static void run_network(uint64_t key, uint64_t mask, size_t lanes, uint64_t halves[2][LANES])
{
#if defined(__x86_64__)
    if (lanes > 4 && __builtin_cpu_supports("avx512dq")) {
        run_wide_rounds(key, mask, lanes, halves);
        return;
    }
#endif
    run_rounds(key, mask, lanes, halves, false);
}

/* The network permutes [0, 4^half); following the cycle until it is back under `count` restricts it
 * to a permutation of [0, count). */
static void permute_lanes(uint64_t key, uint64_t count, size_t lanes, uint64_t *values)
{
    int bits = count > 1 ? 64 - __builtin_clzll(count - 1) : 0;
    int half = bits > 2 * MIN_HALF_BITS ? (bits + 1) / 2 : MIN_HALF_BITS;
    uint64_t mask = (UINT64_C(1) << half) - 1;
    _Alignas(64) uint64_t halves[2][LANES];
    size_t places[LANES];
    for (size_t i = 0; i < lanes; i++) {
        halves[0][i] = values[i] >> half;
        halves[1][i] = values[i] & mask;
        places[i] = i;
    }
    while (lanes) {
        run_network(key, mask, lanes, halves);
        size_t kept = 0;
        for (size_t i = 0; i < lanes; i++) {
            uint64_t value = halves[0][i] << half | halves[1][i];
            values[places[i]] = value;
            halves[0][kept] = halves[0][i];
            halves[1][kept] = halves[1][i];
            places[kept] = places[i];
            kept += value >= count;
        }
        lanes = kept;
    }
}

void cv_permute_all(uint64_t key, uint64_t count, size_t length, uint64_t *values)
{
    for (size_t at = 0; at < length; at += LANES)
        permute_lanes(key, count, length - at < LANES ? length - at : LANES, values + at);
}

uint64_t cv_permute(uint64_t key, uint64_t count, uint64_t index)
{
    permute_lanes(key, count, 1, &index);
    return index;
}
