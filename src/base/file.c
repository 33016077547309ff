#include "base/file.h"

#include "base/clock.h"
#include "base/fence.h"
#include "base/hash.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define WRITE_BLOCK ((size_t)16 << 20)
#define READ_BLOCK ((size_t)1 << 20)
/* Leaves room in a file's name for the mark of a temporary one. */
#define TEMPORARY_NAME_BYTES 200

static cv_file_observer observer;

void cv_file_observe(cv_file_observer given)
{
    observer = given;
}

static void report_progress(void)
{
    if (observer.progress)
        observer.progress();
}

covey_status cv_path(char *path, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, CV_PATH_MAX, format, arguments);
    va_end(arguments);
    if (length < 0 || length >= CV_PATH_MAX)
        return cv_fail(COVEY_ERR_ARGUMENT, "%.60s...: a path may have at most %d bytes", path,
                       CV_PATH_MAX - 1);
    return COVEY_OK;
}

covey_status cv_path_parent(const char *path, char *parent)
{
    char copy[CV_PATH_MAX];
    CV_TRY(cv_path(copy, "%s", path));
    return cv_path(parent, "%s", dirname(copy));
}

bool cv_path_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

void cv_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

covey_status cv_write_at(int fd, const char *path, const void *data, size_t bytes, uint64_t offset)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t wrote = pwrite(fd, (const char *)data + done, CV_MIN(bytes - done, WRITE_BLOCK),
                               (off_t)(offset + done));
        if (wrote < 0 && errno != EINTR)
            return cv_fail_errno(COVEY_ERR_IO, "%s: cannot write", path);
        done += wrote > 0 ? (size_t)wrote : 0;
        report_progress();
    }
    return COVEY_OK;
}

covey_status cv_read_at(int fd, const char *path, void *data, size_t bytes, uint64_t offset)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t got = pread(fd, (char *)data + done, bytes - done, (off_t)(offset + done));
        if (got < 0 && errno != EINTR)
            return cv_fail_errno(COVEY_ERR_IO, "%s: cannot read", path);
        if (got == 0)
            return cv_fail(COVEY_ERR_INPUT, "%s: the file ends early", path);
        done += got > 0 ? (size_t)got : 0;
    }
    return COVEY_OK;
}

covey_status cv_file_checksum(int fd, const char *path, uint64_t *checksum)
{
    struct stat info;
    cv_hasher hash;
    char *block;
    if (fstat(fd, &info) != 0)
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot read", path);
    CV_TRY(CV_NEW(block, READ_BLOCK));
    cv_hasher_begin(&hash);
    covey_status status = COVEY_OK;
    for (size_t at = 0; status == COVEY_OK && at < (size_t)info.st_size; at += READ_BLOCK) {
        size_t bytes = CV_MIN((size_t)info.st_size - at, READ_BLOCK);
        status = cv_read_at(fd, path, block, bytes, at);
        cv_hasher_add(&hash, block, bytes);
        report_progress();
    }
    free(block);
    if (status == COVEY_OK)
        *checksum = cv_hasher_value(&hash);
    return status;
}

/* One write with O_APPEND keeps the lines of different writers apart. */
covey_status cv_file_append(const char *path, const char *shown, const void *data, size_t bytes)
{
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
    if (fd < 0)
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot write", shown);
    errno = ENOSPC; /* the cause of a short write */
    ssize_t written = write(fd, data, bytes);
    covey_status status = COVEY_OK;
    if (written != (ssize_t)bytes)
        status = cv_fail_errno(COVEY_ERR_IO, "%s: cannot write", shown);
    /* Half a line would spoil the next one too. */
    if (status != COVEY_OK && written > 0 && ftruncate(fd, lseek(fd, 0, SEEK_CUR) - written) != 0)
        cv_set_system_error("%s: cannot write, nor take half a line back", shown);
    close(fd);
    return status;
}

