#include "graph/sample/numbering.h"

#include "graph/sample/hop.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

#define LOOK_AHEAD 128
#define BUCKET_IDS ((size_t)4)
#define BUCKET_WORDS (2 * BUCKET_IDS)

void cv_numbering_free(cv_numbering *numbering)
{
    free(numbering->table.data);
    free(numbering->map.slots);
}

static inline size_t home_of(const cv_numbering *numbering, uint64_t id)
{
    return BUCKET_WORDS * cv_below(id * CV_GOLDEN, numbering->buckets);
}

/* A bit for each of a bucket's places that has this id or is free. Those in use come first. */
static inline unsigned fitting_places(const uint32_t *bucket, uint32_t id, uint32_t base)
{
#if defined(__SSE2__)
    __m128i same = _mm_cmpeq_epi32(*(const __m128i *)bucket, _mm_set1_epi32((int)id));
    __m128i locals = _mm_sub_epi32(((const __m128i *)bucket)[1], _mm_set1_epi32((int)base));
    return (unsigned)_mm_movemask_ps(_mm_castsi128_ps(_mm_or_si128(same, locals)));
#else
    unsigned places = 0;
    for (size_t i = 0; i < BUCKET_IDS; i++)
        places |= (unsigned)((bucket[i] == id) | (bucket[BUCKET_IDS + i] < base)) << i;
    return places;
#endif
}

/* The slot of `id`, or the free one where it would go. A bucket is seldom full, so the branch is
 * well predicted, which one on a single slot would not be. */
static inline uint32_t *find_in_buckets(const cv_numbering *numbering, uint32_t id)
{
    for (size_t at = home_of(numbering, id);;) {
        unsigned places = fitting_places(numbering->table.data + at, id, numbering->base);
        if (__builtin_expect(places != 0, 1))
            return numbering->table.data + at + BUCKET_IDS + __builtin_ctz(places);
        at = (at + BUCKET_WORDS) % numbering->table.count;
    }
}

static inline uint32_t *claim_slot(const cv_numbering *numbering, bool in_buckets, uint64_t value)
{
    uint32_t id = (uint32_t)(value >> numbering->shift);
    if (!in_buckets)
        return numbering->table.data + id;
    uint32_t *slot = find_in_buckets(numbering, id);
    *(slot - BUCKET_IDS) = id;
    return slot;
}

static inline const uint32_t *likely_slot(const cv_numbering *numbering, bool in_buckets,
                                          uint64_t value)
{
    uint64_t id = value >> numbering->shift;
    return numbering->table.data + (in_buckets ? home_of(numbering, id) : id);
}

static covey_status wipe(cv_numbering *numbering, size_t words, size_t buckets)
{
    numbering->table.count = 0;
    numbering->buckets = 0;
    CV_TRY(CV_RESIZE(numbering->table, words));
    memset(numbering->table.data, 0, words * sizeof *numbering->table.data);
    numbering->buckets = buckets;
    numbering->base = 1;
    numbering->used = 0;
    return COVEY_OK;
}

static bool buckets_hold(const cv_numbering *numbering, size_t count)
{
    return 2 * count < 5 * numbering->buckets;
}

/* Empty buckets that `count` nodes fill by half. */
static covey_status make_buckets(cv_numbering *numbering, size_t count)
{
    size_t buckets = 2 * count / BUCKET_IDS + 16;
    return wipe(numbering, buckets * BUCKET_WORDS, buckets);
}

/* Raising the base forgets every node at once; the table is wiped only when the base runs out. */
static covey_status refill(cv_numbering *numbering, const cv_node_list *list)
{
    if ((uint64_t)numbering->base + numbering->used > UINT32_MAX - (uint32_t)CV_SAMPLE_MAX)
        CV_TRY(wipe(numbering, numbering->table.count, numbering->buckets));
    numbering->base += numbering->used;
    numbering->used = (uint32_t)list->values.count;
    const cv_numbering self = *numbering;
    const uint64_t *values = list->values.data;
    for (size_t i = list->values.count; i-- > 0;) {
        uint64_t soon = values[i - CV_MIN(i, LOOK_AHEAD)];
        __builtin_prefetch(likely_slot(&self, self.buckets, soon), 1);
        *claim_slot(&self, self.buckets, values[i]) = self.base + (uint32_t)i;
    }
    return COVEY_OK;
}

static uint64_t key_of(const cv_numbering *numbering, const uint64_t *values,
                       const int32_t *subgraphs, size_t i)
{
    return values[i] >> numbering->shift | (uint64_t)subgraphs[i] << 32;
}

