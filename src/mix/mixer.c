/* Runs a list of phases, a batch of messages at a time, with or without blocking. */
#include "mix/mixer.h"

#include "mix/plan.h"

#include <assert.h>
#include <inttypes.h>

/* Above this, each of several members combines a piece of the vector and then hands it to the
 * others, which takes two batches but sends at most twice the vector. */
#define WHOLE_VECTOR_BYTES 4096

/* Between hosts, MPI sends up to 64 KiB at once, while a longer message first waits for a
 * handshake. So vectors are cut into packets, unless they are so long that the wait does not
 * matter. */
#define PACKET_BYTES ((size_t)63 << 10)
#define PACKETED_BYTES ((size_t)2 << 20)

typedef struct operation {
    bool is_weighted; /* as the phases say; otherwise `combine` applies if set, or else `op` */
    covey_op op;
    covey_combine_fn *combine;
    void *context;
    bool needs_whole_vectors;
} operation;

struct covey_mixer {
    covey_group *group;
    covey_mixer_options options;
    size_t bytes; /* of a vector */
    cv_tag tag;
    cv_mix_plan plan;
    uint64_t generation; /* the group's, when the plan was made */

    bool is_started;
    operation operation;
    const cv_phase *phase; /* NULL after the last */
    bool is_handing_out;   /* the second batch of a phase in pieces */
    cv_transfer transfer;
    double scale;
    const char *source; /* the vector so far */
    char *result;       /* where each phase leaves it */

    cv_bytes before; /* the vectors as covey_mixer_start found them */
    cv_bytes work;
    cv_bytes incoming;
    cv_pointers terms;
};

covey_status covey_mixer_create(covey_group *group, const covey_mixer_options *given,
                                covey_mixer **result)
{
    covey_mixer_options options = COVEY_MIXER_OPTIONS_INIT;
    CV_TRY(cv_options_read(given, sizeof options, &options));
    if (options.dtype != COVEY_FLOAT32 && options.dtype != COVEY_FLOAT64)
        return cv_fail(COVEY_ERR_ARGUMENT, "a mixer takes floats or doubles");
    if (options.count < 1 || options.count > (size_t)1 << 40 || options.vectors < 1 ||
        options.vectors > COVEY_MAX_THREADS)
        return cv_fail(COVEY_ERR_ARGUMENT, "a mixer takes 1 to %d vectors of 1 to 2^40 values",
                       COVEY_MAX_THREADS);
    if (options.group_size < 0 || options.group_size == 1)
        return cv_fail(COVEY_ERR_ARGUMENT, "a mixer's groups have at least 2 workers, not %d",
                       options.group_size);
    covey_mixer *mixer;
    CV_TRY(CV_NEW(mixer, 1));
    mixer->group = group;
    mixer->options = options;
    mixer->bytes = options.count * cv_dtype_bytes(options.dtype);
    mixer->tag = cv_group_take_tag(group);
    *result = mixer;
    return COVEY_OK;
}

void covey_mixer_destroy(covey_mixer *mixer)
{
    if (!mixer)
        return;
    cv_group_wait(mixer->group, &mixer->transfer);
    cv_arena_free(&mixer->plan.arena);
    free(mixer->before.data);
    free(mixer->work.data);
    free(mixer->incoming.data);
    free(mixer->terms.data);
    free(mixer);
}

static covey_status follow_group(covey_mixer *mixer)
{
    if (mixer->generation == cv_group_generation(mixer->group))
        return COVEY_OK;
    mixer->is_started = false;
    CV_TRY(CV_RESERVE(mixer->terms,
                      (size_t)CV_MAX(covey_group_workers(mixer->group), mixer->options.vectors)));
    CV_TRY(cv_mix_plan_make(mixer->group, &mixer->options, &mixer->plan));
    mixer->generation = cv_group_generation(mixer->group);
    return COVEY_OK;
}

covey_status covey_mixer_cycle(covey_mixer *mixer, int *rounds)
{
    CV_TRY(follow_group(mixer));
    *rounds = mixer->plan.round_count;
    return COVEY_OK;
}

#define BLOCK 1024

