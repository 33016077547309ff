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

static inline struct timespec cv_timespec_of(double seconds)
{
    time_t whole = (time_t)seconds;
    return (struct timespec){.tv_sec = whole, .tv_nsec = (long)((seconds - (double)whole) * 1e9)};
}

static inline void cv_sleep(double seconds)
{
    struct timespec time = cv_timespec_of(seconds);
    nanosleep(&time, NULL);
}

#endif
