#include "base/control.h"

#include "base/clock.h"
#include "base/file.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

#define PROGRESS_INTERVAL 0.05
#define SPARE_LEVELS 16

/* A signal that cannot be written is dropped: the launcher's watchdog covers for it. */
void cv_control_signal(const char *folder, const char *name)
{
    char path[CV_PATH_MAX];
    if (!folder || cv_path(path, "%s/%s", folder, name) != COVEY_OK)
        return;
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0)
        return;
    double time = cv_unix_time();
    ssize_t written = write(fd, &time, sizeof time);
    (void)written;
    close(fd);
}

covey_status cv_control_fence(const char *path, char *fenced)
{
    const char *folder = getenv(CV_ENV_CONTROL);
    char here[CV_PATH_MAX] = "";
    if (!folder)
        return cv_path(fenced, "%s", path);
    if (path[0] != '/' && !getcwd(here, sizeof here))
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot find the working folder", path);
    /* The root is its own parent, and links may put the folder deeper on this host. */
    char up[CV_PATH_MAX] = "";
    size_t levels = SPARE_LEVELS;
    for (const char *at = folder; *at; at++)
        levels += *at == '/';
    for (size_t i = 0; i < levels && 3 * i + 4 <= sizeof up; i++)
        memcpy(up + 3 * i, "/..", 4);
    return cv_path(fenced, "%s%s%s/%s", folder, up, here, path);
}

void cv_control_unlink(const char *path)
{
    char fenced[CV_PATH_MAX];
    if (cv_control_fence(path, fenced) == COVEY_OK)
        unlink(fenced);
}

void cv_control_report_progress(void)
{
    static _Atomic double reported;
    double now = cv_now();
    if (now - reported < PROGRESS_INTERVAL)
        return;
    reported = now;
    cv_control_signal(getenv(CV_ENV_CONTROL), CV_CONTROL_PROGRESS);
}

void cv_control_ask_restart(void)
{
    cv_control_signal(getenv(CV_ENV_CONTROL), CV_CONTROL_RESTART);
}

static bool find(const char *name, char *path)
{
    const char *folder = getenv(CV_ENV_CONTROL);
    return folder && cv_path(path, "%s/%s", folder, name) == COVEY_OK && cv_path_exists(path);
}

bool cv_control_has(const char *name)
{
    return find(name, (char[CV_PATH_MAX]){0});
}

void cv_control_decline(const char *name)
{
    char path[CV_PATH_MAX];
    if (find(name, path))
        unlink(path);
}

bool cv_control_stop_wanted(void)
{
    return cv_control_has(CV_CONTROL_STOP) || cv_control_has(CV_CONTROL_RESIZE);
}
