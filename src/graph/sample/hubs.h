/* Finds a neighbour's places in a long list without reading the list. */
#ifndef CV_GRAPH_SAMPLE_HUBS_H
#define CV_GRAPH_SAMPLE_HUBS_H

#include "base/base.h"

/* A shorter list is scanned in about the time that the index's cache misses would take. */
#define CV_HUB_DEGREE 256

/* The long lists of one part. Starts zeroed, and is so again once freed. */
typedef struct cv_hubs {
    cv_int64s firsts; /* by hub: its list's offset */
    cv_int64s starts; /* by hub, and one more: its first entry */
    /* For each hub, rising values of neighbour id << 32 | place in the list. */
    cv_uint64s entries;
} cv_hubs;

/* Indexes those of the `rows` lists that are long. `hubs` must be empty. */
covey_status cv_hubs_index(cv_hubs *hubs, const int64_t *offsets, size_t rows,
                           const uint64_t *neighbors);

/* The entries of the list that is not empty and has the offset `first`, or NULL if it has none. */
const uint64_t *cv_hubs_find(const cv_hubs *hubs, uint64_t first, size_t *count);

void cv_hubs_free(cv_hubs *hubs);

#endif
