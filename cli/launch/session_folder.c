#include "launch/session_folder.h"

#include "base/base.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Not in TMPDIR, which may be in shared memory, on a network, or under a name that MPI splits. */
#define PREFIX "/tmp/covey-mpi-"
#define TRIES 3

/* Returns -1 unless this process now holds a folder of this user's that has not been removed. */
static int lock_folder(const char *path)
{
    struct stat info;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return -1;
    if (flock(fd, LOCK_EX | LOCK_NB) == 0 && lstat(path, &info) == 0 && info.st_uid == geteuid())
        return fd;
    close(fd);
    return -1;
}

/* A sweep may take the folder between its making and its locking. */
void session_folder_make(session_folder *self)
{
    session_folder_sweep();
    for (int i = 0; i < TRIES; i++) {
        snprintf(self->path, sizeof self->path, PREFIX "XXXXXX");
        if (mkdtemp(self->path) && (self->lock = lock_folder(self->path)) >= 0)
            return;
        rmdir(self->path);
    }
    self->path[0] = '\0';
}

void session_folder_remove(session_folder *self)
{
    if (!self->path[0])
        return;
    cv_folder_remove(self->path);
    close(self->lock);
    self->path[0] = '\0';
}

void session_folder_sweep(void)
{
    glob_t found = {0};
    glob(PREFIX "??????", GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        int lock = lock_folder(found.gl_pathv[i]);
        if (lock < 0)
            continue;
        cv_folder_remove(found.gl_pathv[i]);
        close(lock);
    }
    globfree(&found);
}