#define BLEND(type)                                                                                \
    for (size_t at = 0; at < count; at += BLOCK) {                                                 \
        type sums[BLOCK];                                                                          \
        size_t length = CV_MIN(count - at, BLOCK);                                                 \
        memset(sums, 0, length * sizeof *sums);                                                    \
        for (int t = 0; t < term_count; t++) {                                                     \
            const type *term = (const type *)terms[t] + at;                                        \
            type weight = weights ? (type)weights[t] : 1;                                          \
            for (size_t i = 0; i < length; i++)                                                    \
                sums[i] += weight * term[i];                                                       \
        }                                                                                          \
        for (size_t i = 0; i < length; i++)                                                        \
            ((type *)out)[at + i] = sums[i] / (type)divisor;                                       \
    }

/* out = (weights[0] * terms[0] + weights[1] * terms[1] + ...) / divisor, where NULL weights are all
 * 1 and `out` may be one of the terms. */
static void blend(covey_dtype dtype, const void *const *terms, const double *weights,
                  int term_count, double divisor, size_t count, void *out)
{
    if (dtype == COVEY_FLOAT32) {
        BLEND(float)
    } else {
        BLEND(double)
    }
}

#define BLEND_BACK(type)                                                                           \
    do {                                                                                           \
        type *now = values;                                                                        \
        for (size_t i = 0; !before && i < count; i++)                                              \
            now[i] = (type)scale * ((const type *)result)[i];                                      \
        for (size_t i = 0; before && i < count; i++)                                               \
            now[i] =                                                                               \
                (type)scale * ((const type *)result)[i] + (now[i] - ((const type *)before)[i]);    \
    } while (0)

/* values = scale * result + (values - before), where NULL for `before` leaves out the bracket and
 * `result` may be `values`. */
static void blend_back(covey_dtype dtype, const void *result, double scale, const void *before,
                       size_t count, void *values)
{
    if (result == values && scale == 1 && !before)
        return;
    if (dtype == COVEY_FLOAT32)
        BLEND_BACK(float);
    else
        BLEND_BACK(double);
}

static bool is_in_pieces(const covey_mixer *mixer)
{
    return mixer->phase->kind == CV_PHASE_MEET && mixer->phase->size > 2 &&
           mixer->bytes > WHOLE_VECTOR_BYTES && !mixer->operation.combine;
}

/* What a member combines. */
static cv_span span_of(const covey_mixer *mixer, int member)
{
    const cv_phase *phase = mixer->phase;
    if (phase->kind == CV_PHASE_SPREAD || (phase->kind == CV_PHASE_COLLECT && member > 0))
        return (cv_span){0};
    if (is_in_pieces(mixer) || phase->kind == CV_PHASE_SCATTER || phase->kind == CV_PHASE_GATHER)
        return cv_phase_share(phase, mixer->options.dtype, member);
    return (cv_span){.bytes = mixer->bytes};
}

static bool is_gathering(const covey_mixer *mixer)
{
    return mixer->is_handing_out || mixer->phase->kind == CV_PHASE_GATHER;
}

static void swap(covey_group *group, int peer, const char *from, size_t sent, char *to,
                 size_t received)
{
    bool is_remote = !cv_share_host(cv_group_membership(group), peer, covey_group_rank(group));
    size_t most = CV_MAX(sent, received);
    size_t packet = is_remote && most <= PACKETED_BYTES ? PACKET_BYTES : most;
    for (size_t at = 0; at < sent; at += packet)
        cv_group_send(group, peer, from + at, CV_MIN(sent - at, packet));
    for (size_t at = 0; at < received; at += packet)
        cv_group_receive(group, peer, to + at, CV_MIN(received - at, packet));
}

static covey_status start_batch(covey_mixer *mixer)
{
    covey_group *group = mixer->group;
    const cv_phase *phase = mixer->phase;
    cv_span own = span_of(mixer, phase->own);
    CV_TRY(CV_RESERVE(mixer->incoming, (size_t)(phase->size - 1) * own.bytes));
    char *room = mixer->incoming.data;
    for (int member = 0; member < phase->size; member++) {
        int peer = phase->ranks[member];
        cv_span theirs = span_of(mixer, member);
        if (member == phase->own) {
            mixer->terms.data[member] = mixer->source + own.start;
        } else if (phase->kind == CV_PHASE_SPREAD) {
            swap(group, peer, mixer->source, phase->own == 0 ? mixer->bytes : 0, mixer->result,
                 member == 0 ? mixer->bytes : 0);
        } else if (is_gathering(mixer)) {
            swap(group, peer, mixer->result + own.start, own.bytes, mixer->result + theirs.start,
                 theirs.bytes);
        } else {
            swap(group, peer, mixer->source + theirs.start, theirs.bytes, room, own.bytes);
            mixer->terms.data[member] = room;
            room += own.bytes;
        }
    }
    return cv_group_start(group, mixer->tag.value, &mixer->transfer);
}

