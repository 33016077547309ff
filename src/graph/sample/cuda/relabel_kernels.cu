/* Gives nodes local ids in order of first appearance, as graph/sample/numbering.c does. */
#include "base/device.h"
#include "gpu/device.h"
#include "graph/sample/cuda/kernels.h"
#include "graph/store/handle.h"

CV_DEVICE int32_t subgraph_of(const cv_gpu_numbering *n, uint32_t appearance)
{
    if (!n->subgraphs)
        return 0;
    return appearance < n->known ? n->subgraphs[appearance]
                                 : n->center_subgraphs[n->centers[appearance - n->known]];
}

CV_DEVICE uint64_t key_of(const cv_gpu_numbering *n, uint32_t appearance)
{
    uint64_t handle =
        appearance < n->known ? n->nodes[appearance] : n->drawn[appearance - n->known];
    return (uint64_t)subgraph_of(n, appearance) << 32 | cv_handle_id(handle);
}

/* A slot stays with the node that first takes it, and ends up with that node's first appearance.
 * The order of the threads decides only which slot a node has. */
CV_KERNEL(enter_nodes)
{
    const cv_gpu_numbering *n = &a->numbering;
    uint32_t mine = (uint32_t)thread;
    uint64_t key = key_of(n, mine);
    for (uint64_t slot = cv_mix(key);; slot++) {
        uint32_t *at = &n->map[slot & n->map_mask];
        uint32_t holder = cv_atomic_swap_if(at, CV_GPU_NO_NODE, mine);
        if (holder != CV_GPU_NO_NODE && key_of(n, holder) != key)
            continue;
        if (holder != CV_GPU_NO_NODE && mine < holder)
            cv_atomic_min(at, mine);
        return;
    }
}

CV_DEVICE uint32_t first_appearance(const cv_gpu_numbering *n, uint32_t appearance)
{
    uint64_t key = key_of(n, appearance);
    for (uint64_t slot = cv_mix(key);; slot++) {
        uint32_t holder = n->map[slot & n->map_mask];
        if (holder == CV_GPU_NO_NODE || holder == appearance || key_of(n, holder) == key)
            return holder;
    }
}

CV_KERNEL(mark_edges)
{
    const cv_gpu_numbering *n = &a->numbering;
    uint32_t appearance = n->known + (uint32_t)thread;
    if (thread == n->drawn_count) {
        n->marks[thread] = 0;
        return;
    }
    uint32_t first = first_appearance(n, appearance);
    n->firsts[thread] = first;
    n->marks[thread] = a->is_inducing ? first != CV_GPU_NO_NODE : first == appearance;
}

CV_KERNEL(number_nodes)
{
    const cv_gpu_numbering *n = &a->numbering;
    uint32_t first = n->firsts[thread];
    int64_t local = first < n->known ? first : n->known + n->marks[first - n->known] - n->marks[0];
    a->neighbors[thread] = (int32_t)local;
    if (first != n->known + thread)
        return;
    n->nodes[local] = n->drawn[thread];
    if (n->subgraphs)
        n->subgraphs[local] = subgraph_of(n, first);
}

CV_KERNEL(keep_marked)
{
    const cv_gpu_numbering *n = &a->numbering;
    int64_t at = n->marks[thread] - n->marks[0];
    if (n->firsts[thread] == CV_GPU_NO_NODE)
        return;
    a->neighbors[at] = (int32_t)n->firsts[thread];
    a->centers[at] = n->centers[thread];
    if (a->ids)
        a->ids[at] = a->drawn_ids[thread];
}

CV_KERNEL(shrink_offsets)
{
    a->offsets[thread] = a->marks[a->offsets[thread]] - a->marks[0];
}
