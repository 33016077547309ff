#include "mix/outer.h"

#include "group/group.h"
#include "mix/mixer.h"
#include "mix/packed.h"

#include <assert.h>
#include <math.h>

/* DiLoCo has 0.7 and 0.9, but there the workers wait for each outer step. With a model that is a
 * period old, those values overshoot. */
#define RATE 0.6
#define MOMENTUM 0.5
/* How much of its own latest change a worker takes for the mean change, which it does not know yet.
 * With all of it, a worker's noise would swing from period to period and never die down. */
#define OWN_SHARE 0.5
/* A group adds its members' changes one by one, and a rounded sum would swallow the later ones. */
#define MAX_GROUP_SIZE 16

struct cv_outer {
    covey_group *group;
    cv_outer_options options;
    void *start; /* this worker's weights when the period began */
    /* This worker's and then the sum of all. That of floats is packed. */
    void *change;
    double notes[CV_OUTER_NOTES];
    covey_mixer *change_mixer;
    covey_mixer *note_mixer;
    double share; /* of a whole period, for the change that is being sent, or else 0 */
    cv_arena arena;
};

static bool is_packed(const cv_outer *self)
{
    return self->options.mixing.dtype == COVEY_FLOAT32;
}

/* To the mixer, a pack is a double. */
static covey_status set_up(cv_outer *self)
{
    static_assert(sizeof(cv_pack) == sizeof(double), "a pack is 8 bytes");
    covey_mixer_options mixing = self->options.mixing;
    size_t count = mixing.count;
    size_t item_bytes = cv_dtype_bytes(mixing.dtype);
    mixing.dtype = COVEY_FLOAT64;
    mixing.count = is_packed(self) ? cv_pack_count(count) : count;
    mixing.group_size = CV_MIN(mixing.group_size, MAX_GROUP_SIZE);
    CV_TRY(covey_mixer_create(self->group, &mixing, &self->change_mixer));
    self->start = cv_arena_allocate(&self->arena, count, item_bytes);
    self->change = cv_arena_allocate(&self->arena, mixing.count, sizeof(double));
    if (!self->start || !self->change)
        return COVEY_ERR_MEMORY;
    mixing.count = CV_OUTER_NOTES;
    return covey_mixer_create(self->group, &mixing, &self->note_mixer);
}

covey_status cv_outer_create(covey_group *group, const cv_outer_options *options, cv_outer **outer)
{
    assert(options->period > 0 && options->mixing.group_size >= 2);
    cv_outer *self;
    CV_TRY(CV_NEW(self, 1));
    *self = (cv_outer){.group = group, .options = *options};
    covey_status status = set_up(self);
    if (status == COVEY_OK)
        *outer = self;
    else
        cv_outer_destroy(self);
    return status;
}

void cv_outer_destroy(cv_outer *self)
{
    if (!self)
        return;
    covey_mixer_destroy(self->note_mixer);
    covey_mixer_destroy(self->change_mixer);
    cv_arena_free(&self->arena);
    free(self);
}

covey_status cv_outer_progress(cv_outer *self)
{
    if (self->share == 0)
        return COVEY_OK;
    CV_TRY(covey_mixer_progress(self->note_mixer));
    return covey_mixer_progress(self->change_mixer);
}

covey_status cv_outer_wait(cv_outer *self)
{
    CV_TRY(cv_mixer_wait(self->change_mixer));
    return cv_mixer_wait(self->note_mixer);
}

covey_status cv_outer_reset(cv_outer *self, void *weights)
{
    size_t bytes = self->options.mixing.count * cv_dtype_bytes(self->options.mixing.dtype);
    CV_TRY(cv_outer_wait(self));
    self->share = 0;
    memcpy(self->start, self->options.model, bytes);
    memcpy(weights, self->options.model, bytes);
    return COVEY_OK;
}

/* Nesterov's step, written out: the model moves by GAIN times the mean change, and by push() times
 * the velocity. A short period uses up less of the velocity, so that a change moves the model
 * equally far in the end however the periods are cut. */
#define GAIN (RATE * (1 + MOMENTUM))

static double push(const cv_outer *self)
{
    return self->share * RATE * MOMENTUM * MOMENTUM;
}

static double decay(const cv_outer *self)
{
    return 1 - self->share * (1 - MOMENTUM);
}

#define ESTIMATE(type, i, own)                                                                     \
    (((const type *)self->options.model)[i] +                                                      \
     (type)push(self) * ((const type *)self->options.velocity)[i] + (type)OWN_SHARE * (own))

/* An infinite weight, as in a mask, stays as it is. */
#define CHANGE(now, before) ((now) == (before) ? 0 : (now) - (before))

static void take_doubles(cv_outer *self, double *weights)
{
    double *start = self->start;
    double *change = self->change;
    for (size_t i = 0; i < self->options.mixing.count; i++) {
        change[i] = CHANGE(weights[i], start[i]);
        start[i] = weights[i] = ESTIMATE(double, i, change[i]);
    }
}

/* What packing leaves out of this change is added to the next, so that small changes add up. */
static void take_floats(cv_outer *self, float *weights)
{
    size_t count = self->options.mixing.count;
    float *unsent = self->start;
    float *start = self->start;
    for (size_t i = 0; i < count; i++) {
        unsent[i] = CHANGE(weights[i], start[i]);
        weights[i] = ESTIMATE(float, i, unsent[i]);
    }
    cv_pack_values(unsent, count, self->change);
    for (size_t i = 0; i < count; i++)
        start[i] = weights[i] - unsent[i];
}

covey_status cv_outer_send(cv_outer *self, int64_t steps, const double notes[CV_OUTER_NOTES],
                           void *weights)
{
    assert(self->share == 0 && steps > 0);
    self->share = fmin((double)steps / (double)self->options.period, 1);
    if (is_packed(self))
        take_floats(self, weights);
    else
        take_doubles(self, weights);
    memcpy(self->notes, notes, sizeof self->notes);
    CV_TRY(cv_mixer_start_sum(self->note_mixer, NULL, self->notes));
    return cv_mixer_start_sum(self->change_mixer, is_packed(self) ? cv_add_packs : NULL,
                              self->change);
}

#define APPLY(type, first, sums, length)                                                           \
    for (size_t i = 0; i < (length); i++) {                                                        \
        type *model = (type *)self->options.model + (first);                                       \
        type *velocity = (type *)self->options.velocity + (first);                                 \
        type mean = (sums)[i] / (type)workers;                                                     \
        model[i] += (type)GAIN * mean + (type)push(self) * velocity[i];                            \
        velocity[i] = (type)decay(self) * velocity[i] + mean;                                      \
    }

static void apply_change(cv_outer *self)
{
    size_t count = self->options.mixing.count;
    int workers = covey_group_workers(self->group);
    if (!is_packed(self)) {
        APPLY(double, 0, (const double *)self->change, count)
        return;
    }
    const cv_pack *pack = self->change;
    for (size_t at = 0; at < count; at += CV_PACK_VALUES) {
        float sums[CV_PACK_VALUES];
        cv_unpack(pack++, sums);
        APPLY(float, at, sums, CV_MIN(count - at, CV_PACK_VALUES))
    }
}

covey_status cv_outer_receive(cv_outer *self, double notes[CV_OUTER_NOTES])
{
    assert(self->share > 0);
    CV_TRY(cv_outer_wait(self));
    apply_change(self);
    memcpy(notes, self->notes, sizeof self->notes);
    self->share = 0;
    return COVEY_OK;
}
