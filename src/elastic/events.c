#include "elastic/events.h"

#include "base/clock.h"
#include "base/control.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* One write with O_APPEND keeps the lines of different writers apart. */
static covey_status append_line(const char *path, char *text)
{
    size_t length = strlen(text);
    text[length++] = '\n';
    char fenced[CV_PATH_MAX];
    CV_TRY(cv_control_fence(path, fenced));
    int fd = open(fenced, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0)
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot write", path);
    errno = ENOSPC; /* the cause of a short write */
    ssize_t written = write(fd, text, length);
    covey_status status = COVEY_OK;
    if (written != (ssize_t)length)
        status = cv_fail_errno(COVEY_ERR_IO, "%s: cannot write", path);
    /* Half a line would spoil the next one too. */
    if (status != COVEY_OK && written > 0 && ftruncate(fd, lseek(fd, 0, SEEK_CUR) - written) != 0)
        cv_set_system_error("%s: cannot write, nor take half a line back", path);
    close(fd);
    return status;
}

covey_status cv_event_write(const char *run_folder, const char *event, json_t *fields)
{
    json_t *line = json_pack("{ss sf}", "event", event, "time", cv_unix_time());
    char *text =
        json_object_update(line, fields) == 0 ? json_dumps(line, JSON_REAL_PRECISION(16)) : NULL;
    json_decref(fields);
    json_decref(line);
    if (!text)
        return cv_fail(COVEY_ERR_ARGUMENT, "cannot build the event \"%s\"", event);
    char path[CV_PATH_MAX];
    covey_status status = cv_path(path, "%s/" CV_EVENTS_FILE, run_folder);
    CV_THEN(status, append_line(path, text));
    free(text);
    return status;
}

/* The log is opened anew each time, since that is when a network file system shows new lines. */
covey_status cv_events_read(const char *run_folder, uint64_t *offset,
                            covey_status (*visit)(void *context, const json_t *event),
                            void *context)
{
    char path[CV_PATH_MAX];
    CV_TRY(cv_path(path, "%s/" CV_EVENTS_FILE, run_folder));
    FILE *log = fopen(path, "re");
    if (!log)
        return errno == ENOENT ? COVEY_OK : cv_fail_errno(COVEY_ERR_IO, "%s: cannot read", path);
    char *line = NULL;
    size_t room = 0;
    covey_status status = fseeko(log, (off_t)*offset, SEEK_SET) == 0
                              ? COVEY_OK
                              : cv_fail_errno(COVEY_ERR_IO, "%s: cannot read", path);
    for (ssize_t length; status == COVEY_OK && (length = getline(&line, &room, log)) > 0 &&
                         line[length - 1] == '\n';) {
        json_t *event = json_loadb(line, (size_t)length, 0, NULL);
        *offset += (uint64_t)length;
        if (json_is_string(json_object_get(event, "event")))
            status = visit(context, event);
        json_decref(event);
    }
    free(line);
    fclose(log);
    return status;
}

const char *cv_event_score(const json_t *event, double *score)
{
    const char *name;
    const json_t *value;
    json_object_foreach((json_t *)event, name, value)
    {
        if (strncmp(name, "val_", 4) == 0 && json_is_number(value)) {
            *score = json_number_value(value);
            return name + 4;
        }
    }
    return NULL;
}
