#include "train/kernels.h"

#define KERNEL(name) portable_##name
#define KERNEL_NAME "portable"
#define KERNEL_TARGET
#define KERNEL_LANES 4
#include "train/kernel_template.h"

#if defined(__x86_64__)
#define KERNEL(name) avx2_##name
#define KERNEL_NAME "AVX2"
#define KERNEL_TARGET __attribute__((target("avx2")))
#define KERNEL_LANES 8
#include "train/kernel_template.h"

#define KERNEL(name) avx512_##name
#define KERNEL_NAME "AVX-512"
#define KERNEL_TARGET __attribute__((target("avx512f")))
#define KERNEL_LANES 16
#include "train/kernel_template.h"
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

static void plain_activate_back(const float *output, size_t width, float scale, float *gradient)
{
    for (size_t i = 0; i < width; i++)
        gradient[i] *= output[i] > 0 ? scale : 0;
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

const cv_kernels cv_kernels_plain = {"plain", plain_sum_rows, plain_activate, plain_activate_back,
                                     plain_adam};
