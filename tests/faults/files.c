/* The C library's file operations that Covey uses, each as a point of the plan. A planned failure
 * is EIO. The work is done by another call of the library that has the same effect. */
#undef _FORTIFY_SOURCE
#include "plan.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static bool starts_with(const char *path, const char *start)
{
    return strncmp(path, start, strlen(start)) == 0;
}

static bool fails(const char *operation, const char *path)
{
    bool is_systems = starts_with(path, "/sys/") || starts_with(path, "/dev/null") ||
                      (starts_with(path, "/proc/") && !starts_with(path, "/proc/self/fd/"));
    if (is_systems || !plan_act(plan_count(POINT_FILE, operation, basename(path))))
        return false;
    errno = EIO;
    return true;
}

static int open_within(int folder, const char *path, int flags, va_list rest)
{
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    return fails(flags & O_CREAT ? "create" : "open", path) ? -1
                                                            : openat64(folder, path, flags, mode);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
EXPORTED int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int fd = open_within(AT_FDCWD, path, flags, rest);
    va_end(rest);
    return fd;
}

EXPORTED int openat(int folder, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int fd = open_within(folder, path, flags, rest);
    va_end(rest);
    return fd;
}

EXPORTED ssize_t pread(int fd, void *data, size_t bytes, off_t offset)
{
    return fails("read", "") ? -1 : pread64(fd, data, bytes, offset);
}

EXPORTED ssize_t pwrite(int fd, const void *data, size_t bytes, off_t offset)
{
    return fails("write", "") ? -1 : pwrite64(fd, data, bytes, offset);
}

/* Only logs are written with this call. Its other uses are for pipes and terminals. */
EXPORTED ssize_t write(int fd, const void *data, size_t bytes)
{
    bool is_log = fd > STDERR_FILENO && (fcntl(fd, F_GETFL) & O_APPEND);
    if (is_log && (plan_act(plan_count(POINT_APPEND, "append", "")) || fails("append", ""))) {
        errno = EIO;
        return -1;
    }
    return writev(fd, &(struct iovec){.iov_base = (void *)data, .iov_len = bytes}, 1);
}

EXPORTED int fsync(int fd)
{
    return fails("sync", "") ? -1 : (int)syscall(SYS_fsync, fd);
}

EXPORTED int rename(const char *from, const char *to)
{
    return fails("rename", to) ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

EXPORTED int mkdir(const char *path, mode_t mode)
{
    /* Covey makes each parent of a folder in turn. Those above the test's own files do not count.
     */
    const char *trace = getenv("FAULT_TRACE");
    bool is_above = trace && starts_with(trace, path);
    return !is_above && fails("mkdir", path) ? -1 : mkdirat(AT_FDCWD, path, mode);
}

EXPORTED int unlink(const char *path)
{
    return fails("unlink", path) ? -1 : unlinkat(AT_FDCWD, path, 0);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
