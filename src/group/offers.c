/* A parcel has the signature, the size of each buffer, and then the buffers that have room. */
#include "group/offers.h"

#include "group/internal.h"
#include "group/parcels.h"
#include "group/transfer.h"

#include <assert.h>

/* In place of the first size. */
#define FAILED SIZE_MAX

typedef struct notice {
    uint64_t signature;
    size_t sizes[];
} notice;

static const notice *notice_from(const covey_group *group, int peer)
{
    return (const notice *)cv_parcel_from(group, peer);
}

static covey_message *offer_to(const covey_group *group, int peer, size_t buffer)
{
    assert(buffer < group->offers_each);
    return &group->offers.data[(size_t)peer * group->offers_each + buffer];
}

/* Whether a buffer is in its parcel. Both ends work that out, and `end` is that of those before. */
static bool is_enclosed(const covey_group *group, size_t end, size_t bytes)
{
    return end + bytes <= cv_parcel_room(group);
}

static size_t notice_bytes(const covey_group *group)
{
    return sizeof(notice) + group->offers_each * sizeof(size_t);
}

covey_status cv_offers_begin(covey_group *group, covey_status status, size_t buffers)
{
    CV_TRY(status);
    assert(buffers > 0);
    CV_TRY(CV_RESIZE(group->offers, (size_t)group->workers * buffers));
    memset(group->offers.data, 0, group->offers.count * sizeof *group->offers.data);
    group->offers_each = buffers;
    return COVEY_OK;
}

void cv_offer(covey_group *group, int peer, size_t buffer, const void *data, size_t bytes)
{
    *offer_to(group, peer, buffer) = (covey_message){.data = (void *)data, .bytes = bytes};
}

static covey_status write_parcel(covey_group *group, int peer)
{
    covey_message *offers = offer_to(group, peer, 0);
    size_t end = notice_bytes(group);
    for (size_t i = 0; i < group->offers_each; i++)
        CV_TRY(cv_parcel_add(group, peer, &offers[i].bytes, sizeof(size_t)));
    for (size_t i = 0; i < group->offers_each; i++) {
        if (!is_enclosed(group, end, offers[i].bytes))
            continue;
        CV_TRY(cv_parcel_add(group, peer, offers[i].data, offers[i].bytes));
        end += offers[i].bytes;
        offers[i].bytes = 0; /* nothing is left to send */
    }
    return COVEY_OK;
}

covey_status cv_offers_swap(covey_group *group, covey_status status, uint64_t signature)
{
    /* The group itself has failed, so the others learn of it from their own calls. */
    if (status == COVEY_ERR_WORKER_LOST || status == COVEY_ERR_RESTART)
        return status;
    cv_failure failure = {0};
    cv_failure_keep(&failure, status);
    signature = cv_draw(signature, group->offers_each);
    CV_TRY(cv_parcels_begin(group));
    for (int peer = 0; peer < group->workers; peer++) {
        CV_TRY(cv_parcel_add(group, peer, &signature, sizeof signature));
        CV_TRY(status == COVEY_OK ? write_parcel(group, peer)
                                  : cv_parcel_add(group, peer, &(size_t){FAILED}, sizeof(size_t)));
    }
    CV_TRY(cv_parcels_swap(group));
    for (int peer = 0; peer < group->workers; peer++) {
        if (notice_from(group, peer)->sizes[0] == FAILED) {
            CV_TRY(covey_group_broadcast(group, peer, sizeof failure, &failure));
            return cv_failure_raise(&failure);
        }
    }
    for (int peer = 1; peer < group->workers; peer++)
        if (notice_from(group, peer)->signature != notice_from(group, 0)->signature)
            return cv_fail(COVEY_ERR_ARGUMENT,
                           "workers 0 and %d differ in a collective call, or in its sizes, types "
                           "or partition",
                           peer);
    return status;
}

size_t cv_offered_bytes(const covey_group *group, int peer, size_t buffer)
{
    return notice_from(group, peer)->sizes[buffer];
}

void cv_offer_take(covey_group *group, int peer, size_t buffer, void *to)
{
    const size_t *sizes = notice_from(group, peer)->sizes;
    const covey_message *own = offer_to(group, peer, buffer);
    size_t end = notice_bytes(group);
    for (size_t i = 0; i < buffer; i++)
        end += is_enclosed(group, end, sizes[i]) ? sizes[i] : 0;
    cv_group_send(group, peer, own->data, own->bytes);
    if (!is_enclosed(group, end, sizes[buffer]))
        cv_group_receive(group, peer, to, sizes[buffer]);
    else if (sizes[buffer])
        memcpy(to, cv_parcel_from(group, peer) + end, sizes[buffer]);
}

void cv_offer_vectors(covey_group *group, size_t buffer, const cv_bytes *outgoing)
{
    for (int peer = 0; peer < group->workers; peer++)
        if (peer != group->rank)
            cv_offer(group, peer, buffer, outgoing[peer].data, outgoing[peer].count);
}

covey_status cv_offer_take_vectors(covey_group *group, size_t buffer, cv_bytes *incoming)
{
    for (int peer = 0; peer < group->workers; peer++) {
        if (peer == group->rank)
            continue;
        incoming[peer].count = 0;
        CV_TRY(CV_RESIZE(incoming[peer], cv_offered_bytes(group, peer, buffer)));
        cv_offer_take(group, peer, buffer, incoming[peer].data);
    }
    return COVEY_OK;
}

covey_status cv_group_exchange(covey_group *group, covey_status status, const cv_bytes *outgoing,
                               cv_bytes *incoming)
{
    status = cv_offers_begin(group, status, 1);
    if (status == COVEY_OK)
        cv_offer_vectors(group, 0, outgoing);
    CV_TRY(cv_offers_swap(group, status, 0));
    return cv_group_transfer_unless(group, cv_offer_take_vectors(group, 0, incoming));
}

/* The signature is inverted so that no other exchange of offers can be taken for this one. */
covey_status cv_group_swap_counts(covey_group *group, covey_status status, uint64_t signature,
                                  const size_t *outgoing, size_t *incoming)
{
    status = cv_offers_begin(group, status, 1);
    for (int peer = 0; status == COVEY_OK && outgoing && peer < group->workers; peer++)
        cv_offer(group, peer, 0, &outgoing[peer], sizeof *outgoing);
    CV_TRY(cv_offers_swap(group, status, ~signature));
    for (int peer = 0; incoming && peer < group->workers; peer++) {
        incoming[peer] = 0;
        memcpy(&incoming[peer], cv_parcel_from(group, peer) + notice_bytes(group),
               cv_offered_bytes(group, peer, 0));
    }
    return status;
}

covey_status cv_group_share_failure(covey_group *group, covey_status status)
{
    CV_TRY(cv_group_swap_counts(group, status, 0, NULL, NULL));
    return status;
}
