/* Puts the owners' replies in the order of a slice's request, as graph/sample/merge.h does. */
#include "gpu/device.h"
#include "graph/sample/cuda/kernels.h"

CV_KERNEL(list_counts)
{
    a->counts[thread] = a->tally[thread + 1] - a->tally[thread];
}

CV_KERNEL(invert_order)
{
    a->slots[a->order[thread]] = (uint32_t)thread;
}

CV_KERNEL(merge_counts)
{
    a->tally[thread] = thread < a->count ? a->counts[a->slots[thread]] : 0;
}

CV_KERNEL(merge_edges)
{
    if (thread <= a->count)
        a->into.offsets[thread] = a->into.first_edge + a->tally[thread] - a->tally[0];
    if ((int64_t)thread >= a->tally[a->count] - a->tally[0])
        return;
    size_t node = cv_tally_item(a->tally, a->count, thread);
    int64_t from = a->starts[a->slots[node]] + (int64_t)thread - (a->tally[node] - a->tally[0]);
    a->drawn[thread] = a->neighbors[from];
    a->into.centers[thread] = a->into.first_node + (int32_t)node;
    if (a->into.ids)
        a->into.ids[thread] = a->ids[from];
}
