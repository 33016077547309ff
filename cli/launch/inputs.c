#include "launch/inputs.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"

#include <fcntl.h>
#include <unistd.h>

#define REST_PER_SECOND_OF_CHECKING 20

/* NFS would otherwise answer from a cache that may be a minute old. */
static struct statx stamp_of(const char *path)
{
    struct statx stamp;
    if (statx(AT_FDCWD, path, AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &stamp) != 0)
        return (struct statx){0};
    return stamp;
}

covey_status inputs_note(const char *folder, const char *pattern, inputs *self)
{
    char path[CV_PATH_MAX];
    *self = (inputs){.folder = folder, .fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    /* The workers will say what is wrong with a folder that is not there. */
    if (self->fd < 0)
        return COVEY_OK;
    CV_TRY(cv_path(path, "/proc/self/fd/%d/%s", self->fd, pattern));
    glob(path, GLOB_BRACE | GLOB_NOSORT, NULL, &self->files);
    CV_TRY(CV_NEW(self->stamps, self->files.gl_pathc + 1));
    for (size_t i = 0; i < self->files.gl_pathc; i++) {
        struct statx stamp = self->stamps[i] = stamp_of(self->files.gl_pathv[i]);
        uint64_t facts[] = {stamp.stx_ino, stamp.stx_size, (uint64_t)stamp.stx_ctime.tv_sec,
                            stamp.stx_ctime.tv_nsec};
        self->summary += cv_hash(facts, sizeof facts);
    }
    return COVEY_OK;
}

static bool is_same_time(struct statx_timestamp a, struct statx_timestamp b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* A writer can set the time of modification back, but not that of the change of status. The second
 * also moves when a link is added or removed. */
static bool was_written(const struct statx *before, const struct statx *now)
{
    if (!now->stx_nlink || now->stx_ino != before->stx_ino)
        return false;
    return now->stx_size != before->stx_size || !is_same_time(now->stx_mtime, before->stx_mtime) ||
           (now->stx_nlink == before->stx_nlink &&
            !is_same_time(now->stx_ctime, before->stx_ctime));
}

covey_status inputs_check(inputs *self)
{
    double began = cv_now();
    for (size_t i = 0; self->stamps && i < self->files.gl_pathc; i++) {
        const char *path = self->files.gl_pathv[i];
        struct statx now = stamp_of(path);
        if (was_written(&self->stamps[i], &now))
            return cv_fail(COVEY_ERR_RESTART, "%s%s was changed while the workers were using it",
                           self->folder, strchr(path + strlen("/proc/self/fd/"), '/'));
    }
    self->next_check_at = cv_now() + REST_PER_SECOND_OF_CHECKING * (cv_now() - began);
    return COVEY_OK;
}

bool inputs_may_be_checked(const inputs *self)
{
    return cv_now() >= self->next_check_at;
}

void inputs_free(inputs *self)
{
    if (self->fd >= 0)
        close(self->fd);
    globfree(&self->files);
    free(self->stamps);
    *self = (inputs)INPUTS_INIT;
}
