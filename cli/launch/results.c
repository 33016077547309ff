#include "launch/results.h"

#include "launch/mpirun.h"
#include "signals.h"

#include "base/clock.h"
#include "checkpoint/folder.h"
#include "elastic/events.h"
#include "train/settings.h"

#include <fcntl.h>
#include <unistd.h>

/* Some mounts show what another host has written only when their cache expires, after a minute. */
#define CACHE_SECONDS 65.0
#define RETRY_SECONDS 0.5

static bool has_own_results(const attempt *job)
{
    const run_folder *folder = job->plan.folder;
    const char *name = job->plan.options->model_file;
    uint64_t checksum = 0;
    int fd = openat(folder->fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_own = fd >= 0 && cv_file_checksum(fd, name, &checksum) == COVEY_OK &&
                  strcmp(cv_hex_of(checksum).text, job->keepers.reports.model.text) == 0;
    if (fd >= 0)
        close(fd);
    return is_own && faccessat(folder->fd, CV_METRICS_FILE, F_OK, 0) == 0;
}

covey_status results_check(const attempt *job)
{
    const run_folder *folder = job->plan.folder;
    const char *name = job->plan.options->model_file;
    double seconds = spans_hosts(job->plan.options) ? CACHE_SECONDS : 0;
    for (double began = cv_now();; cv_sleep(RETRY_SECONDS)) {
        cv_folder_refresh(folder->handle);
        if (has_own_results(job))
            return run_folder_check(folder) == COVEY_OK ? COVEY_OK : COVEY_ERR_RESTART;
        if (cv_now() - began >= seconds || stop_was_asked())
            break;
    }
    return cv_fail(COVEY_ERR_RESTART,
                   "%s/%s or its metrics were changed or deleted just after they were written",
                   folder->path, name);
}

covey_status results_discard(const attempt *job, int64_t step)
{
    const run_folder *folder = job->plan.folder;
    char checkpoints[CV_PATH_MAX];
    if (job->keepers.reports.model.text[0]) {
        unlinkat(folder->fd, job->plan.options->model_file, 0);
        unlinkat(folder->fd, CV_METRICS_FILE, 0);
    }
    CV_TRY(cv_path(checkpoints, "%s/" CV_CHECKPOINTS_FOLDER, folder->handle));
    return cv_checkpoint_discard_after(checkpoints, step);
}
