/* bfloat16: the upper half of a float. */
#ifndef CV_BASE_BF16_H
#define CV_BASE_BF16_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef uint16_t cv_bf16;

/* Rounds a float's bits, or a vector of them, to the nearest. A tie goes away from zero, which
 * takes under half the work of going to even. The NaNs that arithmetic makes stay NaNs. */
#define CV_BF16_ROUND(bits) (((bits) + 0x8000u) & 0xffff0000u)

static inline void cv_bf16_narrow(const float *__restrict values, size_t count,
                                  cv_bf16 *__restrict out)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        out[i] = (cv_bf16)(CV_BF16_ROUND(bits) >> 16);
    }
}

static inline void cv_bf16_widen(const cv_bf16 *__restrict values, size_t count,
                                 float *__restrict out)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = (uint32_t)values[i] << 16;
        memcpy(&out[i], &bits, sizeof *out);
    }
}

#endif
