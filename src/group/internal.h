/* The inside of a group, which no other folder sees. */
#ifndef CV_GROUP_INTERNAL_H
#define CV_GROUP_INTERNAL_H

#include "group/membership.h"

#include <covey/group.h>

typedef CV_VECTOR(covey_message) cv_messages;

/* The workspace of parcels.c. */
typedef struct cv_parcels {
    CV_VECTOR(cv_bytes) outgoing; /* by worker; `count` is how many were ever made */
    CV_VECTOR(cv_bytes) incoming;
    cv_bytes bundle_out;
    cv_bytes bundle_in;
    cv_messages receives; /* of a batch that travels as parcels */
} cv_parcels;

struct covey_group {
    covey_backend backend;
    int rank;
    int workers;
    cv_membership membership;
    int agreed_rank; /* these two are of the latest group whose members all agreed on it */
    int agreed_workers;
    covey_status failure; /* stays until the group recovers */
    bool is_newcomer;
    double timeout;
    int threads;
    cv_pool *pool;

    cv_messages sends; /* the next batch */
    cv_messages receives;
    struct cv_transfer *open; /* the batches under way */
    unsigned tags_taken;
    bool has_grown; /* whether a worker has ever joined others */
    uint64_t bytes_sent;
    uint64_t messages_sent;

    cv_parcels parcels;
    cv_messages offers; /* by worker, and then by number */
    size_t offers_each;

    cv_bytes scratch;
    CV_VECTOR(size_t) counts;     /* scratch by worker */
    cv_bytes tree;                /* the node lists of a reduction */
    struct cv_gpu_link *gpu_link; /* once GPUs have been connected */
};

void cv_gpu_link_destroy(struct cv_gpu_link *link);

/* Collective: brings the membership up to date with the backend's present group. */
covey_status cv_group_learn_members(covey_group *group);

#endif
