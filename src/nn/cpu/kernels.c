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

static void plain_sum_rows(const float *const *rows, size_t count, size_t width, float scale,
                           const float *start, float *out)
{
    for (size_t i = 0; i < width; i++) {
        float sum = 0;
        for (size_t r = 0; r < count; r++)
            sum += rows[r][i];
        out[i] = start ? start[i] + sum * scale : sum * scale;
    }
}

static void plain_activate(const float *bias, size_t width, cv_dropout dropout, uint64_t key,
                           float *row)
{
    for (size_t i = 0; i < width; i++) {
        row[i] += bias[i];
        if (row[i] <= 0 || cv_dropout_hash(key, (uint32_t)i) < dropout.threshold)
            row[i] = 0;
        else if (dropout.threshold)
            row[i] *= dropout.scale;
    }
}

static void plain_activate_back(const uint32_t *masks, size_t width, float scale, float *gradient)
{
    for (size_t i = 0; i < width; i++)
        gradient[i] *= masks[i / CV_MASK_BITS] >> i % CV_MASK_BITS & 1 ? scale : 0;
}

static void plain_adam(cv_adam adam, const float *gradient, size_t count, float *first,
                       float *second, float *weights)
{
    for (size_t i = 0; i < count; i++) {
        double g = gradient[i] + (double)adam.weight_decay * weights[i];
        double m = CV_ADAM_BETA1 * first[i] + (1 - CV_ADAM_BETA1) * g;
        double v = CV_ADAM_BETA2 * second[i] + (1 - CV_ADAM_BETA2) * g * g;
        first[i] = (float)m;
        second[i] = (float)v;
        weights[i] -=
            (float)(adam.step_size * m / (sqrt(v) * adam.inverse_root_bias + CV_ADAM_EPSILON));
    }
}

static size_t plain_mark_row(const float *row, size_t width, uint32_t *masks)
{
    size_t marked = 0;
    memset(masks, 0, cv_mask_count(width) * sizeof *masks);
    for (size_t i = 0; i < width; i++) {
        masks[i / CV_MASK_BITS] |= (uint32_t)(row[i] != 0) << i % CV_MASK_BITS;
        marked += row[i] != 0;
    }
    return marked;
}

static void plain_multiply_block(const cv_block *p)
{
    for (size_t i = 0; i < p->rows; i++)
        for (size_t k = 0; k < CV_MASK_BITS; k++)
            for (size_t j = 0; p->masks[i * p->mask_step] >> k & 1 && j < p->columns; j++)
                p->c[i * p->c_stride + j] +=
                    p->a[i * p->row_step + k * p->inner_step] * p->b[k * p->b_stride + j];
}

const cv_kernels cv_kernels_plain = {
    "plain",    plain_sum_rows, plain_activate,      plain_activate_back,
    plain_adam, plain_mark_row, plain_multiply_block};
