/* Local steps, and an outer optimiser that turns them into steps of a shared model.
 *
 * Each worker trains its own weights for a period. Its change is then added to the other workers'
 * by a cycle of mixing, which runs during the next period. The mean change moves the shared model,
 * with Nesterov's momentum. Changes of floats travel packed, as packed.h says.
 *
 * So that model is one period old, but it has the same bits on every
 * worker and holds each worker's steps once, and any worker can commit it without the others. */
#ifndef CV_MIX_OUTER_H
#define CV_MIX_OUTER_H

#include <covey/mixer.h>

/* How many numbers of the caller's travel with a change, and are added up. */
#define CV_OUTER_NOTES 3

typedef struct cv_outer cv_outer;

typedef struct cv_outer_options {
    covey_mixer_options mixing; /* of one vector of weights */
    int64_t period;             /* in steps */
    /* The caller's vectors, which must be equal on all workers at each reset. They change only in
     * cv_outer_receive. The velocity starts at 0. */
    void *model;
    void *velocity;
} cv_outer_options;

/* Local, with the rules of covey_mixer_create. */
covey_status cv_outer_create(covey_group *group, const cv_outer_options *options, cv_outer **outer);
void cv_outer_destroy(cv_outer *outer);

/* Sets `weights` to the model, and drops any change that was sent and not received. Call it before
 * the first step, and after a rollback. */
covey_status cv_outer_reset(cv_outer *outer, void *weights);

/* Starts to share what the latest `steps` steps did to `weights`, and waits for nobody. It sets
 * `weights` to this worker's estimate of the model that will result, from which it trains on. The
 * previous change must have been received. */
covey_status cv_outer_send(cv_outer *outer, int64_t steps, const double notes[CV_OUTER_NOTES],
                           void *weights);
/* Never blocks. Call it in every step, since messages may move only while it is called. */
covey_status cv_outer_progress(cv_outer *outer);
/* Optional, for a thread with nothing else to do: moves the messages until they are through. */
covey_status cv_outer_wait(cv_outer *outer);
/* Waits for all workers' changes, and applies them to the model and the velocity. */
covey_status cv_outer_receive(cv_outer *outer, double notes[CV_OUTER_NOTES]);

#endif
