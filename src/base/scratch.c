#include "base/scratch.h"

#include <fcntl.h>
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

covey_status cv_scratch_create(const char *folder, cv_scratch **result)
{
    cv_scratch *scratch;
    CV_TRY(CV_NEW(scratch, 1));
    covey_status status = cv_path(scratch->name, "%s/.scratch-XXXXXX", folder);
    if (status == COVEY_OK) {
        scratch->fd = mkostemp(scratch->name, O_CLOEXEC);
        if (scratch->fd < 0)
            status = cv_fail_errno(COVEY_ERR_IO, "%s: cannot create a temporary file", folder);
    }
    if (status != COVEY_OK) {
        free(scratch);
        return status;
    }
    unlink(scratch->name);
    *result = scratch;
    return COVEY_OK;
}

void cv_scratch_destroy(cv_scratch *scratch)
{
    if (!scratch)
        return;
    cv_mapping_close(&scratch->mapping);
    close(scratch->fd);
    free(scratch);
}

static covey_status flush(cv_scratch *scratch)
{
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
            CV_TRY(flush(scratch));
    }
    return COVEY_OK;
}

covey_status cv_scratch_write(cv_scratch *scratch, const void *data, size_t bytes, uint64_t offset)
{
    return cv_write_at(scratch->fd, scratch->name, data, bytes, offset);
}

covey_status cv_scratch_read(cv_scratch *scratch, void *data, size_t bytes, uint64_t offset)
{
    CV_TRY(flush(scratch));
    return cv_read_at(scratch->fd, scratch->name, data, bytes, offset);
}

covey_status cv_scratch_map(cv_scratch *scratch, const void **data)
{
    CV_TRY(flush(scratch));
    if (!scratch->mapping.data)
        CV_TRY(cv_mapping_open_fd(scratch->fd, scratch->name, &scratch->mapping));
    *data = scratch->mapping.data;
    return COVEY_OK;
}
