/* Marks the edges of the type to predict with their splits. The workers at both ends of an edge do
 * so on their own, and come to the same answer. */
#ifndef CV_GRAPH_STORE_HOLDOUT_SPLITTER_H
#define CV_GRAPH_STORE_HOLDOUT_SPLITTER_H

#include "graph/store/holdout/cuts.h"

/* A mark is a covey_split, or this for a repeat of a held-out pair that is itself in no split. */
#define CV_MARK_REPEAT (COVEY_SPLIT_TEST + 1)

static inline bool cv_mark_is_held_out(uint8_t mark)
{
    return mark >= COVEY_SPLIT_VAL;
}

typedef struct cv_splitter {
    covey_graph *graph;
    cv_edge_splitting splitting; /* by time only between two node types */
    cv_edges edges;              /* the type, with all its edges */
    bool is_reversed;            /* from the way that it is stored */
    cv_cut cut;                  /* by cutoff */
    cv_cut *source_cuts;         /* by time: for each of this worker's sources */
    cv_column cut_column;        /* of those */
    uint8_t **marks[2];          /* of the in-lists and the out-lists, by part; NULL until made */
    cv_arena arena;              /* the caller frees it, even after a failure */
} cv_splitter;

/* Collective: marks the in-lists. */
covey_status cv_splitter_begin(covey_graph *graph, cv_edge_splitting splitting,
                               cv_splitter *splitter);
/* Collective: marks the out-lists too, unless that is done. */
covey_status cv_splitter_mark_out_lists(cv_splitter *splitter);

/* Local: gives each pair the earliest split among its edges, and leaves a held-out pair's split on
 * only one. The splitter has done this, except by hash. */
covey_status cv_marks_merge_repeats(const covey_graph *graph, const cv_lists *lists,
                                    uint8_t **marks);

#endif
