/* The items of neighbour lists, dealt to buckets in a scratch file.
 *
 * A bucket has the lists of a run of nodes in one part. It fits in memory, unless it is one long
 * list. Threads deal a share of the edges each, and write blocks of items wherever their bucket has
 * room. The blocks are read back by share, so that items keep the order of the input. */
#ifndef CV_GRAPH_WRITE_BUCKETS_H
#define CV_GRAPH_WRITE_BUCKETS_H

#include "graph/write/list_writer.h"
#include "graph/write/sources.h"

typedef struct cv_bucket {
    int part;
    size_t first; /* position */
    size_t nodes;
    uint64_t begin; /* of its items, among those of all buckets */
    uint64_t count;
    _Atomic uint64_t dealt;
} cv_bucket;

typedef struct cv_block {
    uint64_t begin;
    size_t count;
} cv_block;

typedef CV_VECTOR(cv_block) cv_blocks;

/* The caller sets the fields above the gap and zeroes the rest. It needs freeing. */
typedef struct cv_buckets {
    const cv_graph_source *graph;
    const cv_list_writer *lists;
    cv_pool *pool;
    size_t shares;

    const cv_edge_source *edges;
    size_t limit;      /* of a bucket's items, and of its nodes */
    size_t item_bytes; /* in the file, which has a time and a weight only where the lists do */
    uint64_t *slots;   /* by id: the length of its list, and later its bucket and its place there */
    CV_VECTOR(cv_bucket) all;
    cv_hasher *fingerprint;
    size_t first; /* the file has the buckets from here to `end` */
    size_t end;
    cv_blocks *blocks; /* by bucket, and then by share */
    cv_scratch *file;
} cv_buckets;

/* Counts the lists, and cuts them into buckets. The last two are as for cv_lists_sort. */
covey_status cv_buckets_cut(cv_buckets *buckets, uint64_t *degrees, cv_hasher *fingerprint);
/* Replaces the file's buckets by the next ones, as many as suit the limit on temporary disk. */
covey_status cv_buckets_deal(cv_buckets *buckets);
void cv_buckets_free(cv_buckets *buckets);

/* Any threads may read and write the items of different buckets. */
covey_status cv_buckets_read(const cv_buckets *buckets, const cv_bucket *bucket, cv_block block,
                             cv_list_item *items);
covey_status cv_buckets_write(const cv_buckets *buckets, const cv_bucket *bucket, cv_block block,
                              const cv_list_item *items);

#endif
