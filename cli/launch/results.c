#include "launch/results.h"

#include "checkpoint/folder.h"
#include "elastic/events.h"
#include "train/settings.h"

#include <fcntl.h>
#include <unistd.h>

covey_status results_check(const attempt *job)
{
    const run_folder *folder = job->plan.folder;
    const char *name = job->plan.options->model_file;
    uint64_t checksum = 0;
    int fd = openat(folder->fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_own = fd >= 0 && cv_file_checksum(fd, name, &checksum) == COVEY_OK &&
                  strcmp(cv_hex_of(checksum).text, job->keepers.reports.model.text) == 0;
    if (fd >= 0)
        close(fd);
    if (is_own)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_RESTART, "%s/%s was changed or deleted just after it was written",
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
