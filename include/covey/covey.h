/* Covey: elastic distributed training. This header includes every public one.
 *
 * A struct that begins with `size`, or whose comment says so, may gain fields at its end in a later
 * release. All others stay as they are. */
#ifndef COVEY_COVEY_H
#define COVEY_COVEY_H

#include <covey/backend.h>
#include <covey/boost.h>
#include <covey/checkpoint.h>
#include <covey/elastic.h>
#include <covey/graph.h>
#include <covey/graph_arrays.h>
#include <covey/group.h>
#include <covey/hop.h>
#include <covey/mixer.h>
#include <covey/sampling.h>
#include <covey/sparse.h>
#include <covey/status.h>
#include <covey/table.h>

#endif
