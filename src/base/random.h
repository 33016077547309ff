/* Counter-based randomness: every draw is a pure function of a key and a counter. */
#ifndef CV_BASE_RANDOM_H
#define CV_BASE_RANDOM_H

#include "base/portable.h"

#include <stddef.h>
#include <stdint.h>

#define CV_GOLDEN UINT64_C(0x9e3779b97f4a7c15)

/* Each use of a seed has a stream of its own, so that no two uses share draws. */
typedef enum cv_stream {
    CV_STREAM_EPOCH = 1,
    CV_STREAM_NEIGHBORS = 2,
    CV_STREAM_WEIGHTS = 3,
    CV_STREAM_DROPOUT = 4,
    CV_STREAM_SPLIT = 5,
    CV_STREAM_GENERATE = 6,
    CV_STREAM_NEGATIVES = 7,
    CV_STREAM_EMBEDDINGS = 8,
    CV_STREAM_HOLDOUT = 9,
    CV_STREAM_CUTS = 10,
    CV_STREAM_ROUNDS = 11,
    CV_STREAM_ROW_ORDER = 12,
    CV_STREAM_DIRECTIONS = 13,
} cv_stream;

/* SplitMix64's finaliser: a bijection in which every input bit reaches every output bit. */
CV_PORTABLE uint64_t cv_mix(uint64_t x)
{
    x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
    return x ^ (x >> 31);
}

/* Draw number `counter` of `key`, which also serves as the key of a narrower stream. */
CV_PORTABLE uint64_t cv_draw(uint64_t key, uint64_t counter)
{
    return cv_mix(key + (counter + 1) * CV_GOLDEN);
}

CV_PORTABLE uint64_t cv_key(uint64_t seed, cv_stream stream)
{
    return cv_draw(cv_mix(seed), (uint64_t)stream);
}

/* A draw as an integer below `bound`; the bias is under bound / 2^64. */
CV_PORTABLE uint64_t cv_below(uint64_t draw, uint64_t bound)
{
    return (uint64_t)(((__uint128_t)draw * bound) >> 64);
}

/* A draw as a number in [0, 1). */
CV_PORTABLE double cv_unit(uint64_t draw)
{
    return (double)(int64_t)(draw >> 11) * 0x1p-53;
}

/* Where the permutation of [0, count) named by `key` sends `index`, for count <= 2^62. */
uint64_t cv_permute(uint64_t key, uint64_t count, uint64_t index);
/* The same for each of `length` values, in place, and several times as fast. */
void cv_permute_all(uint64_t key, uint64_t count, size_t length, uint64_t *values);

#endif
