/* Takes a run's events, logs them, and tells the user what they say. */
#ifndef CV_CLI_LAUNCH_MONITOR_H
#define CV_CLI_LAUNCH_MONITOR_H

#include "launch/folder.h"
#include "launch/options.h"

#include <jansson.h>

typedef struct monitor {
    const launch_options *options;
    const run_folder *folder;
    /* Lines for events.jsonl are gathered here, so that a shared file system is not kept busy. */
    cv_bytes unwritten;
    bool has_warned; /* that they cannot be written */

    bool started;
    bool has_killed; /* a worker, as the options ask */
    int64_t highest_step;
    int64_t checkpoint; /* the latest step that this command saved, or -1 */

    /* Of the present attempt. */
    int64_t workers;
    int64_t sound_step; /* the checkpoints up to this one were trained on unchanged data */
    bool is_up;
    bool done;
    bool stopped;
    bool makes_way; /* it has stopped so that other workers can go on */

    int64_t step;
    double loss;
    char validation[64]; /* as shown */
    double step_time;    /* the latest step's, on the workers' clock */
    int64_t first_step;  /* the rate is measured from this step, at this time */
    double first_time;
    int64_t shown_step;
    double shown_at;
} monitor;

covey_status monitor_open(monitor *self, const launch_options *options, const run_folder *folder);
void monitor_begin_attempt(monitor *self, int64_t workers);
/* Takes the line of a worker's event. */
void monitor_take(monitor *self, const char *line);
/* Writes the gathered lines. A failure is only a warning, and the next call tries again. */
void monitor_flush(monitor *self);
void monitor_close(monitor *self);
/* Brings the progress line up to date, if that is due. */
void monitor_show(monitor *self);
/* Adds an event of the launcher's, with the latest step, and takes over the reference to `fields`.
 * It leaves the error text as it is. */
void monitor_log(monitor *self, const char *event, json_t *fields);

#endif
