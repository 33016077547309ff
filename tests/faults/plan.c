#include "plan.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* The lines of a trace are equally long, so its size is the count. */
#define LINE_BYTES 96

static const char *const kind_names[] = {"message", "agreement", "agreed",
                                         "regroup", "file",      "append"};
static const char *const action_names[] = {"", "fail", "kill", "term"};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t counted_process;
static const char *who;
static int traces[POINT_KINDS];

/* Keepers, mpirun and forked children are not counted. */
__attribute__((constructor)) static void identify(int word_count, char **words)
{
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    if (getenv("COVEY_KEEPER"))
        who = rank ? rank : "0";
    else if (word_count > 1 && (strcmp(words[1], "train") == 0 || strcmp(words[1], "run") == 0))
        who = "launcher";
    if (who && getenv("FAULT_PLAN") && getenv("FAULT_TRACE"))
        counted_process = getpid();
}

/* This and the next use calls that files.c does not replace. */
static int open_trace(const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", getenv("FAULT_TRACE"), name);
    return open64(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
}

static long add_line(int trace, const char *first, const char *second)
{
    char line[LINE_BYTES + 1];
    snprintf(line, sizeof line, "%s %-*s", first, LINE_BYTES, second);
    line[LINE_BYTES - 1] = '\n';
    if (writev(trace, &(struct iovec){.iov_base = line, .iov_len = LINE_BYTES}, 1) != LINE_BYTES)
        abort();
    return lseek(trace, 0, SEEK_CUR) / LINE_BYTES;
}

static bool is_planned(const char *fault)
{
    const char *plan = getenv("FAULT_PLAN");
    for (const char *at = plan; at && (at = strstr(at, fault)); at++)
        if (at[strlen(fault)] == ' ' || at[strlen(fault)] == '\0')
            return true;
    return false;
}

fault_action plan_count(point_kind kind, const char *operation, const char *object)
{
    char text[64];
    int callers_error = errno;
    fault_action found = FAULT_NONE;
    if (getpid() != counted_process)
        return FAULT_NONE;
    pthread_mutex_lock(&lock);
    snprintf(text, sizeof text, "%s.%s", who, kind_names[kind]);
    if (!traces[kind])
        traces[kind] = open_trace(text);
    long number = add_line(traces[kind], operation, object);
    for (fault_action action = FAULT_FAIL; action <= FAULT_TERM; action++) {
        snprintf(text, sizeof text, "%s:%s:%s:%ld", action_names[action], who, kind_names[kind],
                 number);
        if (!is_planned(text))
            continue;
        int fired = open_trace("fired");
        add_line(fired, text, operation);
        close(fired);
        found = action;
    }
    pthread_mutex_unlock(&lock);
    errno = callers_error;
    return found;
}

bool plan_act(fault_action action)
{
    if (action == FAULT_KILL || action == FAULT_TERM)
        kill(getpid(), action == FAULT_KILL ? SIGKILL : SIGTERM);
    return action == FAULT_FAIL;
}
