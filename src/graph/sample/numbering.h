/* Relabelling: gives nodes local ids in order of first appearance. */
#ifndef CV_GRAPH_SAMPLE_NUMBERING_H
#define CV_GRAPH_SAMPLE_NUMBERING_H

#include "base/base.h"

/* A type of up to this many nodes is numbered through an array of 4 bytes per node. Past it, a
 * hash table of 16 bytes per drawn edge keeps memory in proportion to the sample. Disjoint samples
 * have keys of 64 bits, and use a cv_idmap. */
#define CV_DENSE_NODES ((size_t)1 << 22)

/* The nodes that have local ids. Each is a value whose id is value >> shift, below 2^32. */
typedef struct cv_node_list {
    cv_uint64s values;
    cv_int32s subgraphs; /* when disjoint */
} cv_node_list;

/* Starts zeroed. */
typedef struct cv_numbering {
    int shift;
    bool disjoint;
    /* A slot holds `base` plus a local id, or less than `base` for none. There is a slot for each
     * id, or else there are `buckets` of four ids and then their four slots. */
    cv_uint32s table;
    size_t buckets;
    uint32_t base;
    uint32_t used;
    cv_idmap map;
} cv_numbering;

/* Starts over with the nodes of `list`, among ids below `id_count`. A node that the list holds more
 * than once goes by its first place. */
covey_status cv_numbering_begin(cv_numbering *numbering, size_t id_count, int shift, bool disjoint,
                                const cv_node_list *list);

/* Writes the local ids of `values`, and appends the new ones to `list`. When disjoint, `subgraphs`
 * has one item per value. */
covey_status cv_numbering_add(cv_numbering *numbering, const uint64_t *values,
                              const int32_t *subgraphs, size_t count, cv_node_list *list,
                              int32_t *locals);

/* -1 for a node without a local id. */
int32_t cv_numbering_find(const cv_numbering *numbering, uint64_t value, int32_t subgraph);

void cv_numbering_free(cv_numbering *numbering);

#endif
