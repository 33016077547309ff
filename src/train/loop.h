/* The loop that all trainers share: batches, commits, checkpoints, recovery and metrics. */
#ifndef CV_TRAIN_LOOP_H
#define CV_TRAIN_LOOP_H

#include "mix/mix.h"
#include "train/settings.h"

#include <covey/elastic.h>
#include <jansson.h>

typedef struct cv_loop_options {
    const char *run_folder;
    int64_t epochs;
    int64_t steps; /* if not 0, the run's length, whatever `epochs` is */
    int64_t batch;
    int64_t slices; /* 0 gives each worker one even share */
    uint64_t seed;
    int64_t checkpoint_every;
    int64_t min_workers;
    const char *data_folder; /* what the workers map */
    /* If not 0, of the settings that the launcher found, which include the data's checksums. */
    uint64_t settings_checksum;
} cv_loop_options;

/* A function of the batch size alone, since the slice count shapes the model. */
int64_t cv_default_slices(int64_t batch);

/* The run's length in steps, for epochs of `samples`. */
int64_t cv_loop_steps(const cv_loop_options *options, int64_t samples);

void cv_settings_add_loop(cv_settings *settings, const cv_loop_options *options);

/* One step's samples, as far as they are this worker's. */
typedef struct cv_batch {
    int64_t step;
    int64_t size; /* over all workers */
    int first_slice;
    int slice_count;
    int64_t *samples;     /* slice after slice; the trainer may overwrite them */
    const size_t *starts; /* of the slices in `samples`, and then the end */
} cv_batch;

/* Every function is collective, and gets `self` first. */
typedef struct cv_trainer {
    void *self;
    int64_t samples; /* in an epoch */
    const cv_settings *settings;
    /* Registers the model with the state. Local. */
    covey_status (*add_state)(void *self, covey_state *state);
    /* The group is new, and whatever was prepared ahead is void. */
    covey_status (*attach)(void *self);
    /* Trains on `batch`, and gives the sum of its samples' losses. `next`, unless NULL, will be the
     * next call's batch, and may be prepared meanwhile. */
    covey_status (*step)(void *self, cv_batch *batch, cv_batch *next, double *loss);
    /* Optional: called once for each finished epoch, counting from 1. */
    covey_status (*end_epoch)(void *self, covey_state *state, int64_t epochs);
    /* Writes the model, on worker 0, and adds to `metrics`. */
    covey_status (*finish)(void *self, json_t *metrics);

    /* Optional, for short steps: commits come at multiples of `commit_every`, and also after the
     * first step, at checkpoints, after some seconds and at the end. Before each, `settle` makes
     * the workers' state equal. A step then gives the losses of this worker's samples alone, in
     * `loss_unit`s. */
    covey_status (*settle)(void *self, int64_t step);
    int64_t commit_every;
    double loss_unit;

    /* Optional, in place of `settle`, for workers that never wait for each other. At each multiple
     * of `commit_every` and at the end, `send` starts to share the latest `steps` steps. Just
     * before the next `send`, `receive` makes the registered values those after `step`, where the
     * shared steps ended. They are then committed. The two calls also add up the `notes`. */
    covey_status (*send)(void *self, int64_t steps, const double notes[CV_OUTER_NOTES]);
    covey_status (*receive)(void *self, int64_t step, double notes[CV_OUTER_NOTES]);

    /* Optional: each step takes all samples, so its batch lists none; and training may end early.
     */
    bool takes_all;
    bool (*has_stopped)(void *self, int64_t ended_epochs);
} cv_trainer;

covey_status cv_train(covey_group *group, const cv_loop_options *options,
                      const cv_trainer *trainer);

#endif
