/* Floats in little more than a byte each. Seven share an exponent, and each is off by at most a
 * 127th of the largest of them. If one is not finite, all seven become NaN. */
#ifndef CV_MIX_PACKED_H
#define CV_MIX_PACKED_H

#include <stddef.h>
#include <stdint.h>

#define CV_PACK_VALUES 7

typedef struct cv_pack {
    int8_t values[CV_PACK_VALUES];
    uint8_t exponent; /* as a float has it, of the unit of the values */
} cv_pack;

static inline size_t cv_pack_count(size_t values)
{
    return (values + CV_PACK_VALUES - 1) / CV_PACK_VALUES;
}

/* Leaves in `values` what rounding has left out of the packs. */
void cv_pack_values(float *values, size_t count, cv_pack *packs);
void cv_unpack(const cv_pack *pack, float values[CV_PACK_VALUES]);
/* A covey_combine_fn for so many packs. */
void cv_add_packs(void *context, void *into, const void *from, size_t count);

#endif
