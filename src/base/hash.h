/* Checksums, from xxHash. */
#ifndef CV_BASE_HASH_H
#define CV_BASE_HASH_H

#include <inttypes.h>
#include <stdio.h>

uint64_t cv_hash(const void *data, size_t bytes);

/* The same checksum, of data that comes in pieces. */
typedef struct cv_hasher {
    _Alignas(64) unsigned char state[640];
} cv_hasher;

void cv_hasher_begin(cv_hasher *hasher);
void cv_hasher_add(cv_hasher *hasher, const void *data, size_t bytes);
uint64_t cv_hasher_value(const cv_hasher *hasher);

/* A checksum as it stands in a manifest. */
typedef struct cv_hex {
    char text[17];
} cv_hex;

static inline cv_hex cv_hex_of(uint64_t value)
{
    cv_hex hex;
    snprintf(hex.text, sizeof hex.text, "%016" PRIx64, value);
    return hex;
}

#endif
