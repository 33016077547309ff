/* A model as XGBoost's own JSON text, kept so that trees can be added and cut off without parsing
 * them. */
#ifndef CV_BOOST_FOREST_H
#define CV_BOOST_FOREST_H

#include "base/base.h"

#include <jansson.h>

/* Starts zeroed. */
typedef struct cv_forest {
    /* The model without its trees. Its lists by tree are those of the first round, unless
     * `is_whole`. */
    json_t *skeleton;
    bool is_whole;   /* it was taken in one piece, and cannot be cut or added to */
    cv_bytes trees;  /* each after a comma, with its final id */
    cv_uint64s ends; /* of each round's trees */
} cv_forest;

/* Adds the `rounds` rounds of a booster that holds just those, or with `is_whole` takes them as
 * all. */
covey_status cv_forest_add(cv_forest *forest, void *booster, int64_t rounds);
void cv_forest_cut(cv_forest *forest, int64_t rounds);
void cv_forest_free(cv_forest *forest);

/* Gets the model's "learner" object, and the object that has its trees. */
typedef void cv_forest_edit_fn(void *context, json_t *learner, json_t *model);

/* The model of the first `rounds` rounds, and a zero byte. `edit` may be NULL. */
covey_status cv_forest_write(const cv_forest *forest, int64_t rounds, cv_forest_edit_fn *edit,
                             void *context, cv_bytes *text);

#endif
