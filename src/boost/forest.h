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

/* Adds all `rounds` rounds of one of XGBoost's boosters. If the forest `is_whole`, they replace its
 * own, and any trees before them count as the first round's. Fails with COVEY_ERR_UNSUPPORTED if
 * the library writes a form that is not known here. */
covey_status cv_forest_add(cv_forest *forest, void *booster, int64_t rounds);
void cv_forest_cut(cv_forest *forest, int64_t rounds);
void cv_forest_free(cv_forest *forest);

/* What a model gets beyond the forest. Each is optional, and stays the caller's. */
typedef struct cv_model_extras {
    json_t *learner;     /* merged into the model's "learner" */
    json_t *categories;  /* its "cats" */
    const char *earlier; /* the text of a model whose trees go first */
} cv_model_extras;

/* Replaces `text` by the model of the first `rounds` rounds, and a zero byte. */
covey_status cv_forest_write(const cv_forest *forest, int64_t rounds, cv_model_extras extras,
                             cv_bytes *text);

#endif
