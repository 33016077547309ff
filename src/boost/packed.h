/* A booster as bytes, for a checkpoint or for another process: an outline, its rounds, and margins.
 * All of it is local. docs/reference/formats.md has the layouts. */
#ifndef CV_BOOST_PACKED_H
#define CV_BOOST_PACKED_H

#include "boost/rounds.h"

/* All but the trees, the history and the margins, as of this many rounds, which the forest has. */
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

/* Fills in a view's margins for the present round from those that were given or saved. Returns
 * false if any are missing or damaged. */
bool cv_booster_read_margins(const covey_booster *booster, const cv_view *view, float *margins);
/* Appends the checkpoint's undamaged pieces of margins for the present round. */
covey_status cv_booster_copy_saved_margins(const covey_booster *booster, cv_bytes *out);

#endif
