/* Messages on standard error, and exit codes. */
#ifndef CV_CLI_CONSOLE_H
#define CV_CLI_CONSOLE_H

#include "base/base.h"

enum {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_STOPPED = 75
};

/* Prints "covey: " and a line. Control characters, which may come from a user's file, are escaped.
 */
void say(const char *format, ...) CV_PRINTF(1, 2);
/* In a worker: hands the thread's error text to the launcher, or says it if there is none. */
void report_error(void);
/* The escapes of `say`, for a text on standard output. */
void print_escaped(const char *text);
/* A covey_warn_fn. */
void say_note(void *context, const char *message);

/* Whether the progress line is redrawn in place. */
bool console_is_live(void);
void show_progress(const char *line);
/* Moves on past a progress line that was being redrawn. */
void end_progress(void);

int exit_code_of(covey_status status);
/* Says what failed, makes sure that standard output was written, and returns the exit code. */
int conclude(covey_status status);

#endif
