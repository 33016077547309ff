#include "launch/cause.h"

#include "launch/resource_limits.h"

#include <ctype.h>
#include <signal.h>
#include <sys/wait.h>

/* Open MPI puts each of its explanations between two such lines. */
#define RULE "------------------------------"
#define QUOTE_BYTES 900
#define MOST_LOOSE_LINES 3

bool failed_to_start(const attempt *job)
{
    const reports *found = &job->keepers.reports;
    if (found->failed)
        return found->failed_joining;
    return !found->killed && (found->connected < job->plan.processes || found->joining > 0);
}

/* When a start fails, mpirun itself ends the keepers that are up. */
bool was_struck(const attempt *job, bool was_up)
{
    const reports *found = &job->keepers.reports;
    bool is_mpirun_killed = WIFSIGNALED(job->outcome) && WTERMSIG(job->outcome) == SIGKILL;
    return found->was_struck || (!found->failed && !found->own_faults &&
                                 (is_mpirun_killed || (was_up && found->vanished)));
}

const char *manner_of_death(const reports *found)
{
    if (found->signal)
        return strsignal(found->signal);
    return found->killed ? "killed under its wrapper" : "lost with its keeper";
}

typedef struct quote {
    char text[QUOTE_BYTES];
    size_t used;
} quote;

/* Makes one line of it all, and passes over a line that several processes have printed. */
static void add_line(quote *self, const char *line, size_t length)
{
    size_t start = self->used;
    for (size_t i = 0; i <= length && self->used + 1 < sizeof self->text; i++) {
        bool is_blank = i == length || isspace((unsigned char)line[i]);
        if (!is_blank || (self->used && self->text[self->used - 1] != ' '))
            self->text[self->used++] = (char)(is_blank ? ' ' : line[i]);
    }
    if (self->used > start && memmem(self->text, start, self->text + start, self->used - start))
        self->used = start;
}

/* What a probe has MPI print about its choice of transport, and what each process prints when it
 * aborts, whatever the cause. */
static bool is_noise(const char *line, size_t length)
{
    static const char *const marks[] = {"] mca: base: ", "] select", "] check:select",
                                        "] Local abort before MPI_INIT", "] Delaying for "};
    for (size_t i = 0; i < CV_COUNT(marks); i++)
        if (memmem(line, length, marks[i], strlen(marks[i])))
            return true;
    return strncmp(line, "*** ", 4) == 0 || strspn(line, " \r") >= length;
}

/* The first explanation names the cause, and the later ones its effects. The lines just before it
 * may be those of ssh, srun or a keeper, and a keeper's needs nothing more. */
static void quote_output(const char *output, quote *found)
{
    const char *loose[MOST_LOOSE_LINES] = {0};
    const char *line = output;
    size_t length;
    for (; *line && strncmp(line, RULE, strlen(RULE)) != 0; line += length + (line[length] != 0)) {
        length = strcspn(line, "\n");
        if (strncmp(line, "covey: ", 7) == 0) {
            add_line(found, line + 7, length - 7);
            return;
        }
        if (is_noise(line, length))
            continue;
        memmove(loose, loose + 1, sizeof loose - sizeof *loose);
        loose[MOST_LOOSE_LINES - 1] = line;
    }
    for (size_t i = 0; i < MOST_LOOSE_LINES; i++)
        if (loose[i])
            add_line(found, loose[i], CV_MIN(strcspn(loose[i], "\n"), QUOTE_BYTES / 5));
    for (line += strcspn(line, "\n"); *line && strncmp(++line, RULE, strlen(RULE)) != 0;
         line += length) {
        length = strcspn(line, "\n");
        if (!is_noise(line, length))
            add_line(found, line, length);
    }
}

void add_start_cause(const attempt *job)
{
    char fault[CV_ERROR_MAX];
    quote said = {0};
    snprintf(fault, sizeof fault, "%s", covey_last_error());
    quote_output(output_kept(&job->output), &said);
    int shown = (int)said.used - (said.used && said.text[said.used - 1] == ' ');
    bool is_limited = check_limits(job->plan.options->workers) != COVEY_OK;
    cv_set_error("%s%s%s%s%.*s%s", fault, is_limited ? "; " : "",
                 is_limited ? covey_last_error() : "", shown ? "; it said \"" : "", shown,
                 said.text, shown ? "\"" : "");
}
