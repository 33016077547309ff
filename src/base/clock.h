/* Clocks, in seconds. */
#ifndef CV_BASE_CLOCK_H
#define CV_BASE_CLOCK_H

#include <time.h>

static inline double cv_clock_read(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* For durations and deadlines. */
static inline double cv_now(void)
{
    return cv_clock_read(CLOCK_MONOTONIC);
}

static inline double cv_unix_time(void)
{
    return cv_clock_read(CLOCK_REALTIME);
}

static inline void cv_sleep(double seconds)
{
    struct timespec time = {.tv_sec = (time_t)seconds};
    time.tv_nsec = (long)((seconds - (double)time.tv_sec) * 1e9);
    nanosleep(&time, NULL);
}

#endif
