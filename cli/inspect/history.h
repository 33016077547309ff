/* What a run folder tells of its run, for `status` and `report`. */
#ifndef CV_CLI_INSPECT_HISTORY_H
#define CV_CLI_INSPECT_HISTORY_H

#include "inspect/series.h"

#include <jansson.h>

typedef enum incident_kind {
    INCIDENT_FAULT,
    INCIDENT_CHANGE, /* a start, a restart, a resize, a join, a leave or an end */
    INCIDENT_WARNING
} incident_kind;

typedef struct incident {
    incident_kind kind;
    double time;
    int64_t step;
    const char *text;
} incident;

/* Starts zeroed, and needs freeing even after a failure. Times are the seconds for which commands
 * have run, so they leave out the pauses between those. */
typedef struct history {
    /* The members that `status --json` prints. */
    json_t *summary;
    /* By step, without the steps that were trained again. */
    series losses;
    series scores;
    char score_name[64];
    /* By time. */
    series steps;
    series workers; /* 0 between groups */
    series wanted;
    series checkpoints;
    CV_VECTOR(incident) incidents;
    double seconds;
    double samples_per_step; /* 0 if not known */
    cv_arena arena;
} history;

/* Fails with COVEY_ERR_INPUT if `folder` is no run's. */
covey_status history_read(const char *folder, history *found);
void history_free(history *found);

/* Such as "0.05 s" or "1:02:03". */
typedef struct duration {
    char text[32];
} duration;

duration duration_of(double seconds);

/* The texts may have anything that the run folder had. */
typedef void fact_fn(void *context, const char *name, const char *value);

/* Puts a summary into words. */
void list_facts(const json_t *summary, fact_fn *show, void *context);

#endif
