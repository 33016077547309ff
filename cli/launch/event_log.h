/* The launcher's writing of events.jsonl. Events that come with every step are gathered, so that a
 * long run does not keep a shared file system busy. */
#ifndef CV_CLI_LAUNCH_EVENT_LOG_H
#define CV_CLI_LAUNCH_EVENT_LOG_H

#include "launch/folder.h"

typedef struct event_log {
    const run_folder *folder;
    cv_bytes unwritten;
    bool has_warned;
} event_log;

covey_status event_log_open(const run_folder *folder, event_log *self);
void event_log_add(event_log *self, const char *line);
/* A run goes on without its log, so a failure is only a warning, and the next call tries again. */
void event_log_flush(event_log *self);
void event_log_close(event_log *self);

#endif
