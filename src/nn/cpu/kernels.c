#include "nn/cpu/kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#define KERNEL(name) portable_##name
#define KERNEL_NAME "portable"
#define KERNEL_TARGET
#define KERNEL_LANES 4
#include "nn/cpu/kernel_template.h"

#if defined(__x86_64__)
#define KERNEL(name) avx2_##name
#define KERNEL_NAME "AVX2"
#define KERNEL_TARGET __attribute__((target("avx2,fma,bmi")))
#define KERNEL_LANES 8
#define KERNEL_FUSE(factor, values, sums) _mm256_fmadd_ps(_mm256_set1_ps(factor), values, sums)
#define KERNEL_MARK(row)                                                                           \
    _mm256_movemask_ps(_mm256_cmp_ps(_mm256_loadu_ps(row), _mm256_setzero_ps(), _CMP_NEQ_UQ))
#include "nn/cpu/kernel_template.h"

#define KERNEL(name) avx512_##name
#define KERNEL_NAME "AVX-512"
#define KERNEL_TARGET __attribute__((target("avx512f,bmi")))
#define KERNEL_LANES 16
#define KERNEL_FUSE(factor, values, sums) _mm512_fmadd_ps(_mm512_set1_ps(factor), values, sums)
#define KERNEL_MARK(row) _mm512_cmpneq_ps_mask(_mm512_loadu_ps(row), _mm512_setzero_ps())
#include "nn/cpu/kernel_template.h"
#endif

const cv_kernels *cv_kernels_for(cv_cpu_level level)
{
#if defined(__x86_64__)
    if (level == CV_CPU_AVX512)
        return &avx512_kernels;
    if (level == CV_CPU_AVX2)
        return &avx2_kernels;
#endif
    (void)level;
    return &portable_kernels;
}

double cv_softmax(float *row, size_t width)
{
    float top = row[0];
    for (size_t i = 1; i < width; i++)
        top = top > row[i] ? top : row[i];
    double sum = 0;
    for (size_t i = 0; i < width; i++) {
        row[i] = expf(row[i] - top);
        sum += row[i];
    }
    for (size_t i = 0; i < width; i++)
        row[i] = (float)(row[i] / sum);
    return top + log(sum);
}
