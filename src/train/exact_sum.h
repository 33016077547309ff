/* A sum whose bits do not depend on the order of its terms, or on who added which. */
#ifndef CV_TRAIN_EXACT_SUM_H
#define CV_TRAIN_EXACT_SUM_H

#include <math.h>
#include <stdint.h>

#define CV_SUM_DIGITS 4

/* It starts zeroed. Its digits are of 30 bits, so those of several sums add up as integers. */
typedef struct cv_exact_sum {
    int64_t digits[CV_SUM_DIGITS];
} cv_exact_sum;

/* For up to 2^33 terms that are not negative. Each is cut off at 2^60, and below 2^-60. */
static inline void cv_exact_add(cv_exact_sum *sum, double term)
{
    double rest = fmin(term, 0x1p60) * 0x1p-30;
    for (int i = 0; i < CV_SUM_DIGITS; i++) {
        sum->digits[i] += (int64_t)rest;
        rest = (rest - floor(rest)) * 0x1p30;
    }
}

static inline double cv_exact_value(const cv_exact_sum *sum)
{
    double value = 0;
    for (int i = 0; i < CV_SUM_DIGITS; i++)
        value += ldexp((double)sum->digits[i], 30 - 30 * i);
    return value;
}

#endif
