/* Failing with a message. */
#ifndef CV_BASE_ERROR_H
#define CV_BASE_ERROR_H

#include <covey/status.h>
#include <stdarg.h>
#include <stdio.h>

#define CV_PRINTF(text, first) __attribute__((format(printf, text, first)))
#define CV_ERROR_MAX 2048

/* In a function whose parameters end in `format, ...`: prints them into the array `text`. */
#define CV_FORMAT(text, format)                                                                    \
    do {                                                                                           \
        va_list arguments_;                                                                        \
        va_start(arguments_, format);                                                              \
        vsnprintf(text, sizeof(text), format, arguments_);                                         \
        va_end(arguments_);                                                                        \
    } while (0)

/* Sets the thread's error text. The arguments may include covey_last_error(). */
void cv_set_error(const char *format, ...) CV_PRINTF(1, 2);
/* The same, followed by ": " and the text of errno. */
void cv_set_system_error(const char *format, ...) CV_PRINTF(1, 2);

/* Formats a message for `note`, unless that is NULL. */
void cv_note(covey_warn_fn *note, void *context, const char *format, ...) CV_PRINTF(3, 4);

#define cv_fail(status, ...) (cv_set_error(__VA_ARGS__), (status))
#define cv_fail_errno(status, ...) (cv_set_system_error(__VA_ARGS__), (status))

#define CV_TRY(call)                                                                               \
    do {                                                                                           \
        covey_status tried_ = (call);                                                              \
        if (tried_ != COVEY_OK)                                                                    \
            return tried_;                                                                         \
    } while (0)

/* Runs `call` unless `status` already holds a failure: for steps that share one cleanup. */
#define CV_THEN(status, call) ((status) = (status) == COVEY_OK ? (call) : (status))

/* A status with its error text, to be carried to another thread or past calls that set the text. */
typedef struct cv_failure {
    covey_status status;
    char text[CV_ERROR_MAX];
} cv_failure;

/* `status` with this thread's text. */
cv_failure cv_failure_of(covey_status status);
/* Stores the same in `failure`, unless that already holds one. */
void cv_failure_keep(cv_failure *failure, covey_status status);
/* Returns the status, and if it is a failure makes its text this thread's. */
covey_status cv_failure_raise(const cv_failure *failure);

/* Copies a caller's option struct, which begins with its size, over `options`, which holds the
 * defaults. A program built against an older, shorter struct keeps the defaults of new fields. */
covey_status cv_options_read(const void *given, size_t size, void *options);

#endif
