#include "base/scratch.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define BUFFER_BYTES ((size_t)512 << 10)

struct cv_scratch {
    int fd;
    uint64_t flushed;
    size_t buffered;
    cv_mapping mapping;
    char name[CV_PATH_MAX];
    char buffer[BUFFER_BYTES];
};

/* The buffer is left untouched, so that a short file costs few pages. */
static covey_status adopt(int fd, const char *name, cv_scratch **result)
{
    cv_scratch *scratch = cv_allocate(1, sizeof *scratch);
    if (!scratch) {
        close(fd);
        return COVEY_ERR_MEMORY;
    }
    memset(scratch, 0, offsetof(cv_scratch, buffer));
    scratch->fd = fd;
    snprintf(scratch->name, sizeof scratch->name, "%s", name);
    *result = scratch;
    return COVEY_OK;
}

covey_status cv_scratch_create(const char *folder, cv_scratch **result)
{
    char name[CV_PATH_MAX];
    CV_TRY(cv_path(name, "%s/.scratch-XXXXXX", folder));
    int fd = mkostemp(name, O_CLOEXEC);
    if (fd < 0)
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot create a temporary file", folder);
    unlink(name);
    return adopt(fd, name, result);
}

covey_status cv_scratch_create_named(const char *path, cv_scratch **result)
{
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return fd < 0 ? cv_fail_errno(COVEY_ERR_IO, "%s: cannot create", path)
                  : adopt(fd, path, result);
}

void cv_scratch_destroy(cv_scratch *scratch)
{
    if (!scratch)
        return;
    cv_mapping_close(&scratch->mapping);
    close(scratch->fd);
    free(scratch);
}

int cv_scratch_fd(const cv_scratch *scratch)
{
    return scratch->fd;
}

covey_status cv_scratch_flush(cv_scratch *scratch)
{
    if (!scratch->buffered)
        return COVEY_OK;
    CV_TRY(cv_scratch_write(scratch, scratch->buffer, scratch->buffered, scratch->flushed));
    scratch->flushed += scratch->buffered;
    scratch->buffered = 0;
    return COVEY_OK;
}

covey_status cv_scratch_append(cv_scratch *scratch, const void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        size_t take = CV_MIN(bytes - done, BUFFER_BYTES - scratch->buffered);
        memcpy(scratch->buffer + scratch->buffered, (const char *)data + done, take);
        scratch->buffered += take;
        done += take;
        if (scratch->buffered == BUFFER_BYTES)
            CV_TRY(cv_scratch_flush(scratch));
    }
    return COVEY_OK;
}

covey_status cv_scratch_write(cv_scratch *scratch, const void *data, size_t bytes, uint64_t offset)
{
    return cv_write_at(scratch->fd, scratch->name, data, bytes, offset);
}

covey_status cv_scratch_read(cv_scratch *scratch, void *data, size_t bytes, uint64_t offset)
{
    CV_TRY(cv_scratch_flush(scratch));
    return cv_read_at(scratch->fd, scratch->name, data, bytes, offset);
}

covey_status cv_scratch_map(cv_scratch *scratch, const void **data)
{
    CV_TRY(cv_scratch_flush(scratch));
    if (!scratch->mapping.data)
        CV_TRY(cv_mapping_open_fd(scratch->fd, scratch->name, &scratch->mapping));
    *data = scratch->mapping.data;
    return COVEY_OK;
}
