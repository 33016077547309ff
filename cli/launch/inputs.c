#include "launch/inputs.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

/* The inputs may take one in so many of the files that the launcher may have open. */
#define SHARE_OF_OPEN_FILES 8
#define REST_PER_SECOND_OF_CHECKING 20

/* NFS would otherwise answer from a cache up to a minute old. A missing file gives zeros. */
static struct statx stamp_of(int fd, const char *path)
{
    struct statx stamp;
    int flags = AT_STATX_FORCE_SYNC | AT_EMPTY_PATH;
    if (statx(fd < 0 ? AT_FDCWD : fd, fd < 0 ? path : "", flags, STATX_BASIC_STATS, &stamp) != 0)
        return (struct statx){0};
    return stamp;
}

covey_status inputs_note(const char *folder, const char *pattern, inputs *self)
{
    char path[CV_PATH_MAX];
    struct rlimit open_files = {0};
    *self = (inputs){.folder = folder, .fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    /* The workers will say what is wrong with a folder that is not there. */
    if (self->fd < 0)
        return COVEY_OK;
    CV_TRY(cv_path(path, "/proc/self/fd/%d/%s", self->fd, pattern));
    glob(path, GLOB_BRACE | GLOB_NOSORT, NULL, &self->names);
    CV_TRY(CV_NEW(self->files, self->names.gl_pathc + 1));
    getrlimit(RLIMIT_NOFILE, &open_files);
    for (size_t i = 0; i < self->names.gl_pathc; i++) {
        const char *name = self->names.gl_pathv[i];
        int fd =
            i < open_files.rlim_cur / SHARE_OF_OPEN_FILES ? open(name, O_PATH | O_CLOEXEC) : -1;
        struct statx stamp = stamp_of(fd, name);
        uint64_t facts[] = {stamp.stx_ino, stamp.stx_size, (uint64_t)stamp.stx_ctime.tv_sec,
                            stamp.stx_ctime.tv_nsec};
        self->files[i] = (input_file){.stamp = stamp, .fd = fd};
        self->summary += cv_hash(facts, sizeof facts);
    }
    return COVEY_OK;
}

static bool is_same_time(struct statx_timestamp a, struct statx_timestamp b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* A writer can set the time of modification back, but not that of the change of status. The second
 * also moves when a link is added or removed. A file that cannot be found counts as written. */
static bool was_written(const struct statx *before, const struct statx *now)
{
    return now->stx_ino != before->stx_ino || now->stx_size != before->stx_size ||
           !is_same_time(now->stx_mtime, before->stx_mtime) ||
           (now->stx_nlink == before->stx_nlink &&
            !is_same_time(now->stx_ctime, before->stx_ctime));
}

covey_status inputs_check(inputs *self)
{
    double began = cv_now();
    for (size_t i = 0; self->files && i < self->names.gl_pathc; i++) {
        const char *path = self->names.gl_pathv[i];
        struct statx now = stamp_of(self->files[i].fd, path);
        if (was_written(&self->files[i].stamp, &now))
            return cv_fail(COVEY_ERR_RESTART, "%s%s was changed while the workers were using it",
                           self->folder, strchr(path + strlen("/proc/self/fd/"), '/'));
    }
    self->next_check_at = cv_now() + REST_PER_SECOND_OF_CHECKING * (cv_now() - began);
    return COVEY_OK;
}

void inputs_free(inputs *self)
{
    for (size_t i = 0; self->files && i < self->names.gl_pathc; i++)
        cv_close(&self->files[i].fd);
    cv_close(&self->fd);
    globfree(&self->names);
    free(self->files);
}
