/* Messages on standard error, and exit codes. */
#ifndef CV_CLI_CONSOLE_H
#define CV_CLI_CONSOLE_H

#include "control/control.h"

enum {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_STOPPED = CV_EXIT_STOPPED
};

/* Prints "covey: " and a line. It escapes control characters, which may come from users' files. */
void say(const char *format, ...) CV_PRINTF(1, 2);
/* In a worker: hands the thread's error text to the launcher, or says it if there is none. */
void report_error(void);
/* Prints a line on standard output with the escapes of `say`: `name` padded to `width`, `mark`, and
 * `text`. */
void print_labelled(const char *name, size_t width, const char *mark, const char *text);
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
