#include "graph/sample/uniform.h"

typedef struct list {
    const uint64_t *neighbors;
    uint64_t degree;
    uint64_t key;
    uint64_t first_id; /* the id of the list's first edge, or that id's address */
} list;

/* Floyd's algorithm, as in cv_draw_few. Bit `pick % 64` of `seen` is set for each pick so far,
 * which settles a short list without a branch. A longer one is looked through if the bit is set. */
static inline uint64_t next_pick(const list *from, uint64_t number, uint64_t top,
                                 const uint64_t *earlier, uint64_t *seen)
{
    uint64_t pick = cv_below(cv_draw(from->key, number), top + 1);
    uint64_t taken = *seen >> pick % 64 & 1;
    if (__builtin_expect(taken * from->degree > 64, 0))
        taken = cv_is_picked(earlier, number, (uintptr_t)(from->neighbors + pick));
    pick ^= (pick ^ top) & -taken;
    *seen |= UINT64_C(1) << pick % 64;
    return pick;
}

/* `id_step` is what one edge adds to `first_id`, and 0 where no ids are wanted. */
__attribute__((always_inline)) static inline size_t
draw_lists(const list *lists, size_t count, uint64_t fanout, uint64_t id_step,
           uint64_t *restrict neighbors, int64_t *restrict edge_ids, size_t at)
{
    for (size_t i = 0; i < count; i++) {
        const list from = lists[i];
        uint64_t wanted = CV_MIN(from.degree, fanout);
        uint64_t spare = from.degree - wanted;
        uint64_t seen = 0;
        for (uint64_t k = 0; k < wanted; k++) {
            uint64_t pick = spare ? next_pick(&from, k, spare + k, neighbors + at, &seen) : k;
            __builtin_prefetch(from.neighbors + pick, 0, 2);
            neighbors[at + k] = (uintptr_t)(from.neighbors + pick);
            if (id_step)
                edge_ids[at + k] = (int64_t)(from.first_id + pick * id_step);
        }
        at += wanted;
    }
    return at;
}

void cv_uniform_draw(const cv_list_view *views, int part_bits, const covey_draw_mode *mode,
                     const cv_hop_request *request, size_t first, size_t count,
                     cv_hop_result *result)
{
    list lists[CV_BLOCK_NODES];
    uint64_t fanout = (uint64_t)request->fanout;
    uint64_t id_step = 1;
    for (size_t i = 0; i < count; i++) {
        uint64_t node = request->nodes[first + i];
        const cv_list_view *view = &views[cv_place_part(node, part_bits)];
        const int64_t *offsets = cv_list_offsets(views, part_bits, node);
        lists[i] = (list){.neighbors = view->neighbors + offsets[0],
                          .degree = (uint64_t)(offsets[1] - offsets[0]),
                          .key = cv_node_key(mode, request, first + i),
                          .first_id = view->ids ? (uintptr_t)(view->ids + offsets[0])
                                                : (uint64_t)offsets[0]};
        id_step = view->ids ? sizeof *view->ids : 1;
        result->counts.data[first + i] = (uint32_t)CV_MIN(lists[i].degree, fanout);
    }
    /* A prefetch holds up what follows it until its page is found. In a loop this tight, the pages
     * of many lists are looked for at once, and the draws' own prefetches then find them known. */
    for (size_t i = 0; i < count; i++) {
        size_t soon = CV_MIN(first + i + 2 * count, request->count - 1);
        const int64_t *offsets = cv_list_offsets(views, part_bits, request->nodes[soon]);
        __builtin_prefetch(offsets);
        __builtin_prefetch(offsets + 1);
        __builtin_prefetch(lists[i].neighbors + lists[i].degree / 2, 0, 2);
    }
    uint64_t *neighbors = result->neighbors.data;
    size_t at = result->neighbors.count;
    result->neighbors.count =
        mode->edge_ids
            ? draw_lists(lists, count, fanout, id_step, neighbors, result->edge_ids.data, at)
            : draw_lists(lists, count, fanout, 0, neighbors, NULL, at);
}
