#include "graph/sample/numbering.h"

#include "graph/sample/hop.h"

#define LOOK_AHEAD 64

void cv_numbering_free(cv_numbering *numbering)
{
    free(numbering->dense.data);
    free(numbering->map.slots);
}

static uint64_t key_of(const cv_numbering *numbering, const uint64_t *values,
                       const int32_t *subgraphs, size_t i)
{
    return values[i] >> numbering->shift | (numbering->disjoint ? (uint64_t)subgraphs[i] << 32 : 0);
}

/* Raising the base forgets every node at once; the array is wiped only when the base runs out. */
static covey_status begin_dense(cv_numbering *numbering, size_t id_count, const cv_node_list *list)
{
    uint64_t base = (uint64_t)numbering->base + numbering->used;
    if (numbering->dense.count < id_count || base == 0 ||
        base > UINT32_MAX - (uint32_t)CV_SAMPLE_MAX) {
        size_t count = CV_MAX(id_count, numbering->dense.count);
        numbering->dense.count = 0;
        CV_TRY(CV_RESIZE(numbering->dense, count));
        memset(numbering->dense.data, 0, count * sizeof *numbering->dense.data);
        base = 1;
    }
    numbering->base = (uint32_t)base;
    numbering->used = (uint32_t)list->values.count;
    for (size_t i = list->values.count; i-- > 0;)
        numbering->dense.data[list->values.data[i] >> numbering->shift] = (uint32_t)(base + i);
    return COVEY_OK;
}

covey_status cv_numbering_begin(cv_numbering *numbering, size_t id_count, int shift, bool disjoint,
                                const cv_node_list *list)
{
    numbering->shift = shift;
    numbering->disjoint = disjoint;
    numbering->is_dense = !disjoint && id_count <= CV_DENSE_NODES;
    if (numbering->is_dense)
        return begin_dense(numbering, id_count, list);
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

/* Whether a node is new cannot be predicted, so neither loop branches on it: each writes the node
 * past the list's end, and moves the end on only if it was new. */
static void add_dense(cv_numbering *numbering, const uint64_t *values, size_t count,
                      cv_node_list *list, int32_t *locals)
{
    uint32_t *dense = numbering->dense.data;
    uint64_t *nodes = list->values.data;
    uint32_t base = numbering->base;
    uint32_t next = (uint32_t)list->values.count;
    int shift = numbering->shift;
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(&dense[values[CV_MIN(i + LOOK_AHEAD, count - 1)] >> shift], 1);
        uint64_t value = values[i];
        uint32_t *slot = &dense[value >> shift];
        /* A value below the base wraps round to more than any local id. */
        uint32_t local = CV_MIN(*slot - base, next);
        *slot = base + local;
        nodes[next] = value;
        next += local == next;
        locals[i] = (int32_t)local;
    }
    list->values.count = next;
    numbering->used = next;
}

static void add_hashed(cv_numbering *numbering, const uint64_t *values, const int32_t *subgraphs,
                       size_t count, cv_node_list *list, int32_t *locals)
{
    cv_numbering self = *numbering;
    uint32_t next = (uint32_t)list->values.count;
    for (size_t i = 0; i < count; i++) {
        cv_idmap_prefetch(&self.map,
                          key_of(&self, values, subgraphs, CV_MIN(i + LOOK_AHEAD, count - 1)));
        uint32_t local = cv_idmap_insert(&self.map, key_of(&self, values, subgraphs, i), next);
        list->values.data[next] = values[i];
        if (self.disjoint)
            list->subgraphs.data[next] = subgraphs[i];
        next += local == next;
        locals[i] = (int32_t)local;
    }
    list->values.count = next;
    list->subgraphs.count = self.disjoint ? next : 0;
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
    if (numbering->is_dense) {
        add_dense(numbering, values, count, list, locals);
        return COVEY_OK;
    }
    if (numbering->disjoint)
        CV_TRY(CV_RESERVE(list->subgraphs, most));
    CV_TRY(cv_idmap_reserve(&numbering->map, most));
    add_hashed(numbering, values, subgraphs, count, list, locals);
    return COVEY_OK;
}

int32_t cv_numbering_find(const cv_numbering *numbering, uint64_t value, int32_t subgraph)
{
    uint64_t key = key_of(numbering, &value, &subgraph, 0);
    if (!numbering->is_dense)
        return (int32_t)cv_idmap_find(&numbering->map, key);
    uint32_t stored = numbering->dense.data[key];
    return stored < numbering->base ? -1 : (int32_t)(stored - numbering->base);
}
