/* Butterfly mixing: each round averages a vector within small groups of workers, which rotate so
 * that a cycle of rounds gives the exact mean. docs/how-to/mixing.md explains the schedule. */
#ifndef COVEY_MIXER_H
#define COVEY_MIXER_H

#include <covey/group.h>

typedef struct covey_mixer covey_mixer;

typedef struct covey_mixer_options {
    size_t size;
    covey_dtype dtype; /* COVEY_FLOAT32 or COVEY_FLOAT64 */
    size_t count;      /* values in a vector */
    /* The most workers that meet in a round, at least 2. With 0, or the worker count or more, a
     * round is an allreduce. */
    int group_size;
    /* Every round averages fully within each host, and the hosts mix in place of the workers. */
    bool by_host;
    /* How many vectors each worker brings, such as one per thread. Every round averages them fully.
     */
    int vectors;
    /* A cycle gives the sum, and not the mean. */
    bool sum;
} covey_mixer_options;

#define COVEY_MIXER_OPTIONS_INIT                                                                   \
    {                                                                                              \
        .size = sizeof(covey_mixer_options), .group_size = 2, .vectors = 1                         \
    }

/* Local; all workers create their mixers in the same order, with the same options. The group must
 * outlive the mixer, which follows it through recoveries. Once workers have joined the group, all
 * must also use their mixers in the same order. */
COVEY_API covey_status covey_mixer_create(covey_group *group, const covey_mixer_options *options,
                                          covey_mixer **mixer);
/* Waits for the messages of a round that was started and not finished. */
COVEY_API void covey_mixer_destroy(covey_mixer *mixer);

/* Local: the rounds in a cycle, in the present group. A cycle begins at each multiple of them. */
COVEY_API covey_status covey_mixer_cycle(covey_mixer *mixer, int *rounds);

/* One round, in place. Every worker makes the same rounds in the same order, but waits only for its
 * partners, which follow from `iteration`. */
COVEY_API covey_status covey_mixer_round(covey_mixer *mixer, int64_t iteration,
                                         void *const *vectors);

/* The same in two halves, between which the caller may change the vectors and make other collective
 * calls. Finishing sets each vector to the round's result plus its change since the start. A mixer
 * has one round under way at a time, which a failure or a recovery ends. */
COVEY_API covey_status covey_mixer_start(covey_mixer *mixer, int64_t iteration,
                                         void *const *vectors);
COVEY_API covey_status covey_mixer_finish(covey_mixer *mixer, void *const *vectors);
/* Never blocks. Most transports move a long message only while they are called, so call this now
 * and then between the halves. */
COVEY_API covey_status covey_mixer_progress(covey_mixer *mixer);

/* Collective: a whole cycle at once, in place, which leaves the same bits in every vector. */
COVEY_API covey_status covey_mixer_mean(covey_mixer *mixer, void *const *vectors);
COVEY_API covey_status covey_mixer_reduce(covey_mixer *mixer, covey_op op, void *const *vectors);

/* Folds one whole vector into another. It must be associative and commutative. */
typedef void covey_combine_fn(void *context, void *into, const void *from, size_t count);

/* The same with the caller's own operation, which meets each vector exactly once and so need not be
 * idempotent. */
COVEY_API covey_status covey_mixer_combine(covey_mixer *mixer, covey_combine_fn *combine,
                                           void *context, void *const *vectors);

#endif
