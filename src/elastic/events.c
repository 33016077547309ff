#include "elastic/events.h"

#include "control/control.h"

#include <errno.h>
#include <sys/stat.h>

char *cv_event_line(const char *event, json_t *fields)
{
    json_t *line = json_pack("{ss sf}", "event", event, "time", cv_unix_time());
    char *text =
        json_object_update(line, fields) == 0 ? json_dumps(line, JSON_REAL_PRECISION(16)) : NULL;
    json_decref(fields);
    json_decref(line);
    return text;
}

static covey_status append_line(const char *run_folder, char *text)
{
    char path[CV_PATH_MAX];
    size_t length = strlen(text);
    text[length++] = '\n';
    CV_TRY(cv_path(path, "%s/" CV_EVENTS_FILE, run_folder));
    return cv_file_append(path, path, text, length);
}

covey_status cv_event_write(const char *run_folder, const char *event, json_t *fields)
{
    char *text = cv_event_line(event, fields);
    if (!text)
        return cv_fail(COVEY_ERR_ARGUMENT, "cannot build the event \"%s\"", event);
    covey_status status = COVEY_OK;
    if (!cv_control_has_launcher())
        status = append_line(run_folder, text);
    else if (!cv_control_send(CV_MESSAGE_EVENT, text))
        status = cv_fail(COVEY_ERR_IO, "the launcher cannot be reached, so events are not logged");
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
    struct stat info;
    if (fstat(fileno(log), &info) == 0 && (uint64_t)info.st_size < *offset)
        *offset = 0; /* the log was emptied or replaced */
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
