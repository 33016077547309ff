/* Elastic training: a sampler that serves each sample once on any number of workers, and a state
 * that commits, rolls back and recovers. examples/mean.c is a complete program. */
#ifndef COVEY_ELASTIC_H
#define COVEY_ELASTIC_H

#include <covey/checkpoint.h>
#include <covey/table.h>

/* The sampler. An epoch's order is a pure function of (seed, epoch), computed on demand, and
 * progress is one cursor that every worker moves alike. No call on it communicates. */

typedef struct covey_sampler covey_sampler;

#define COVEY_MAX_SAMPLES (INT64_C(1) << 62)

/* Serves the ids 0 to samples - 1, for 1 <= samples <= COVEY_MAX_SAMPLES. */
COVEY_API covey_status covey_sampler_create(int64_t samples, uint64_t seed, bool shuffle,
                                            covey_sampler **sampler);
COVEY_API void covey_sampler_destroy(covey_sampler *sampler);

/* The epoch, from 0, and how many of its samples are behind the cursor. */
COVEY_API int64_t covey_sampler_epoch(const covey_sampler *sampler);
COVEY_API int64_t covey_sampler_cursor(const covey_sampler *sampler);
COVEY_API covey_status covey_sampler_seek(covey_sampler *sampler, int64_t epoch, int64_t cursor);

/* The size of the next global batch: `batch`, or the rest of the epoch if that is less. */
COVEY_API int64_t covey_sampler_next_size(const covey_sampler *sampler, int64_t batch);

/* Cuts the next global batch into `shares` even runs, one per slice or per worker, and writes the
 * ids of run number `share`. `ids` needs room for batch / shares, rounded up. A share may be empty.
 */
COVEY_API covey_status covey_sampler_share(const covey_sampler *sampler, int64_t batch, int share,
                                           int shares, int64_t *ids, size_t *count);

/* Moves the cursor past the next global batch, and into the next epoch at the end of this one. */
COVEY_API void covey_sampler_advance(covey_sampler *sampler, int64_t batch);

/* The state: what makes up a run's progress. Its buffers and samplers are equal on all workers, and
 * its tables are sharded. */

typedef struct covey_state covey_state;

typedef struct covey_state_options {
    size_t size;
    /* Where checkpoints/ goes, and without a launcher events.jsonl. NULL takes the launcher's
     * folder; without a launcher the state then lives in memory alone. Every worker must see the
     * same folder. */
    const char *run_folder;
    const covey_setting *settings; /* a checkpoint with other settings is refused */
    size_t setting_count;
    /* A checkpoint at the first commit from every so many steps on; with 0, one every
     * `checkpoint_seconds`. */
    int64_t checkpoint_every;
    double checkpoint_seconds;
    /* With fewer survivors than this, recovery fails with COVEY_ERR_RESTART. */
    int min_workers;
    /* Optional. Warnings also go to events.jsonl, from where the launcher prints them. */
    covey_warn_fn *warn;
    void *warn_context;
} covey_state_options;

#define COVEY_STATE_OPTIONS_INIT                                                                   \
    {                                                                                              \
        sizeof(covey_state_options), NULL, NULL, 0, 0, 5.0, 1, NULL, NULL                          \
    }

/* Local. `options` may be NULL. The group must outlive the state. */
COVEY_API covey_status covey_state_create(covey_group *group, const covey_state_options *options,
                                          covey_state **state);
COVEY_API void covey_state_destroy(covey_state *state);

/* Local, before the first sync: every worker registers the same names and sizes in the same order.
 * What is registered stays the caller's and must outlive the state. */
COVEY_API covey_status covey_state_add_buffer(covey_state *state, const char *name, void *data,
                                              size_t bytes);
COVEY_API covey_status covey_state_add_sampler(covey_state *state, const char *name,
                                               covey_sampler *sampler);
/* The table must be of the state's group, and not updated yet. It can be used from the first sync
 * on.
 */
COVEY_API covey_status covey_state_add_table(covey_state *state, const char *name,
                                             covey_table *table);

/* The number of steps committed so far, over the run's whole history. */
COVEY_API int64_t covey_state_step(const covey_state *state);

/* Collective: sets every worker's registered values to the latest commit.
 * The first time, that is the newest checkpoint, or else worker 0's present values. Fails on all
 * workers with COVEY_ERR_MISMATCH if the checkpoint is another run's.
 * After a recovery it shares the tables out anew, and fails with COVEY_ERR_RESTART if a worker was
 * lost together with the holder of its rows' copy. */
COVEY_API covey_status covey_state_sync(covey_state *state);

/* Collective: ends a step. The registered values become the point to roll back to, on all surviving
 * workers or on none, and only one word crosses the network, beside the tables' changed rows.
 * `loss` is for the log; NAN gives none. Returns COVEY_STOPPED, with the commit made, when the
 * launcher wants the run to stop, or to go on with other workers. A worker that is leaving ends in
 * this call, and the others get COVEY_ERR_WORKER_LOST, also with the commit made. */
COVEY_API covey_status covey_state_commit(covey_state *state, double loss);
/* The same for 1 or more steps at once, where steps are too short to commit each. */
COVEY_API covey_status covey_state_commit_steps(covey_state *state, int64_t steps, double loss);

/* Local: puts the registered values back as they were at the latest commit or sync. */
COVEY_API void covey_state_rollback(covey_state *state);

/* Collective: starts saving the latest commit in the background, unless that is done already. With
 * tables or boosters, it waits until those are written, and a recovery must be followed by a sync
 * first. */
COVEY_API covey_status covey_state_checkpoint(covey_state *state);

/* Local: tells the launcher's watchdog that long work between two commits is moving. */
COVEY_API void covey_state_progress(covey_state *state);

/* Local: worker 0 adds an event of the program's own to events.jsonl, with the step and `count`
 * named numbers. */
COVEY_API void covey_state_log(covey_state *state, const char *event, const char *const *names,
                               const double *values, size_t count);

/* Trains on from whatever the state holds, and then writes the results. It must return any failure
 * of a Covey call unchanged. Each call may find a new rank and worker count. */
typedef covey_status covey_body_fn(covey_state *state, void *context);

/* Collective: the recovery loop. It syncs and calls `body`; when a worker is lost, it recovers the
 * group, rolls back, syncs and calls `body` again. When `body` succeeds on all workers, it saves a
 * last checkpoint and records the run as done. On COVEY_STOPPED it saves one and returns that.
 * After any other failure, exit: the launcher restarts the workers if that can help.
 * Under the launcher, SIGTERM makes this worker leave at the next commit, unless the program has
 * set that signal's action. */
COVEY_API covey_status covey_state_run(covey_state *state, covey_body_fn *body, void *context);

#endif
