/* How a graph's nodes are named inside Covey. */
#ifndef CV_GRAPH_STORE_HANDLE_H
#define CV_GRAPH_STORE_HANDLE_H

#include "base/device.h"

#include <stdint.h>

/* A node's place is row << part_bits | part. A handle is id << 32 | place: it names a node the same
 * way under any partitioning, and tells where the node lives without a map of the whole graph. */
CV_PORTABLE uint64_t cv_handle(uint32_t id, uint32_t place)
{
    return (uint64_t)id << 32 | place;
}

CV_PORTABLE uint32_t cv_handle_id(uint64_t handle)
{
    return (uint32_t)(handle >> 32);
}

CV_PORTABLE uint32_t cv_place_part(uint64_t place, int part_bits)
{
    return (uint32_t)place & ((1u << part_bits) - 1);
}

CV_PORTABLE uint32_t cv_place_row(uint64_t place, int part_bits)
{
    return (uint32_t)place >> part_bits;
}

#endif
