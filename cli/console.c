#include "console.h"

#include "print_queue.h"

#include "control/control.h"

#include <sys/ioctl.h>
#include <unistd.h>

#define MOST_PROGRESS_BACKLOG ((size_t)16 << 20)

static bool progress_showing;

static const char *escape_of(unsigned char byte)
{
    return byte < 0x20 || byte == 0x7f ? "\\x%02x" : "%c";
}

CV_PRINTF(1, 2) static void print_error(const char *format, ...)
{
    char text[8 * CV_ERROR_MAX + 32];
    CV_FORMAT(text, format);
    print_queue_write(STDERR_FILENO, text, strlen(text));
}

/* What to print to start a new line. It erases a line of progress, but keeps a worker's. */
static const char *fresh_line(void)
{
    if (progress_showing)
        return "\r\033[K";
    return print_queue_is_mid_line(STDERR_FILENO) ? "\n" : "";
}

void say(const char *format, ...)
{
    char text[2 * CV_ERROR_MAX];
    char shown[4 * sizeof text];
    CV_FORMAT(text, format);
    size_t used = 0;
    for (const unsigned char *at = (unsigned char *)text; *at; at++)
        used += (size_t)snprintf(shown + used, 5, escape_of(*at), *at);
    print_error("%scovey: %.*s\n", fresh_line(), (int)used, shown);
    progress_showing = false;
}

void report_error(void)
{
    if (!cv_control_send(CV_MESSAGE_ERROR, covey_last_error()))
        say("%s", covey_last_error());
}

static void print_escaped(const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        printf(escape_of(*at), *at);
}

void print_labelled(const char *name, size_t width, const char *mark, const char *text)
{
    print_escaped(name);
    printf("%*s%s", (int)(width - CV_MIN(strlen(name), width - 1)), "", mark);
    print_escaped(text);
    putchar('\n');
}

void say_note(void *context, const char *message)
{
    (void)context;
    say("note: %s", message);
}

bool console_is_live(void)
{
    return isatty(STDERR_FILENO);
}

void show_progress(const char *line)
{
    struct winsize window = {0};
    /* A later line will say more, so these do not pile up for a reader that has fallen behind. */
    if (print_queue_backlog(STDERR_FILENO) > MOST_PROGRESS_BACKLOG)
        return;
    if (!console_is_live()) {
        print_error("%s%s\n", fresh_line(), line);
        return;
    }
    progress_showing = true;
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    print_error("\r%.*s\033[K", window.ws_col ? window.ws_col - 1 : 200, line);
}

void end_progress(void)
{
    if (progress_showing)
        print_error("\n");
    progress_showing = false;
}

int exit_code_of(covey_status status)
{
    switch (status) {
    case COVEY_OK:
        return EXIT_DONE;
    case COVEY_ERR_ARGUMENT:
    case COVEY_ERR_INPUT:
    case COVEY_ERR_RANGE:
    case COVEY_ERR_MISMATCH:
        return EXIT_USAGE;
    case COVEY_STOPPED:
        return EXIT_STOPPED;
    default:
        return EXIT_FAILED;
    }
}

int conclude(covey_status status)
{
    if (status == COVEY_OK && (fflush(stdout) != 0 || ferror(stdout)))
        status = cv_fail_errno(COVEY_ERR_IO, "cannot write to standard output");
    if (status != COVEY_OK)
        say("%s", covey_last_error());
    return exit_code_of(status);
}
