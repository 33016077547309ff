#include "launch/folder.h"

#include "base/clock.h"
#include "elastic/events.h"
#include "train/data/rows.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_FILE ".lock"
/* A launcher that was just killed takes a moment to let go of its lock. */
#define LOCK_SECONDS 1.0

static covey_status make_folder(const char *given, bool is_shared, run_folder *self)
{
    char path[CV_PATH_MAX];
    if (given) {
        CV_TRY(cv_path(path, "%s", given));
        self->made = cv_folders_missing(path);
        CV_TRY(cv_folder_create(path));
    } else {
        /* Other hosts are likelier to share the working folder than the temporary one. */
        const char *parent = is_shared ? "." : getenv("TMPDIR");
        CV_TRY(cv_path(path, "%s/covey-run-XXXXXX", parent ? parent : "/tmp"));
        if (!mkdtemp(path))
            return cv_fail_errno(COVEY_ERR_IO, "%s: cannot create the folder", path);
        self->made = 1;
    }
    return realpath(path, self->path) ? COVEY_OK : cv_fail_errno(COVEY_ERR_IO, "%s", path);
}

static covey_status lock_folder(run_folder *self)
{
    char path[CV_PATH_MAX];
    CV_TRY(cv_path(path, "%s/" LOCK_FILE, self->path));
    self->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (self->lock < 0)
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot write in the folder", self->path);
    /* Any other error is a file system without locks, where the run goes on unguarded. */
    for (double began = cv_now(); flock(self->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
         cv_sleep(0.02)) {
        if (cv_now() - began > LOCK_SECONDS) {
            self->made = 0;
            return cv_fail(COVEY_ERR_ARGUMENT, "%s: another command is running in this folder",
                           self->path);
        }
    }
    return COVEY_OK;
}

/* A worker that is alive could fill the folder as fast as it is emptied, so it moves first. */
void control_folder_remove(const char *path)
{
    char moved[CV_PATH_MAX];
    bool has_moved = cv_path(moved, "%s-ended", path) == COVEY_OK && rename(path, moved) == 0;
    cv_folder_remove(has_moved ? moved : path);
}

static covey_status remove_if_leftover(void *context, const char *name)
{
    char path[CV_PATH_MAX];
    const char *mark = strstr(name, CV_TEMPORARY_MARK);
    CV_TRY(cv_path(path, "%s/%s", (const char *)context, name));
    if (strncmp(name, CONTROL_PREFIX, strlen(CONTROL_PREFIX)) == 0)
        control_folder_remove(path);
    else if (mark && strspn(mark + strlen(CV_TEMPORARY_MARK), "0123456789abcdef") == 16)
        cv_folder_remove(path);
    return COVEY_OK;
}

void run_folder_sweep(const run_folder *self)
{
    cv_folder_list(self->path, remove_if_leftover, (void *)self->path);
}

static void remove_working_files(const run_folder *self)
{
    const char *const names[] = {CV_ROWS_FOLDER, RESIZE_FILE};
    char path[CV_PATH_MAX];
    for (size_t i = 0; i < CV_COUNT(names); i++)
        if (cv_path(path, "%s/%s", self->path, names[i]) == COVEY_OK)
            cv_folder_remove(path);
}

/* Without it, `status` may take a killed command's workers for this one's. */
static void note_log_size(const run_folder *self)
{
    char path[CV_PATH_MAX];
    struct stat log;
    if (cv_path(path, "%s/" CV_EVENTS_FILE, self->path) == COVEY_OK && stat(path, &log) == 0)
        cv_write_at(self->lock, path, &(uint64_t){(uint64_t)log.st_size}, sizeof(uint64_t), 0);
}

covey_status run_folder_take(const char *path, bool is_shared, run_folder *self)
{
    CV_TRY(make_folder(path, is_shared, self));
    CV_TRY(lock_folder(self));
    self->is_held = true;
    note_log_size(self);
    run_folder_sweep(self);
    remove_working_files(self);
    return COVEY_OK;
}

void run_folder_release(run_folder *self, bool discards)
{
    char log[CV_PATH_MAX];
    struct stat info;
    if (self->is_held)
        remove_working_files(self);
    if (self->is_held && cv_path(log, "%s/" LOG_FILE, self->path) == COVEY_OK &&
        stat(log, &info) == 0 && info.st_size == 0)
        unlink(log);
    if (self->made && self->path[0] && discards) {
        cv_folder_remove(self->path);
        cv_folders_undo(self->path, self->made);
    }
    if (self->lock >= 0)
        close(self->lock);
}

bool run_is_live(const char *path, uint64_t *earlier)
{
    char name[CV_PATH_MAX];
    int lock =
        cv_path(name, "%s/" LOCK_FILE, path) == COVEY_OK ? open(name, O_RDONLY | O_CLOEXEC) : -1;
    bool is_held = lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (!is_held || pread(lock, earlier, sizeof *earlier, 0) != sizeof *earlier)
        *earlier = 0;
    if (lock >= 0)
        close(lock);
    return is_held;
}
