/* Parcels, and bundles of them, are frames: a word with the length, and then the contents. A
 * frame's first message has a bound that both ends know, and a second one brings whatever did not
 * fit. */
#include "group/parcels.h"

#include "group/internal.h"
#include "group/transfer.h"

/* The length has this above it, which tells a frame from the message of some other collective. */
#define MARK (UINT64_C(0xC0FE) << 48)
#define LENGTH_MASK ((UINT64_C(1) << 48) - 1)
#define WORD sizeof(uint64_t)

/* Above this, copying into a parcel and out of it takes longer than another message. */
#define DIRECT_BYTES ((size_t)256 << 10)
/* The first message on a backend whose receivers must know the exact size. */
#define PADDED_BYTES ((size_t)256)

void cv_parcels_free(covey_group *group)
{
    cv_parcels *parcels = &group->parcels;
    for (size_t peer = 0; peer < parcels->outgoing.count; peer++)
        free(parcels->outgoing.data[peer].data);
    for (size_t peer = 0; peer < parcels->incoming.count; peer++)
        free(parcels->incoming.data[peer].data);
    free(parcels->outgoing.data);
    free(parcels->incoming.data);
    free(parcels->bundle_out.data);
    free(parcels->bundle_in.data);
    free(parcels->receives.data);
}

static bool relays(const covey_group *group)
{
    return group->workers > CV_MOST_DIRECT_WORKERS;
}

static size_t first_bytes(const covey_group *group)
{
    if (!group->backend.takes_shorter)
        return PADDED_BYTES;
    if (!relays(group))
        return DIRECT_BYTES;
    return WORD + (size_t)group->workers / 2 * (WORD + CV_RELAYED_BYTES);
}

size_t cv_parcel_room(const covey_group *group)
{
    return relays(group) ? CV_RELAYED_BYTES : first_bytes(group) - WORD;
}

static covey_status begin_frame(cv_bytes *frame)
{
    frame->count = 0;
    return CV_RESIZE(*frame, WORD);
}

static void seal(cv_bytes *frame)
{
    memcpy(frame->data, &(uint64_t){MARK | frame->count}, WORD);
}

/* 0 for what is no frame. */
static size_t length_of(const char *frame)
{
    uint64_t word;
    memcpy(&word, frame, WORD);
    return (word & ~LENGTH_MASK) == MARK ? word & LENGTH_MASK : 0;
}

covey_status cv_parcels_begin(covey_group *group)
{
    cv_parcels *self = &group->parcels;
    while (self->outgoing.count < (size_t)group->workers)
        CV_TRY(CV_PUSH(self->outgoing, (cv_bytes){0}));
    while (self->incoming.count < (size_t)group->workers)
        CV_TRY(CV_PUSH(self->incoming, (cv_bytes){0}));
    for (int peer = 0; peer < group->workers; peer++)
        CV_TRY(begin_frame(&self->outgoing.data[peer]));
    return COVEY_OK;
}

covey_status cv_parcel_add(covey_group *group, int peer, const void *data, size_t bytes)
{
    return cv_bytes_append(&group->parcels.outgoing.data[peer], data, bytes);
}

const char *cv_parcel_from(const covey_group *group, int peer)
{
    return group->parcels.incoming.data[peer].data + WORD;
}

static void trade(cv_bytes *one, cv_bytes *other)
{
    cv_bytes kept = *one;
    *one = *other;
    *other = kept;
}

/* A frame that leaves, and one that arrives. */
typedef struct passage {
    int to;
    cv_bytes *out;
    int from;
    cv_bytes *in;
} passage;

static covey_status post_first(covey_group *group, passage way)
{
    size_t first = first_bytes(group);
    size_t sent = CV_MIN(way.out->count, first);
    if (!group->backend.takes_shorter) {
        CV_TRY(CV_RESERVE(*way.out, first));
        memset(way.out->data + sent, 0, first - sent);
        sent = first;
    }
    way.in->count = 0;
    CV_TRY(CV_RESIZE(*way.in, first));
    memset(way.in->data, 0, WORD);
    cv_group_send(group, way.to, way.out->data, sent);
    cv_group_receive(group, way.from, way.in->data, first);
    return COVEY_OK;
}

static covey_status post_rest(covey_group *group, passage way)
{
    size_t first = first_bytes(group);
    size_t length = length_of(way.in->data);
    if (length == 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "workers %d and %d are in different collective calls",
                       group->rank, way.from);
    CV_TRY(CV_RESIZE(*way.in, length));
    if (way.out->count > first)
        cv_group_send(group, way.to, way.out->data + first, way.out->count - first);
    if (length > first)
        cv_group_receive(group, way.from, way.in->data + first, length - first);
    return COVEY_OK;
}

