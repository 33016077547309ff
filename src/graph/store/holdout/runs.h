/* Numbers each split's edges, and deals them to the workers. */
#ifndef CV_GRAPH_STORE_HOLDOUT_RUNS_H
#define CV_GRAPH_STORE_HOLDOUT_RUNS_H

#include "graph/store/holdout/splitter.h"

/* The split in which an edge of the type's in-lists is counted. */
static inline covey_split cv_run_of_edge(const cv_splitter *splitter, const cv_walk *edge)
{
    uint8_t mark = splitter->marks[0][edge->part][edge->at];
    bool counts = mark != CV_MARK_REPEAT && cv_walk_is_link(edge, &splitter->edges);
    return counts ? (covey_split)mark : COVEY_SPLIT_NONE;
}

/* Collective. `runs` is by covey_split. */
covey_status cv_runs_fill(const cv_splitter *splitter, covey_exchanger *exchanger,
                          cv_edge_run *runs);

#endif
