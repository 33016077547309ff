/* A booster's fields, and its record of the rounds so far: their trees and their metrics.
 *
 * XGBoost's own booster, the live one, holds only the rounds since it was started. It starts from
 * the predictions of all earlier rounds, as its matrices' base margins, and its trees are copied
 * into the forest when they are needed. Where that cannot work, it starts from the whole model. */
#ifndef CV_BOOST_ROUNDS_H
#define CV_BOOST_ROUNDS_H

#include "boost/forest.h"
#include "boost/matrix.h"
#include "boost/params.h"
#include "elastic/elastic.h"

#define CV_MAX_VIEWS (COVEY_MAX_EVALUATIONS + 1)

/* This worker's rows of one matrix, in XGBoost's form. */
typedef struct cv_view {
    uint64_t id;
    uint64_t first;
    size_t count;
    void *handle;
    bool has_margins; /* the handle has the present round's; if not, the live booster has */
} cv_view;

struct covey_booster {
    cv_component component;
    covey_group *group;
    covey_booster_options options;
    cv_params params;
    int threads;
    char gpu[24]; /* the live booster's device, or empty for the CPU */
    cv_arena arena;

    covey_booster_info info;
    CV_VECTOR(const char *) metric_names;
    CV_VECTOR(double) history;
    const char *base_score; /* NULL until the first round */
    size_t columns;         /* 0 until then */
    size_t outputs;         /* margins per row */
    const char *earlier;    /* the text of a model that a whole forest goes on from, or NULL */
    cv_forest forest;
    cv_bytes model;

    cv_view views[CV_MAX_VIEWS]; /* the first is the training matrix's */
    size_t view_count;
    void *live;
    int64_t live_from;  /* the round at which it was started */
    cv_failure failure; /* after which the booster is of no use */
    int64_t views_made;

    cv_bytes given_margins; /* packed, from Python; they are preferred to a checkpoint's */
    int64_t given_after;    /* the rounds that those follow */

    /* For a booster in a state. */
    int64_t committed_rounds;
    const char *folder;
    json_t *saved_trees;   /* the segments on disk */
    json_t *saved_margins; /* the segment on disk, or NULL */
    int64_t saving_rounds; /* of the checkpoint under way */
};

/* All of these are local. */

/* Copies the live booster's new rounds into the forest. */
covey_status cv_booster_collect_trees(covey_booster *booster);
/* Takes in the metrics of XGBoost's line for a round, or with NULL none. Fails with
 * COVEY_ERR_MISMATCH if they are not those of the earlier rounds. */
covey_status cv_booster_add_round(covey_booster *booster, const char *line);
/* Cuts the history to so many rounds, and works out the best round and the stop from it. */
void cv_booster_set_rounds(covey_booster *booster, int64_t rounds);

/* The rounds that the model has, which with early stopping end at the best. */
int64_t cv_booster_model_rounds(const covey_booster *booster);
/* Writes the model into `booster->model`, with `extras` and a note of the best round. */
covey_status cv_booster_write(covey_booster *booster, cv_model_extras extras);
/* One of XGBoost's boosters with the model of this many rounds, or for 0 with the earlier model.
 * The caller frees it. */
covey_status cv_booster_load(covey_booster *booster, int64_t rounds, void **loaded);

#endif
