/* One hop: draws neighbours for nodes whose lists this process holds. */
#ifndef CV_GRAPH_SAMPLE_HOP_H
#define CV_GRAPH_SAMPLE_HOP_H

#include "graph/sample/draw.h"
#include "graph/sample/request.h"

/* Starts zeroed. */
typedef struct cv_hop_space {
    cv_draw_space draw;
    CV_VECTOR(cv_ranked) candidates; /* edges, each with its time */
    cv_floats weights;
    CV_VECTOR(double) sums;
    cv_int64s gaps;
} cv_hop_space;

/* `views` is by part. */
covey_status cv_hop_sample(const cv_list_view *views, int part_bits, const covey_draw_mode *mode,
                           const cv_hop_request *request, cv_hop_space *space,
                           cv_hop_result *result);

/* Refuses combinations that have no meaning, and sets what others imply. */
covey_status cv_draw_mode_settle(covey_draw_mode *mode);

/* Makes room for `more` edges after the neighbours that are there, unless a sample cannot have so
 * many. */
covey_status cv_hop_result_reserve(cv_hop_result *result, bool edge_ids, size_t more);
void cv_hop_result_free(cv_hop_result *result);
void cv_hop_space_free(cv_hop_space *space);

#endif