/* Every member folds the terms in the same order. Without weights, the first term is overwritten.
 */
static void fold(const covey_mixer *mixer, const double *weights, int terms, double divisor,
                 cv_span part)
{
    const operation *how = &mixer->operation;
    covey_dtype dtype = mixer->options.dtype;
    size_t count = part.bytes / cv_dtype_bytes(dtype);
    if (how->is_weighted) {
        blend(dtype, mixer->terms.data, weights, terms, divisor, count, mixer->result + part.start);
        return;
    }
    void *into = (void *)mixer->terms.data[0];
    for (int term = 1; term < terms; term++) {
        if (how->combine)
            how->combine(how->context, into, mixer->terms.data[term], count);
        else
            cv_combine(how->op, dtype, into, mixer->terms.data[term], count);
    }
    if (into != mixer->result + part.start)
        memcpy(mixer->result + part.start, into, part.bytes);
}

static void end_batch(covey_mixer *mixer)
{
    const cv_phase *phase = mixer->phase;
    cv_span own = span_of(mixer, phase->own);
    if (own.bytes && !is_gathering(mixer))
        fold(mixer, phase->weights, phase->size, phase->divisor, own);
    mixer->is_handing_out = is_in_pieces(mixer) && !mixer->is_handing_out;
    if (mixer->is_handing_out)
        return;
    mixer->source = mixer->result;
    mixer->phase = phase->next;
}

static covey_status advance(covey_mixer *mixer, bool blocks)
{
    covey_status status = COVEY_OK;
    while (status == COVEY_OK && mixer->phase) {
        status = (blocks ? cv_group_wait : cv_group_test)(mixer->group, &mixer->transfer);
        if (status != COVEY_OK || mixer->transfer.is_open)
            break;
        end_batch(mixer);
        if (mixer->phase)
            status = start_batch(mixer);
    }
    mixer->is_started &= status == COVEY_OK;
    return status;
}

static covey_status check_idle(covey_mixer *mixer, void *const *vectors)
{
    CV_TRY(cv_group_check(mixer->group));
    CV_TRY(follow_group(mixer));
    if (mixer->is_started)
        return cv_fail(COVEY_ERR_ARGUMENT, "the mixer's last round is not finished");
    for (int i = 0; i < mixer->options.vectors; i++)
        if (!vectors || !vectors[i])
            return cv_fail(COVEY_ERR_ARGUMENT, "the mixer's vector %d is NULL", i);
    return COVEY_OK;
}

/* `source` is the first vector, or a copy of it. */
static covey_status begin(covey_mixer *mixer, operation how, const cv_phase *phases,
                          void *const *vectors, const char *source, char *result)
{
    int count = mixer->options.vectors;
    cv_group_renew_tag(mixer->group, &mixer->tag);
    mixer->operation = how;
    mixer->phase = phases;
    mixer->is_handing_out = false;
    mixer->result = result;
    mixer->source = count > 1 ? result : source;
    for (int i = 0; i < count; i++)
        mixer->terms.data[i] = vectors[i];
    if (count > 1)
        fold(mixer, NULL, count, count, (cv_span){.bytes = mixer->bytes});
    return phases ? start_batch(mixer) : COVEY_OK;
}

static covey_status begin_round(covey_mixer *mixer, int64_t iteration, void *const *vectors,
                                const char *source, char *result)
{
    if (iteration < 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "a mixer has no iteration %" PRId64, iteration);
    const cv_mix_round *round = &mixer->plan.rounds[iteration % mixer->plan.round_count];
    mixer->scale = round->scale;
    return begin(mixer, (operation){.is_weighted = true}, round->phases, vectors, source, result);
}

/* The first vector comes last, since it may hold the result. */
static covey_status end(covey_mixer *mixer, const char *before, void *const *vectors)
{
    CV_TRY(advance(mixer, true));
    for (int i = mixer->options.vectors - 1; i >= 0; i--)
        blend_back(mixer->options.dtype, mixer->source, mixer->scale,
                   before ? before + (size_t)i * mixer->bytes : NULL, mixer->options.count,
                   vectors[i]);
    mixer->is_started = false;
    return COVEY_OK;
}

