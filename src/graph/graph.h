/* What other folders need from graphs beyond the public calls. */
#ifndef CV_GRAPH_GRAPH_H
#define CV_GRAPH_GRAPH_H

#include "graph/import/import.h"
#include "graph/partition/partition.h"
#include "graph/sample/cuda/neighbor_sampler.h"
#include "graph/sample/fetch.h"
#include "graph/sample/picks.h"
#include "graph/sample/seeds.h"
#include "graph/store/cuda/graph.h"
#include "graph/store/format.h"
#include "graph/store/holdout.h"
#include "graph/store/open.h"
#include "graph/write/generate.h"
#include "graph/write/staging.h"

#endif
