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

#endif
