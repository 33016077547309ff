/* What the C tests share. */
#ifndef CV_TESTS_SUPPORT_H
#define CV_TESTS_SUPPORT_H

#include "base/file.h"
#include "base/random.h"

#include <covey/covey.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

/* The one expected reason to skip a C test: it runs at another of its program's group sizes. */
static inline void skip_at_this_group_size(void)
{
    skip();
}

/* Any other skip fails with COVEY_TEST_STRICT=1, as under .ci/run. */
void skip_unexpectedly(void);
#undef skip
#define skip() skip_unexpectedly()

/* An empty `text` accepts any message. */
void check_status(covey_status status, covey_status expected, const char *text, const char *file,
                  int line);

#define assert_ok(call) check_status(call, COVEY_OK, "", __FILE__, __LINE__)
#define assert_fails(call, expected, text) check_status(call, expected, text, __FILE__, __LINE__)

void check_near(double value, double expected, double tolerance, const char *file, int line);
#define assert_near(value, expected, tolerance)                                                    \
    check_near(value, expected, tolerance, __FILE__, __LINE__)

#define assert_between(value, lowest, highest)                                                     \
    assert_near((double)(value), ((double)(lowest) + (double)(highest)) / 2,                       \
                ((double)(highest) - (double)(lowest)) / 2)

/* A path in a folder that this process removes when it exits. It lasts until then. */
const char *scratch_path(const char *name);
const char *write_scratch(const char *name, const void *data, size_t bytes);
void flip_byte(const char *path, size_t offset);

/* All the workers that the launcher started, with 2 threads each; or this process alone. */
covey_group *launched_group(void);
covey_group *lone_group(int threads);
/* Collective: worker 0's scratch_path. */
const char *shared_path(const char *name);
void barrier(void);
/* Ends the launched group, and returns the exit code for that many failed tests. */
int finish_tests(int failures);

/* Advances `state`, and returns a number below `bound`. */
static inline size_t next_below(uint64_t *state, size_t bound)
{
    return cv_below(cv_mix(*state += CV_GOLDEN), bound);
}

/* In [-1, 1). */
static inline float next_float(uint64_t *state)
{
    return (float)(2 * cv_unit(cv_mix(*state += CV_GOLDEN)) - 1);
}

/* Fails if the counts are over 5 deviations of the chi-squared law from `expected`. */
void assert_counts_fit(const double *counts, const double *expected, size_t cells);

#endif
