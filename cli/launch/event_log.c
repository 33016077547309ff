#include "launch/event_log.h"

#include "console.h"

#include "elastic/elastic.h"

#include <errno.h>
#include <unistd.h>

#define MOST_UNWRITTEN_BYTES ((size_t)64 << 20)

/* Drops half a line that a crash of the machine left, which would spoil the next event. */
covey_status event_log_open(const run_folder *folder, event_log *self)
{
    char path[CV_PATH_MAX];
    cv_mapping log;
    *self = (event_log){.folder = folder};
    CV_TRY(cv_path(path, "%s/" CV_EVENTS_FILE, folder->path));
    if (!cv_path_exists(path))
        return COVEY_OK;
    CV_TRY(cv_mapping_open(path, &log));
    const char *last = memrchr(log.data, '\n', log.bytes);
    size_t whole = last ? (size_t)(last + 1 - log.data) : 0;
    bool is_torn = whole < log.bytes;
    cv_mapping_close(&log);
    if (is_torn && truncate(path, (off_t)whole) != 0)
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot write", path);
    return COVEY_OK;
}

void event_log_add(event_log *self, const char *line)
{
    cv_bytes *text = &self->unwritten;
    size_t length = strlen(line);
    if (text->count > MOST_UNWRITTEN_BYTES || cv_bytes_append(text, line, length + 1) != COVEY_OK)
        return;
    text->data[text->count - 1] = '\n';
}

/* The file is opened for each write, since closing it is what shows the lines to other hosts on
 * NFS. It also lets the user rotate the log. */
void event_log_flush(event_log *self)
{
    cv_failure callers = {0};
    cv_bytes *text = &self->unwritten;
    if (text->count == 0)
        return;
    cv_failure_keep(&callers, COVEY_ERR_IO);
    bool is_written =
        run_folder_append(self->folder, CV_EVENTS_FILE, text->data, text->count) == COVEY_OK;
    if (is_written)
        text->count = 0;
    else if (!self->has_warned && (errno == ENOSPC || errno == EDQUOT))
        say("warning: %s: the disk is full; training goes on, and saves nothing until there is "
            "room",
            self->folder->path);
    else if (!self->has_warned)
        say("warning: %s", covey_last_error());
    self->has_warned |= !is_written;
    cv_failure_raise(&callers);
}

void event_log_close(event_log *self)
{
    event_log_flush(self);
    free(self->unwritten.data);
    self->unwritten = (cv_bytes){0};
}
