/* Status codes and error text, shared by every part of Covey. */
#ifndef COVEY_STATUS_H
#define COVEY_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define COVEY_API extern "C" __attribute__((visibility("default")))
#else
#define COVEY_API __attribute__((visibility("default")))
#endif

typedef enum covey_status {
    COVEY_OK = 0,
    COVEY_ERR_ARGUMENT = 1,    /* the call breaks a documented rule */
    COVEY_ERR_INPUT = 2,       /* a file is missing, malformed or damaged */
    COVEY_ERR_RANGE = 3,       /* an id is outside its table */
    COVEY_ERR_MISMATCH = 4,    /* stored work belongs to other data, settings or a later format */
    COVEY_ERR_MEMORY = 5,      /* an allocation failed */
    COVEY_ERR_IO = 6,          /* the operating system refused a read or a write */
    COVEY_ERR_NUMERIC = 7,     /* a value is not finite */
    COVEY_ERR_UNSUPPORTED = 8, /* this build or backend lacks the feature */
    COVEY_ERR_WORKER_LOST = 9, /* the group must recover before it is used again */
    COVEY_ERR_RESTART = 10,    /* the group cannot recover; start the workers again */
    COVEY_STOPPED = 11         /* the launcher asked the run to stop; it can be resumed */
} covey_status;

/* The place and cause of the calling thread's latest failure. The text belongs to Covey and lasts
 * until that thread's next Covey call. */
COVEY_API const char *covey_last_error(void);

/* The library's version, as "major.minor.patch". */
COVEY_API const char *covey_version(void);

/* Receives a fault that Covey worked around. It may be called from a background thread. */
typedef void covey_warn_fn(void *context, const char *message);

#endif
