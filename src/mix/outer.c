#include "mix/outer.h"

#include "group/group.h"
#include "mix/mixer.h"

#include <assert.h>
#include <math.h>

/* DiLoCo has 0.7 and 0.9, but there the workers wait for each outer step. With a model that is a
 * period old, those values overshoot. */
#define RATE 0.6
#define MOMENTUM 0.5
/* How much of its own latest change a worker takes for the mean change, which it does not know yet.
 * With all of it, a worker's noise would swing from period to period and never die down. */
#define OWN_SHARE 0.5
/* A group adds its members' changes one by one, and a short sum would swallow the later ones. */
#define MAX_GROUP_SIZE 16

struct cv_outer {
    covey_group *group;
    cv_outer_options options;
    void *start; /* this worker's weights when the period began */
    /* This worker's and then the sum of all. That of floats has only their upper 16 bits. */
    void *change;
    double notes[CV_OUTER_NOTES];
    covey_mixer *change_mixer;
    covey_mixer *note_mixer;
    double share; /* of a whole period, for the change that is being sent, or else 0 */
    cv_arena arena;
};

static bool is_narrowed(const cv_outer *self)
{
    return self->options.mixing.dtype == COVEY_FLOAT32;
}

/* Rounding would turn the NaN that a GPU makes into a zero. */
static inline cv_bf16 narrow(float value)
{
    cv_bf16 result;
    cv_bf16_narrow(&(float){isnan(value) ? NAN : value}, 1, &result);
    return result;
}

static inline float widen(cv_bf16 value)
{
    float result;
    cv_bf16_widen(&value, 1, &result);
    return result;
}

/* The mixer takes each two of them for one float. */
static void add_narrow(void *context, void *into, const void *from, size_t pairs)
{
    (void)context;
    cv_bf16 *sums = into;
    const cv_bf16 *terms = from;
    for (size_t i = 0; i < 2 * pairs; i++)
        sums[i] = narrow(widen(sums[i]) + widen(terms[i]));
}

static covey_status set_up(cv_outer *self)
{
    covey_mixer_options mixing = self->options.mixing;
    size_t item_bytes = cv_dtype_bytes(mixing.dtype);
    mixing.group_size = CV_MIN(mixing.group_size, MAX_GROUP_SIZE);
    mixing.count = is_narrowed(self) ? (mixing.count + 1) / 2 : mixing.count;
    CV_TRY(covey_mixer_create(self->group, &mixing, &self->change_mixer));
    self->start = cv_arena_allocate(&self->arena, self->options.mixing.count, item_bytes);
    self->change = cv_arena_allocate(&self->arena, mixing.count, item_bytes);
    if (!self->start || !self->change)
        return COVEY_ERR_MEMORY;
    mixing.dtype = COVEY_FLOAT64;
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

#define TAKE_CHANGE(type, sent_type, to_sent)                                                      \
    do {                                                                                           \
        const type *model = self->options.model;                                                   \
        const type *velocity = self->options.velocity;                                             \
        type *now = weights;                                                                       \
        type *start = self->start;                                                                 \
        type pushed = (type)push(self);                                                            \
        for (size_t i = 0; i < self->options.mixing.count; i++) {                                  \
            type own = now[i] - start[i];                                                          \
            ((sent_type *)self->change)[i] = to_sent(own);                                         \
            start[i] = now[i] = model[i] + pushed * velocity[i] + (type)OWN_SHARE * own;           \
        }                                                                                          \
    } while (0)

covey_status cv_outer_send(cv_outer *self, int64_t steps, const double notes[CV_OUTER_NOTES],
                           void *weights)
{
    assert(self->share == 0 && steps > 0);
    self->share = fmin((double)steps / (double)self->options.period, 1);
    if (is_narrowed(self))
        TAKE_CHANGE(float, cv_bf16, narrow);
    else
        TAKE_CHANGE(double, double, (double));
    memcpy(self->notes, notes, sizeof self->notes);
    CV_TRY(cv_mixer_start_sum(self->note_mixer, NULL, self->notes));
    return cv_mixer_start_sum(self->change_mixer, is_narrowed(self) ? add_narrow : NULL,
                              self->change);
}

#define APPLY_CHANGE(type, sent_type, from_sent)                                                   \
    do {                                                                                           \
        type *model = self->options.model;                                                         \
        type *velocity = self->options.velocity;                                                   \
        type workers = (type)covey_group_workers(self->group);                                     \
        type pushed = (type)push(self);                                                            \
        type kept = (type)decay(self);                                                             \
        for (size_t i = 0; i < self->options.mixing.count; i++) {                                  \
            type mean = from_sent(((const sent_type *)self->change)[i]) / workers;                 \
            model[i] += (type)GAIN * mean + pushed * velocity[i];                                  \
            velocity[i] = kept * velocity[i] + mean;                                               \
        }                                                                                          \
    } while (0)

covey_status cv_outer_receive(cv_outer *self, double notes[CV_OUTER_NOTES])
{
    assert(self->share > 0);
    CV_TRY(cv_outer_wait(self));
    if (is_narrowed(self))
        APPLY_CHANGE(float, cv_bf16, widen);
    else
        APPLY_CHANGE(double, double, (double));
    memcpy(notes, self->notes, sizeof self->notes);
    self->share = 0;
    return COVEY_OK;
}