static covey_status begin_disjoint(cv_numbering *numbering, const cv_node_list *list)
{
    size_t count = list->values.count;
    cv_idmap_clear(&numbering->map);
    CV_TRY(cv_idmap_reserve(&numbering->map, count));
    for (size_t i = 0; i < count; i++) {
        size_t soon = CV_MIN(i + LOOK_AHEAD, count - 1);
        cv_idmap_prefetch(&numbering->map,
                          key_of(numbering, list->values.data, list->subgraphs.data, soon));
        cv_idmap_insert(&numbering->map,
                        key_of(numbering, list->values.data, list->subgraphs.data, i), (uint32_t)i);
    }
    return COVEY_OK;
}

covey_status cv_numbering_begin(cv_numbering *numbering, size_t id_count, int shift, bool disjoint,
                                const cv_node_list *list)
{
    numbering->shift = shift;
    numbering->disjoint = disjoint;
    if (disjoint)
        return begin_disjoint(numbering, list);
    if (id_count > CV_DENSE_NODES) {
        if (!buckets_hold(numbering, list->values.count))
            CV_TRY(make_buckets(numbering, list->values.count));
    } else if (numbering->buckets || numbering->table.count < id_count || numbering->base == 0) {
        CV_TRY(wipe(numbering, id_count, 0));
    }
    return refill(numbering, list);
}

/* Whether a node is new cannot be predicted, so neither loop branches on it: each writes the node
 * past the list's end, and moves the end on only if it was new. */
__attribute__((always_inline)) static inline void add_by_id(cv_numbering *numbering,
                                                            bool in_buckets, const uint64_t *values,
                                                            size_t count, cv_node_list *list,
                                                            int32_t *locals)
{
    const cv_numbering self = *numbering;
    uint64_t *nodes = list->values.data;
    uint32_t next = (uint32_t)list->values.count;
    for (size_t i = 0; i < count; i++) {
        uint64_t soon = values[CV_MIN(i + LOOK_AHEAD, count - 1)];
        __builtin_prefetch(likely_slot(&self, in_buckets, soon), 1);
        uint64_t value = values[i];
        uint32_t *slot = claim_slot(&self, in_buckets, value);
        /* A value below the base wraps round to more than any local id. */
        uint32_t local = CV_MIN(*slot - self.base, next);
        *slot = self.base + local;
        nodes[next] = value;
        next += local == next;
        locals[i] = (int32_t)local;
    }
    list->values.count = next;
    numbering->used = next;
}

static void add_disjoint(cv_numbering *numbering, const uint64_t *values, const int32_t *subgraphs,
                         size_t count, cv_node_list *list, int32_t *locals)
{
    cv_numbering self = *numbering;
    uint32_t next = (uint32_t)list->values.count;
    for (size_t i = 0; i < count; i++) {
        cv_idmap_prefetch(&self.map,
                          key_of(&self, values, subgraphs, CV_MIN(i + LOOK_AHEAD, count - 1)));
        uint32_t local = cv_idmap_insert(&self.map, key_of(&self, values, subgraphs, i), next);
        list->values.data[next] = values[i];
        list->subgraphs.data[next] = subgraphs[i];
        next += local == next;
        locals[i] = (int32_t)local;
    }
    list->values.count = next;
    list->subgraphs.count = next;
}

covey_status cv_numbering_add(cv_numbering *numbering, const uint64_t *values,
                              const int32_t *subgraphs, size_t count, cv_node_list *list,
                              int32_t *locals)
{
    size_t most = list->values.count + count;
    if (most > CV_SAMPLE_MAX)
        return cv_fail(COVEY_ERR_RANGE,
                       "a sample could pass %d nodes; use fewer seeds per slice, or "
                       "a smaller fan-out",
                       CV_SAMPLE_MAX);
    CV_TRY(CV_RESERVE(list->values, most));
    if (numbering->disjoint) {
        CV_TRY(CV_RESERVE(list->subgraphs, most));
        CV_TRY(cv_idmap_reserve(&numbering->map, most));
        add_disjoint(numbering, values, subgraphs, count, list, locals);
    } else if (numbering->buckets) {
        if (!buckets_hold(numbering, most)) {
            CV_TRY(make_buckets(numbering, most));
            CV_TRY(refill(numbering, list));
        }
        add_by_id(numbering, true, values, count, list, locals);
    } else {
        add_by_id(numbering, false, values, count, list, locals);
    }
    return COVEY_OK;
}

int32_t cv_numbering_find(const cv_numbering *numbering, uint64_t value, int32_t subgraph)
{
    if (numbering->disjoint)
        return (int32_t)cv_idmap_find(&numbering->map, key_of(numbering, &value, &subgraph, 0));
    uint32_t id = (uint32_t)(value >> numbering->shift);
    uint32_t stored =
        numbering->buckets ? *find_in_buckets(numbering, id) : numbering->table.data[id];
    return stored < numbering->base ? -1 : (int32_t)(stored - numbering->base);
}
