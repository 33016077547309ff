/* A run folder's event log. */
#ifndef CV_ELASTIC_EVENTS_H
#define CV_ELASTIC_EVENTS_H

#include "io/manifest.h"

#define CV_EVENTS_FILE "events.jsonl"
#define CV_CHECKPOINTS_FOLDER "checkpoints"

/* How the launcher tells a worker about its run. */
#define CV_ENV_RUN "COVEY_RUN_FOLDER"
#define CV_ENV_RESTARTED "COVEY_RESTARTED"

/* Appends one line, from any thread or process, and takes over the reference to `fields`. */
covey_status cv_event_write(const char *run_folder, const char *event, json_t *fields);

#endif
