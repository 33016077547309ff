#include "launch/results.h"

#include "launch/mpirun.h"
#include "signals.h"

#include "checkpoint/checkpoint.h"
#include "elastic/elastic.h"
#include "train/train.h"

#include <fcntl.h>
#include <unistd.h>

/* Some mounts show what another host has written only when their cache expires, after a minute. */
#define CACHE_SECONDS 65.0
#define RETRY_SECONDS 0.5
#define NOTE_FILE ".unchecked"

static bool has_own_results(const attempt *job)
{
    const run_folder *folder = job->plan.folder;
    const char *name = job->plan.options->model_file;
    uint64_t checksum = 0;
    int fd = openat(folder->fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_own = fd >= 0 && cv_file_checksum(fd, name, &checksum) == COVEY_OK &&
                  strcmp(cv_hex_of(checksum).text, job->keepers.reports.model.text) == 0;
    cv_close(&fd);
    char path[CV_PATH_MAX];
    json_t *metrics = NULL;
    if (is_own && cv_path(path, "%s/" CV_METRICS_FILE, folder->handle) == COVEY_OK)
        cv_json_read(path, &metrics);
    bool has_metrics = json_object_get(metrics, "steps") != NULL;
    json_decref(metrics);
    return has_metrics;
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

static covey_status discard_checkpoints(const run_folder *folder, int64_t step)
{
    char checkpoints[CV_PATH_MAX];
    CV_TRY(cv_path(checkpoints, "%s/" CV_CHECKPOINTS_FOLDER, folder->handle));
    return cv_checkpoint_discard_after(checkpoints, step);
}

covey_status results_discard(const attempt *job, int64_t step)
{
    const run_folder *folder = job->plan.folder;
    if (job->keepers.reports.model.text[0]) {
        unlinkat(folder->fd, job->plan.options->model_file, 0);
        unlinkat(folder->fd, CV_METRICS_FILE, 0);
        if (strcmp(job->plan.options->model_file, CV_BOOST_MODEL_FILE) == 0)
            unlinkat(folder->fd, CV_IMPORTANCES_FILE, 0);
    }
    return discard_checkpoints(folder, step);
}

typedef struct note {
    uint64_t data;
    int64_t step;
} note;

void results_note_sound(const run_folder *folder, uint64_t data, int64_t step)
{
    int fd = openat(folder->fd, NOTE_FILE, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
    if (fd >= 0)
        cv_write_at(fd, NOTE_FILE, &(note){.data = data, .step = step}, sizeof(note), 0);
    cv_close(&fd);
}

void results_forget_note(const run_folder *folder)
{
    unlinkat(folder->fd, NOTE_FILE, 0);
}

covey_status results_heed_note(const run_folder *folder, uint64_t data)
{
    note found;
    int fd = openat(folder->fd, NOTE_FILE, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool has_note = fd >= 0 && cv_read_at(fd, NOTE_FILE, &found, sizeof found, 0) == COVEY_OK;
    cv_close(&fd);
    return has_note && found.data != data ? discard_checkpoints(folder, found.step) : COVEY_OK;
}
