#include "launch/records.h"

#include "console.h"

#include "base/control.h"
#include "base/file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define ERROR_FILE "error"

/* The name is the whole record, so it can be made on a full disk and is never seen in part. */
void record_end(int outcome, long pid)
{
    char host[HOST_NAME_MAX + 1] = "";
    char name[HOST_NAME_MAX + 64];
    gethostname(host, sizeof host - 1);
    snprintf(name, sizeof name, "%s.%d.%s.%ld", WIFEXITED(outcome) ? "exit" : "signal",
             WIFEXITED(outcome) ? WEXITSTATUS(outcome) : WTERMSIG(outcome), host, pid);
    cv_control_signal(getenv(CV_ENV_CONTROL), name);
}

/* The first worker to fail knows the cause; the others mostly repeat it or only miss that worker. A
 * link's target holds the text, for the same reasons as above. */
void record_error(const char *message)
{
    char text[CV_ERROR_MAX];
    char path[CV_PATH_MAX];
    const char *folder = getenv(CV_ENV_CONTROL);
    snprintf(text, sizeof text, "%s", message);
    if (!folder || cv_path(path, "%s/" ERROR_FILE, folder) != COVEY_OK || symlink(text, path) != 0)
        say("%s", text);
}

static covey_status note_entry(void *context, const char *name)
{
    records *found = context;
    if (strncmp(name, "exit.0.", 7) == 0) {
        found->succeeded++;
    } else if (strncmp(name, "exit.", 5) == 0) {
        int code = (int)strtol(name + 5, NULL, 10);
        found->failed++;
        found->code = found->code == EXIT_USAGE ? EXIT_USAGE : code;
    } else if (strncmp(name, "signal.", 7) == 0) {
        found->killed++;
        found->signal = (int)strtol(name + 7, NULL, 10);
    }
    found->restart_wanted |= strcmp(name, CV_CONTROL_RESTART) == 0;
    return COVEY_OK;
}

void records_read(const char *control_folder, records *found)
{
    char path[CV_PATH_MAX];
    *found = (records){0};
    cv_folder_list(control_folder, note_entry, found);
    if (cv_path(path, "%s/" ERROR_FILE, control_folder) == COVEY_OK &&
        readlink(path, found->error, sizeof found->error - 1) < 0)
        found->error[0] = '\0';
    if (cv_path(path, "%s/" CV_CONTROL_PROGRESS, control_folder) != COVEY_OK)
        return;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    if (read(fd, &found->progress, sizeof found->progress) != sizeof found->progress)
        found->progress = 0;
    close(fd);
}
