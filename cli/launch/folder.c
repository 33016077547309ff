#include "launch/folder.h"

#include "elastic/elastic.h"
#include "train/train.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define LOCK_FILE ".lock"
/* A launcher that was just killed takes a moment to let go of its lock. */
#define LOCK_SECONDS 1.0
/* Leaves room for the longest path of a file inside it, as a worker names that. */
#define MOST_PATH_BYTES (CV_PATH_MAX - 196)

static covey_status make_folder(const char *given, bool is_shared, run_folder *self)
{
    char *path = self->given;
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
    if (!realpath(path, self->path))
        return cv_fail_errno(COVEY_ERR_IO, "%s", path);
    if (strlen(self->path) > MOST_PATH_BYTES)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "%.60s...: a run folder's whole path may have at most %d bytes", self->path,
                       MOST_PATH_BYTES);
    self->fd = open(self->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    snprintf(self->handle, sizeof self->handle, "/proc/self/fd/%d", self->fd);
    return self->fd >= 0 ? COVEY_OK : cv_fail_errno(COVEY_ERR_IO, "%s", path);
}

static covey_status lock_folder(run_folder *self)
{
    self->lock = openat(self->fd, LOCK_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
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
    /* Other commands may be writing these just now. */
    bool is_others = strstr(name, RESIZE_FILE) || strstr(name, REPORT_FILE);
    const char *mark = is_others ? NULL : strstr(name, CV_TEMPORARY_MARK);
    CV_TRY(cv_path(path, "%s/%s", (const char *)context, name));
    if (strncmp(name, CONTROL_PREFIX, strlen(CONTROL_PREFIX)) == 0)
        control_folder_remove(path);
    else if (mark && strspn(mark + strlen(CV_TEMPORARY_MARK), "0123456789abcdef") == 16)
        cv_folder_remove(path);
    return COVEY_OK;
}

void run_folder_sweep(const run_folder *self)
{
    cv_folder_list(self->handle, remove_if_leftover, (void *)self->handle);
}

static void remove_working_files(const run_folder *self)
{
    const char *const names[] = {CV_ROWS_FOLDER, RESIZE_FILE};
    char path[CV_PATH_MAX];
    for (size_t i = 0; i < CV_COUNT(names); i++)
        if (cv_path(path, "%s/%s", self->handle, names[i]) == COVEY_OK)
            cv_folder_remove(path);
}

/* The lock file notes where this command's events begin, or `status` might take a killed
 * command's workers for this one's. */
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
    fstat(self->lock, &self->lock_file);
    note_log_size(self);
    run_folder_sweep(self);
    remove_working_files(self);
    return COVEY_OK;
}

/* Opening the folder is what makes NFS ask the server about it. */
covey_status run_folder_check(const run_folder *self)
{
    struct stat found;
    int fd = open(self->given, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool is_found = fd >= 0 && fstatat(fd, LOCK_FILE, &found, 0) == 0;
    bool is_gone = !is_found && (errno == ENOENT || errno == ENOTDIR || errno == ESTALE);
    bool lacks_only_lock = is_gone && fd >= 0 && faccessat(self->fd, LOCK_FILE, F_OK, 0) != 0;
    cv_close(&fd);
    /* Another error, such as too many open files, says nothing about the folder. */
    if (is_found ? found.st_ino == self->lock_file.st_ino && found.st_dev == self->lock_file.st_dev
                 : !is_gone)
        return COVEY_OK;
    if (lacks_only_lock)
        return cv_fail(COVEY_ERR_IO,
                       "%s/" LOCK_FILE " was deleted during the run, so another command could be "
                       "at work there; the same command resumes",
                       self->given);
    return cv_fail(COVEY_ERR_IO,
                   "%s was moved, emptied or replaced during the run; to resume, give --out the "
                   "folder that has the run's checkpoints now",
                   self->given);
}

covey_status run_folder_locate(run_folder *self)
{
    char path[CV_PATH_MAX];
    CV_TRY(run_folder_check(self));
    if (!realpath(self->given, path))
        return cv_fail_errno(COVEY_ERR_IO, "%s", self->given);
    return cv_path(self->path, "%s", path);
}

covey_status run_folder_append(const run_folder *self, const char *name, const void *data,
                               size_t bytes)
{
    char path[CV_PATH_MAX];
    char shown[CV_PATH_MAX];
    CV_TRY(cv_path(path, "%s/%s", self->handle, name));
    CV_TRY(cv_path(shown, "%s/%s", self->path, name));
    return cv_file_append(path, shown, data, bytes);
}

void run_folder_release(run_folder *self, bool discards)
{
    /* Without the lock, the files may be those of a command that has taken the folder over. */
    struct stat lock;
    bool has_lock = self->is_held && fstatat(self->fd, LOCK_FILE, &lock, 0) == 0 &&
                    lock.st_ino == self->lock_file.st_ino;
    if (has_lock)
        remove_working_files(self);
    bool is_in_place = !self->is_held || run_folder_locate(self) == COVEY_OK;
    cv_close(&self->lock);
    cv_close(&self->fd);
    /* NFS keeps a file that is open, and so the folder that it is in. */
    if (self->made && self->path[0] && discards && is_in_place) {
        cv_folder_remove(self->path);
        cv_folders_undo(self->path, self->made);
    }
}

bool run_is_live(const char *path, uint64_t *earlier)
{
    char name[CV_PATH_MAX];
    int lock =
        cv_path(name, "%s/" LOCK_FILE, path) == COVEY_OK ? open(name, O_RDONLY | O_CLOEXEC) : -1;
    bool is_held = lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (!is_held || pread(lock, earlier, sizeof *earlier, 0) != sizeof *earlier)
        *earlier = 0;
    cv_close(&lock);
    return is_held;
}
