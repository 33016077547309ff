/* Follows a run's events, and tells the user what they say. */
#ifndef CV_CLI_LAUNCH_MONITOR_H
#define CV_CLI_LAUNCH_MONITOR_H

#include "launch/launcher.h"

#include <jansson.h>

typedef struct monitor {
    const launch_options *options;
    const char *folder;
    char path[CV_PATH_MAX];
    uint64_t read; /* bytes of the log */

    bool started;
    int64_t highest_step;
    int64_t checkpoint; /* the latest step that this command saved, or -1 */

    /* Of the present attempt. */
    int64_t workers;
    bool is_up;
    bool done;
    bool stopped;

    int64_t step;
    double loss;
    char validation[64]; /* as shown */
    double step_time;    /* the latest step's, on the workers' clock */
    int64_t first_step;  /* the rate is measured from this step, at this time */
    double first_time;
    int64_t shown_step;
    double shown_at;
} monitor;

/* Starts after the events of earlier commands. */
covey_status monitor_open(monitor *self, const launch_options *options, const char *folder);
void monitor_begin_attempt(monitor *self);
void monitor_poll(monitor *self);
/* Adds an event of the launcher's, with the latest step, and takes over the reference to `fields`.
 * It leaves the error text as it is. */
void monitor_log(monitor *self, const char *event, json_t *fields);
/* Puts a copy in the log's place, so that a worker that has it open writes to no effect. */
void monitor_replace_log(monitor *self);

#endif
