/* A booster as bytes, for a checkpoint or for another process: an outline, its rounds, and margins.
 * All of it is local. docs/formats.md has the layouts. */
#ifndef CV_BOOST_PACKED_H
#define CV_BOOST_PACKED_H

#include "boost/booster.h"

/* All but the trees, the history and the margins, as of this many rounds, which are harvested. */
json_t *cv_booster_outline(const covey_booster *booster, int64_t rounds);
/* Appends the rounds from `first` up to `end`. */
covey_status cv_booster_pack_rounds(covey_booster *booster, int64_t first, int64_t end,
                                    cv_bytes *out);
/* Appends the present round's margins: the live booster's, or else those that it was given. */
covey_status cv_booster_pack_margins(covey_booster *booster, cv_bytes *out);

/* Loading takes three calls. The first fails with COVEY_ERR_MISMATCH for other parameters. The
 * second may repeat, and passes over a piece's first `known` rounds. `place` is for errors. */
covey_status cv_booster_begin_load(covey_booster *booster, const json_t *outline,
                                   const char *place);
covey_status cv_booster_unpack_rounds(covey_booster *booster, cv_mapping piece, size_t known,
                                      const char *place);
covey_status cv_booster_end_load(covey_booster *booster, const json_t *outline, const char *place);

/* Copies the rows that a piece has of the view, and returns how many. With no `margins`, it only
 * counts. */
size_t cv_booster_take_margins(const covey_booster *booster, const cv_view *view, cv_mapping piece,
                               float *margins);

#endif
