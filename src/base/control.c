#include "base/control.h"

#include "base/clock.h"
#include "base/file.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

#define PROGRESS_INTERVAL 0.05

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

bool cv_control_stop_wanted(void)
{
    char path[CV_PATH_MAX];
    const char *folder = getenv(CV_ENV_CONTROL);
    return folder && cv_path(path, "%s/" CV_CONTROL_STOP, folder) == COVEY_OK &&
           cv_path_exists(path);
}