covey_status cv_new_file_open(cv_new_file *file, const char *path)
{
    /* Workers on several hosts share the folder, so a process id alone is not unique. */
    double unique[] = {cv_unix_time(), getpid()};
    CV_TRY(cv_path(file->path, "%s", path));
    const char *slash = strrchr(path, '/');
    int kept = (int)(slash ? slash + 1 - path : 0) + TEMPORARY_NAME_BYTES;
    CV_TRY(cv_path(file->temporary, "%.*s" CV_TEMPORARY_MARK "%s", kept, path,
                   cv_hex_of(cv_hash(unique, sizeof unique)).text));
    file->bytes = 0;
    char fenced[CV_PATH_MAX];
    CV_TRY(cv_fence_path(file->temporary, fenced));
    file->fd = open(fenced, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return file->fd < 0 ? cv_fail_errno(COVEY_ERR_IO, "%s: cannot create", path) : COVEY_OK;
}

covey_status cv_new_file_write(cv_new_file *file, const void *data, size_t bytes)
{
    CV_TRY(cv_write_at(file->fd, file->path, data, bytes, file->bytes));
    file->bytes += bytes;
    return COVEY_OK;
}

covey_status cv_new_file_close(cv_new_file *file, covey_status status)
{
    if (observer.written)
        CV_THEN(status, observer.written(file));
    if (status == COVEY_OK && fsync(file->fd) != 0)
        status = cv_fail_errno(COVEY_ERR_IO, "%s: cannot sync", file->path);
    report_progress();
    if (close(file->fd) != 0 && status == COVEY_OK)
        status = cv_fail_errno(COVEY_ERR_IO, "%s: cannot write", file->path);
    char fenced[CV_PATH_MAX];
    CV_THEN(status, cv_fence_path(file->path, fenced));
    if (status == COVEY_OK && rename(file->temporary, fenced) != 0)
        status = cv_fail_errno(COVEY_ERR_IO, "%s: cannot replace", file->path);
    if (status != COVEY_OK) {
        unlink(file->temporary);
        return status;
    }
    char parent[CV_PATH_MAX];
    CV_TRY(cv_path_parent(file->path, parent));
    return cv_folder_sync(parent);
}

covey_status cv_file_replace(const char *path, const void *data, size_t bytes)
{
    cv_new_file file;
    CV_TRY(cv_new_file_open(&file, path));
    return cv_new_file_close(&file, cv_new_file_write(&file, data, bytes));
}

covey_status cv_mapping_open_fd(int fd, const char *path, cv_mapping *mapping)
{
    struct stat info;
    if (fstat(fd, &info) != 0)
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot read", path);
    if (!S_ISREG(info.st_mode))
        return cv_fail(COVEY_ERR_INPUT, "%s: not a regular file", path);
    if (info.st_size == 0) {
        *mapping = (cv_mapping){.data = ""};
        return COVEY_OK;
    }
    void *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED)
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot map%s", path,
                             errno == ENOMEM ? " (with very many parts, raise vm.max_map_count)"
                                             : "");
    madvise(data, (size_t)info.st_size, MADV_HUGEPAGE);
    *mapping = (cv_mapping){.data = data, .bytes = (size_t)info.st_size};
    return COVEY_OK;
}

covey_status cv_file_open(const char *path, int *result)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return cv_fail_errno(COVEY_ERR_INPUT, "%s", path);
    if (fd < 0)
        return cv_fail_errno(COVEY_ERR_IO, "%s", path);
    *result = fd;
    return COVEY_OK;
}

covey_status cv_mapping_open(const char *path, cv_mapping *mapping)
{
    int fd;
    CV_TRY(cv_file_open(path, &fd));
    covey_status status = cv_mapping_open_fd(fd, path, mapping);
    close(fd);
    return status;
}

void cv_mapping_release(const cv_mapping *mapping)
{
    if (mapping->bytes)
        madvise((void *)mapping->data, mapping->bytes, MADV_DONTNEED);
}

void cv_mapping_close(cv_mapping *mapping)
{
    if (mapping->bytes)
        munmap((void *)mapping->data, mapping->bytes);
    *mapping = (cv_mapping){0};
}

covey_status cv_folder_create(const char *path)
{
    char prefix[CV_PATH_MAX];
    CV_TRY(cv_fence_check(path));
    CV_TRY(cv_path(prefix, "%s/", path));
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        struct stat info;
        if (mkdir(prefix, 0777) != 0 && stat(prefix, &info) == 0 && !S_ISDIR(info.st_mode))
            return cv_fail(COVEY_ERR_ARGUMENT, "%s: not a folder", prefix);
        if (!cv_path_exists(prefix) && mkdir(prefix, 0777) != 0)
            return cv_fail_errno(COVEY_ERR_IO, "%s: cannot create the folder", prefix);
        *slash = '/';
    }
    return COVEY_OK;
}

int cv_folders_missing(const char *path)
{
    char at[CV_PATH_MAX];
    int count = 0;
    covey_status status = cv_path(at, "%s", path);
    for (; status == COVEY_OK && !cv_path_exists(at) && strcmp(at, ".") != 0; count++) {
        char copy[CV_PATH_MAX];
        if (strcmp(basename(memcpy(copy, at, strlen(at) + 1)), "..") == 0)
            return 0;
        status = cv_path_parent(at, at);
    }
    return count;
}

void cv_folders_undo(const char *path, int count)
{
    char at[CV_PATH_MAX];
    for (covey_status status = cv_path(at, "%s", path); status == COVEY_OK && count > 0; count--) {
        rmdir(at);
        status = cv_path_parent(at, at);
    }
}

covey_status cv_folder_sync(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    covey_status status = COVEY_OK;
    /* Some network file systems cannot sync a folder, and have no need to. */
    if (fd < 0 || (fsync(fd) != 0 && errno != EINVAL))
        status = cv_fail_errno(COVEY_ERR_IO, "%s: cannot sync the folder", path);
    cv_close(&fd);
    report_progress();
    return status;
}

void cv_folder_refresh(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cv_close(&fd);
}

static int remove_path(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info;
    (void)kind;
    (void)walk;
    remove(path);
    return 0;
}

void cv_folder_remove(const char *path)
{
    nftw(path, remove_path, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

covey_status cv_folder_list(const char *path,
                            covey_status (*visit)(void *context, const char *name), void *context)
{
    DIR *folder = opendir(path);
    if (!folder)
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot list the folder", path);
    covey_status status = COVEY_OK;
    for (struct dirent *found; status == COVEY_OK && (found = readdir(folder));)
        if (strcmp(found->d_name, ".") != 0 && strcmp(found->d_name, "..") != 0)
            status = visit(context, found->d_name);
    closedir(folder);
    return status;
}
