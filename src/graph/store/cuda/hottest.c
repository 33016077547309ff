/* Chooses the nodes whose rows a GPU caches. A GPU has room for more than a graph's files list. */
#include "graph/store/open.h"

/* Nodes with more edges than this count as equals. */
#define MOST_DEGREE UINT16_MAX

static covey_status add_degrees(covey_graph *graph, cv_array *offsets, uint16_t *degrees)
{
    CV_TRY(cv_graph_use(graph, offsets));
    for (int part = 0; part < offsets->pieces; part++) {
        const int64_t *starts = (const int64_t *)offsets->bases[part];
        for (size_t row = 0; row + 1 < offsets->sizes[part]; row++) {
            uint16_t *degree = &degrees[row << graph->part_bits | (size_t)part];
            *degree = (uint16_t)CV_MIN(*degree + starts[row + 1] - starts[row], MOST_DEGREE);
        }
    }
    return COVEY_OK;
}

/* `degrees` is by place. Not every place below `bound` has a node. */
static covey_status choose(const covey_graph *graph, const cv_array *ids, const uint16_t *degrees,
                           size_t bound, size_t most, cv_uint32s *places)
{
    size_t *tally;
    CV_TRY(CV_NEW(tally, MOST_DEGREE + 1));
    for (size_t place = 0; place < bound; place++)
        tally[degrees[place]]++;
    size_t least = MOST_DEGREE;
    for (; least > 0 && tally[least] < most; least--)
        most -= tally[least];
    free(tally);
    /* `most` is now how many of the nodes with exactly `least` edges are taken. */
    for (size_t place = 0; place < bound; place++) {
        uint32_t part = cv_place_part(place, graph->part_bits);
        bool exists = part < (uint32_t)ids->pieces &&
                      cv_place_row(place, graph->part_bits) < ids->sizes[part];
        if (!exists || degrees[place] < least || (degrees[place] == least && most == 0))
            continue;
        most -= degrees[place] == least;
        CV_TRY(CV_PUSH(*places, (uint32_t)place));
    }
    return COVEY_OK;
}

covey_status cv_graph_hottest_places(covey_graph *graph, int type, size_t most, cv_uint32s *places)
{
    const cv_array *ids = &graph->nodes[type].arrays[CV_NODE_IDS];
    size_t bound = 0;
    for (int part = 0; part < ids->pieces; part++)
        bound = CV_MAX(bound, ids->sizes[part] << graph->part_bits);
    uint16_t *degrees;
    CV_TRY(CV_NEW(degrees, bound));
    covey_status status = COVEY_OK;
    for (int edge_type = 0; edge_type < graph->info.edge_type_count; edge_type++)
        for (int out = 0; out < 2; out++) {
            cv_lists *lists = graph->edges[edge_type].lists[out];
            if (lists->node_type == type)
                CV_THEN(status, add_degrees(graph, &lists->arrays[CV_OFFSETS], degrees));
        }
    CV_THEN(status, choose(graph, ids, degrees, bound, most, places));
    free(degrees);
    return status;
}
