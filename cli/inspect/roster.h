/* Follows a run's groups: how many workers it has and wants, and why that changed. */
#ifndef CV_CLI_INSPECT_ROSTER_H
#define CV_CLI_INSPECT_ROSTER_H

#include "inspect/series.h"

#include <jansson.h>

/* Why a group has stopped for the next one of the same command. */
typedef enum handover {
    HANDOVER_NONE,
    HANDOVER_RESIZE,
    HANDOVER_LEAVE
} handover;

/* Starts zeroed. */
typedef struct roster {
    int64_t workers; /* of the latest group, even if it has ended */
    int64_t wanted;
    int64_t wanted_before; /* the resize that is under way */
    bool is_wanted_known;  /* for the next start; or else its group's size stands for it */
    bool is_resizing;
    handover handover;
    int64_t least;
    int64_t most;
    int64_t in_place;
    int64_t restarts;
    int64_t resizes;
    int64_t joins;
    int64_t leaves;
} roster;

/* A new group in words. */
typedef struct group_news {
    bool is_fault;
    char text[96];
} group_news;

/* `wanted` is what the command asked for, or 0 if that is not known. */
void roster_on_command(roster *self, int64_t wanted);
/* Takes a `start` or a `recover` event. */
group_news roster_on_group(roster *self, const json_t *event);
void roster_on_resize(roster *self, const json_t *event);
/* Returns whether the command goes on with another group. */
bool roster_on_stop(roster *self, const json_t *event);
void roster_on_fault(roster *self);

/* The summary's "worker_counts", given the workers by time; NULL if there never was a group. */
json_t *roster_summarize(const roster *self, const series *workers, int64_t now);

#endif
