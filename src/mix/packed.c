#include "mix/packed.h"

#include "base/base.h"

#include <math.h>

#define NOT_FINITE 255u
#define BIAS 127u
#define VALUE_BITS 6u /* below the largest value's first */

static inline float power_of_two(uint32_t exponent)
{
    uint32_t bits = exponent << 23;
    float power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

static inline cv_pack pack_of(const float values[CV_PACK_VALUES])
{
    uint32_t bits[CV_PACK_VALUES];
    uint32_t largest = VALUE_BITS + 1;
    memcpy(bits, values, sizeof bits);
    for (int i = 0; i < CV_PACK_VALUES; i++)
        largest = CV_MAX(largest, bits[i] >> 23 & 0xff);
    if (largest == NOT_FINITE)
        return (cv_pack){.exponent = NOT_FINITE};
    cv_pack pack = {.exponent = (uint8_t)(largest - VALUE_BITS)};
    float scale = power_of_two(2 * BIAS - pack.exponent);
    for (int i = 0; i < CV_PACK_VALUES; i++) {
        long units = lrintf(values[i] * scale);
        pack.values[i] = (int8_t)CV_MAX(CV_MIN(units, INT8_MAX), -INT8_MAX);
    }
    return pack;
}

void cv_unpack(const cv_pack *pack, float values[CV_PACK_VALUES])
{
    float unit = pack->exponent == NOT_FINITE ? NAN : power_of_two(pack->exponent);
    for (int i = 0; i < CV_PACK_VALUES; i++)
        values[i] = unit * (float)pack->values[i];
}

void cv_pack_values(float *values, size_t count, cv_pack *packs)
{
    for (size_t at = 0; at < count; at += CV_PACK_VALUES, packs++) {
        float some[CV_PACK_VALUES] = {0};
        size_t length = CV_MIN(count - at, CV_PACK_VALUES);
        for (size_t i = 0; i < length; i++)
            some[i] = values[at + i];
        *packs = pack_of(some);
        cv_unpack(packs, some);
        for (size_t i = 0; i < length; i++)
            values[at + i] -= some[i];
    }
}

void cv_add_packs(void *context, void *into, const void *from, size_t count)
{
    (void)context;
    cv_pack *sums = into;
    const cv_pack *terms = from;
    for (size_t at = 0; at < count; at++) {
        float sum[CV_PACK_VALUES];
        float term[CV_PACK_VALUES];
        cv_unpack(&sums[at], sum);
        cv_unpack(&terms[at], term);
        for (int i = 0; i < CV_PACK_VALUES; i++)
            sum[i] += term[i];
        sums[at] = pack_of(sum);
    }
}