covey_status covey_mixer_round(covey_mixer *mixer, int64_t iteration, void *const *vectors)
{
    CV_TRY(check_idle(mixer, vectors));
    CV_TRY(begin_round(mixer, iteration, vectors, vectors[0], vectors[0]));
    return end(mixer, NULL, vectors);
}

covey_status covey_mixer_start(covey_mixer *mixer, int64_t iteration, void *const *vectors)
{
    CV_TRY(check_idle(mixer, vectors));
    CV_TRY(CV_RESERVE(mixer->before, (size_t)mixer->options.vectors * mixer->bytes));
    CV_TRY(CV_RESERVE(mixer->work, mixer->bytes));
    for (int i = 0; i < mixer->options.vectors; i++)
        memcpy(mixer->before.data + (size_t)i * mixer->bytes, vectors[i], mixer->bytes);
    CV_TRY(begin_round(mixer, iteration, vectors, mixer->before.data, mixer->work.data));
    mixer->is_started = true;
    return COVEY_OK;
}

static covey_status check_started(covey_mixer *mixer)
{
    CV_TRY(cv_group_check(mixer->group));
    CV_TRY(follow_group(mixer));
    return mixer->is_started ? COVEY_OK
                             : cv_fail(COVEY_ERR_ARGUMENT, "the mixer has no round under way");
}

covey_status covey_mixer_progress(covey_mixer *mixer)
{
    CV_TRY(check_started(mixer));
    return advance(mixer, false);
}

covey_status covey_mixer_finish(covey_mixer *mixer, void *const *vectors)
{
    CV_TRY(check_started(mixer));
    return end(mixer, mixer->before.data, vectors);
}

static covey_status begin_cycle(covey_mixer *mixer, operation how, void *const *vectors)
{
    CV_TRY(check_idle(mixer, vectors));
    bool scatters = mixer->bytes > WHOLE_VECTOR_BYTES && !how.needs_whole_vectors;
    return begin(mixer, how, scatters ? mixer->plan.scattered_cycle : mixer->plan.cycle, vectors,
                 vectors[0], vectors[0]);
}

covey_status cv_mixer_start_sum(covey_mixer *mixer, covey_combine_fn *add, void *vector)
{
    assert(mixer->options.vectors == 1);
    CV_TRY(begin_cycle(mixer, (operation){.op = COVEY_SUM, .combine = add}, &vector));
    mixer->is_started = true;
    return COVEY_OK;
}

covey_status cv_mixer_wait(covey_mixer *mixer)
{
    CV_TRY(cv_group_check(mixer->group));
    CV_TRY(follow_group(mixer));
    if (mixer->is_started)
        CV_TRY(advance(mixer, true));
    mixer->is_started = false;
    return COVEY_OK;
}

static covey_status run_cycle(covey_mixer *mixer, operation how, bool divides, void *const *vectors)
{
    CV_TRY(begin_cycle(mixer, how, vectors));
    CV_TRY(advance(mixer, true));
    if (divides)
        blend(mixer->options.dtype, (const void *const *)vectors, NULL, 1,
              (double)covey_group_workers(mixer->group) * mixer->options.vectors,
              mixer->options.count, vectors[0]);
    for (int i = 1; i < mixer->options.vectors; i++)
        memcpy(vectors[i], vectors[0], mixer->bytes);
    return COVEY_OK;
}

covey_status covey_mixer_mean(covey_mixer *mixer, void *const *vectors)
{
    return run_cycle(mixer, (operation){.op = COVEY_SUM}, true, vectors);
}

covey_status covey_mixer_reduce(covey_mixer *mixer, covey_op op, void *const *vectors)
{
    if ((unsigned)op > COVEY_MAX)
        return cv_fail(COVEY_ERR_ARGUMENT, "unknown operation %d", (int)op);
    return run_cycle(mixer, (operation){.op = op}, false, vectors);
}

covey_status covey_mixer_combine(covey_mixer *mixer, covey_combine_fn *combine, void *context,
                                 void *const *vectors)
{
    if (!combine)
        return cv_fail(COVEY_ERR_ARGUMENT, "the function that combines vectors is NULL");
    operation how = {.combine = combine, .context = context, .needs_whole_vectors = true};
    return run_cycle(mixer, how, false, vectors);
}
