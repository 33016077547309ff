/* What the processor offers. */
#ifndef CV_BASE_CPU_H
#define CV_BASE_CPU_H

typedef enum cv_cpu_level {
    CV_CPU_PORTABLE,
    CV_CPU_AVX2,
    CV_CPU_AVX512
} cv_cpu_level;

/* The widest vector instructions that this processor runs. */
cv_cpu_level cv_cpu_detect(void);

/* The cores that this process may use, after its affinity mask and its container's quota. */
int cv_cpu_cores(void);

#endif
