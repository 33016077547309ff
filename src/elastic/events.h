/* A run folder's event log. */
#ifndef CV_ELASTIC_EVENTS_H
#define CV_ELASTIC_EVENTS_H

#include "io/io.h"

#define CV_EVENTS_FILE "events.jsonl"
#define CV_CHECKPOINTS_FOLDER "checkpoints"

/* How the launcher tells a worker about its run. */
#define CV_ENV_RUN "COVEY_RUN_FOLDER"
#define CV_ENV_RESTARTED "COVEY_RESTARTED"
#define CV_ENV_MIN_WORKERS "COVEY_MIN_WORKERS"

/* An event as JSON text, without a line end, for the caller to free; or NULL. This and the next
 * take over the reference to `fields`. */
char *cv_event_line(const char *event, json_t *fields);
/* Logs an event, from any thread or process. Under a launcher, it is the launcher that writes. */
covey_status cv_event_write(const char *run_folder, const char *event, json_t *fields);

/* Calls `visit` with each whole line's object from the byte `*offset` on, and moves that past them.
 * Lines without an "event" are passed over, and an absent log is an empty one. */
covey_status cv_events_read(const char *run_folder, uint64_t *offset,
                            covey_status (*visit)(void *context, const json_t *event),
                            void *context);

/* Finds a validation event's score, and returns its name without "val_", or NULL without one. */
const char *cv_event_score(const json_t *event, double *score);

#endif