static covey_status post_to_all(covey_group *group, covey_status (*post)(covey_group *, passage))
{
    cv_parcels *self = &group->parcels;
    for (int peer = 0; peer < group->workers; peer++) {
        passage way = {.to = peer,
                       .out = &self->outgoing.data[peer],
                       .from = peer,
                       .in = &self->incoming.data[peer]};
        if (peer != group->rank)
            CV_TRY(post(group, way));
    }
    return COVEY_OK;
}

static covey_status swap_directly(covey_group *group)
{
    cv_parcels *self = &group->parcels;
    CV_TRY(cv_group_transfer_unless(group, post_to_all(group, post_first)));
    trade(&self->outgoing.data[group->rank], &self->incoming.data[group->rank]);
    return cv_group_transfer_unless(group, post_to_all(group, post_rest));
}

/* Where a worker keeps the parcel whose receiver is `distance` ranks after its sender. */
static cv_bytes *passing(const covey_group *group, int distance)
{
    return &group->parcels.outgoing.data[(group->rank + distance) % group->workers];
}

/* A parcel moves `stride` ranks on if its distance has that bit, which works for any worker count
 * (Bruck et al., 1997). Each worker gets a parcel of the same distance for each that it gives. */
static covey_status relay_round(covey_group *group, int stride)
{
    cv_parcels *self = &group->parcels;
    passage way = {.to = (group->rank + stride) % group->workers,
                   .out = &self->bundle_out,
                   .from = (group->rank - stride + group->workers) % group->workers,
                   .in = &self->bundle_in};
    CV_TRY(begin_frame(way.out));
    for (int distance = stride; distance < group->workers; distance = (distance + 1) | stride) {
        const cv_bytes *parcel = passing(group, distance);
        CV_TRY(cv_bytes_append(way.out, parcel->data, parcel->count));
    }
    seal(way.out);
    CV_TRY(cv_group_transfer_unless(group, post_first(group, way)));
    CV_TRY(cv_group_transfer_unless(group, post_rest(group, way)));
    const char *at = way.in->data + WORD;
    for (int distance = stride; distance < group->workers; distance = (distance + 1) | stride) {
        cv_bytes *parcel = passing(group, distance);
        parcel->count = 0;
        CV_TRY(cv_bytes_append(parcel, at, length_of(at)));
        at += parcel->count;
    }
    return COVEY_OK;
}

covey_status cv_parcels_swap(covey_group *group)
{
    cv_parcels *self = &group->parcels;
    int workers = group->workers;
    for (int peer = 0; peer < workers; peer++)
        seal(&self->outgoing.data[peer]);
    if (!relays(group))
        return swap_directly(group);
    for (int stride = 1; stride < workers; stride *= 2)
        CV_TRY(relay_round(group, stride));
    for (int distance = 0; distance < workers; distance++)
        trade(passing(group, distance),
              &self->incoming.data[(group->rank - distance + workers) % workers]);
    return COVEY_OK;
}

/* The batch's receives are set aside while the parcels travel. */
static covey_status relay_batch(covey_group *group)
{
    cv_messages *receives = &group->parcels.receives;
    CV_TRY(CV_RESIZE(*receives, group->receives.count));
    CV_TRY(CV_RESERVE(group->counts, (size_t)group->workers));
    CV_TRY(cv_parcels_begin(group));
    for (size_t i = 0; i < receives->count; i++)
        receives->data[i] = group->receives.data[i];
    for (size_t i = 0; i < group->sends.count; i++) {
        const covey_message *message = &group->sends.data[i];
        CV_TRY(cv_parcel_add(group, message->peer, message->data, message->bytes));
        group->bytes_sent -= message->bytes;
        group->messages_sent--;
    }
    group->sends.count = group->receives.count = 0;
    CV_TRY(cv_parcels_swap(group));
    size_t *read = memset(group->counts.data, 0, (size_t)group->workers * sizeof *read);
    for (size_t i = 0; i < receives->count; i++) {
        const covey_message *message = &receives->data[i];
        int peer = message->peer;
        if (WORD + read[peer] + message->bytes > group->parcels.incoming.data[peer].count)
            return cv_fail(COVEY_ERR_ARGUMENT, "workers %d and %d differ in a collective's sizes",
                           group->rank, peer);
        memcpy(message->data, cv_parcel_from(group, peer) + read[peer], message->bytes);
        read[peer] += message->bytes;
    }
    return COVEY_OK;
}

covey_status cv_group_transfer_among_all(covey_group *group, size_t longest)
{
    bool is_relayed = relays(group) && longest <= CV_RELAYED_BYTES;
    return cv_group_transfer_unless(group, is_relayed ? relay_batch(group) : COVEY_OK);
}
