/* Notices when a file that the workers have mapped is written to. They would train on the new bytes
 * unawares. A file that is deleted or replaced does no harm, since they keep the old one. */
#ifndef CV_CLI_LAUNCH_INPUTS_H
#define CV_CLI_LAUNCH_INPUTS_H

#include "base/base.h"

#include <glob.h>
#include <sys/stat.h>

typedef struct input_file {
    struct statx stamp;
    int fd; /* keeps the file reachable if it is deleted or replaced; -1 if too many are open */
} input_file;

/* It starts zeroed, but for an `fd` of -1. */
typedef struct inputs {
    const char *folder;
    int fd; /* of the folder, which may be renamed */
    glob_t names;
    input_file *files;
    uint64_t summary;     /* of all the stamps; other files would give another */
    double next_check_at; /* an earlier one would take too much of the launcher's time */
} inputs;

/* Notes the present state of the files that match `pattern`, as for glob with braces. */
covey_status inputs_note(const char *folder, const char *pattern, inputs *self);
/* Fails, naming the file, if one has changed since. */
covey_status inputs_check(inputs *self);
void inputs_free(inputs *self);

#endif
