#ifndef CV_ELASTIC_SAMPLER_H
#define CV_ELASTIC_SAMPLER_H

#include <covey/elastic.h>

/* Plain data, so that a state commits and saves it like any buffer. The layout is part of the
 * checkpoint format. */
struct covey_sampler {
    int64_t samples;
    uint64_t seed;
    int64_t shuffle;
    int64_t epoch;
    int64_t cursor;
};

/* The place in the epoch where that share of the next batch begins, or with share == shares where
 * the batch ends. Python's samplers cut and order their batches with this call and the next. */
int64_t cv_sampler_place(const covey_sampler *sampler, int64_t batch, int share, int shares);
/* Replaces each place in the sampler's epoch by the id that is served there. */
void cv_sampler_order(const covey_sampler *sampler, size_t count, int64_t *values);

#endif
