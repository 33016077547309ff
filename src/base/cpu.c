#include "base/cpu.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

cv_cpu_level cv_cpu_detect(void)
{
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi"))
        return __builtin_cpu_supports("avx512f") ? CV_CPU_AVX512 : CV_CPU_AVX2;
#endif
    return CV_CPU_PORTABLE;
}

/* The control group's limit in cores, rounded up, or 0 without one. */
static long quota_cores(void)
{
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (!file)
        return 0;
    char line[64];
    long cores = 0;
    if (fgets(line, sizeof line, file)) {
        char *rest;
        long quota = strtol(line, &rest, 10);
        long period = strtol(rest, NULL, 10);
        if (quota > 0 && period > 0)
            cores = (quota + period - 1) / period;
    }
    fclose(file);
    return cores;
}

int cv_cpu_cores(void)
{
    cpu_set_t set;
    long cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set)
                                                             : sysconf(_SC_NPROCESSORS_ONLN);
    long quota = quota_cores();
    if (quota > 0 && quota < cores)
        cores = quota;
    return cores > 0 ? (int)cores : 1;
}
