/* A group whose workers are threads. Its backend passes their messages through memory, and can form
 * the group anew with any members. */
#ifndef CV_TESTS_GROUP_THREADS_H
#define CV_TESTS_GROUP_THREADS_H

#include "support.h"

#include "base/base.h"

#define MOST_WORKERS 26

/* A worker's name is a letter, which stays with it when its rank changes. */
typedef struct worker {
    char name;
    int rank;
    covey_group *group;
    bool fails_next_wait;
    int last_batch; /* if set, the worker is lost when it starts that many more batches */
    covey_status (*task)(struct worker *self);
    cv_failure failure;
} worker;

int world_size(void);
worker *worker_at(int rank);

/* Sets the backend's `takes_shorter`, before the first group. */
void take_shorter(bool is_allowed);

/* Forms the group of these workers, in this order, after failing the present one. */
void change_to(const char *names);

/* Runs the task on every worker, and checks how each ended. */
void on_all(covey_status (*task)(worker *self), covey_status expected, const char *text);

/* A fixture that destroys all the groups. */
int end_world(void **unused);

#endif
