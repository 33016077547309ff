#include "base/error.h"

#include <errno.h>
#include <string.h>

static _Thread_local char last_error[CV_ERROR_MAX];

const char *covey_last_error(void)
{
    return last_error;
}

const char *covey_version(void)
{
    return COVEY_VERSION;
}

void cv_set_error(const char *format, ...)
{
    char text[CV_ERROR_MAX];
    CV_FORMAT(text, format);
    memcpy(last_error, text, strlen(text) + 1);
}

void cv_set_system_error(const char *format, ...)
{
    int cause = errno;
    char text[CV_ERROR_MAX];
    char buffer[128];
    CV_FORMAT(text, format);
    cv_set_error("%s: %s", text, strerror_r(cause, buffer, sizeof buffer));
    errno = cause;
}

void cv_note(covey_warn_fn *note, void *context, const char *format, ...)
{
    char text[CV_ERROR_MAX];
    CV_FORMAT(text, format);
    if (note)
        note(context, text);
}

void cv_failure_keep(cv_failure *failure, covey_status status)
{
    if (failure->status != COVEY_OK || status == COVEY_OK)
        return;
    failure->status = status;
    memcpy(failure->text, last_error, sizeof failure->text);
}

cv_failure cv_failure_of(covey_status status)
{
    cv_failure failure = {0};
    cv_failure_keep(&failure, status);
    return failure;
}

covey_status cv_failure_raise(const cv_failure *failure)
{
    if (failure->status == COVEY_OK)
        return COVEY_OK;
    return cv_fail(failure->status, "%s", failure->text);
}

covey_status cv_options_read(const void *given, size_t size, void *options)
{
    if (!given)
        return COVEY_OK;
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof(size_t) || given_size > size)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "an option struct gives its size as %zu, and this library knows up to %zu; "
                       "start from the struct's _INIT macro, or upgrade Covey",
                       given_size, size);
    memcpy(options, given, given_size);
    return COVEY_OK;
}
