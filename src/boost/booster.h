/* A booster's insides.
 *
 * XGBoost's own booster, the live one, holds only the rounds since it was started. It starts from
 * the predictions of all earlier rounds, as its matrices' base margins, and its trees are copied
 * into the forest when they are needed. Where that cannot work, it starts from the whole model. */
#ifndef CV_BOOST_BOOSTER_H
#define CV_BOOST_BOOSTER_H

#include "boost/forest.h"
#include "boost/matrix.h"
#include "boost/params.h"
#include "elastic/component.h"

#define CV_MAX_VIEWS (COVEY_MAX_EVALUATIONS + 1)

/* This worker's rows of one matrix. */
typedef struct cv_view {
    uint64_t id;
    uint64_t first;
    size_t count;
    void *handle;
    bool has_margins; /* on the handle, of the present round; otherwise the live booster knows them
                       */
} cv_view;

struct covey_booster {
    cv_component component;
    covey_group *group;
    covey_booster_options options;
    cv_params params;
    int threads;
    cv_arena arena;

    covey_booster_info info;
    CV_VECTOR(const char *) metric_names;
    CV_VECTOR(double) history;
    const char *base_score; /* NULL until the first round */
    size_t outputs;         /* margins per row */
    cv_forest forest;
    cv_bytes model;

    cv_view views[CV_MAX_VIEWS]; /* the first is the training matrix's */
    size_t view_count;
    void *live;
    int64_t live_from;  /* the round at which it was started */
    cv_failure failure; /* after which the booster is of no use */

    /* For a booster in a state. */
    int64_t committed_rounds;
    const char *folder;
    json_t *saved_trees;   /* the layers on disk */
    json_t *saved_margins; /* the layer on disk, or NULL */
    int64_t saving_rounds; /* of the checkpoint under way */
};

/* Local: copies the live booster's new rounds into the forest. */
covey_status cv_booster_harvest(covey_booster *booster);
/* Collective: makes the views those of these matrices, of which the first is for training. Other
 * views end the live booster. */
covey_status cv_booster_show(covey_booster *booster, const covey_matrix *const *matrices,
                             size_t count);
/* Collective: starts a live booster on the views' matrices, unless there is one. */
covey_status cv_booster_go_live(covey_booster *booster, const covey_matrix *const *matrices);
/* Local: frees the live booster and the views. */
void cv_booster_drop_views(covey_booster *booster);

/* Local: one of XGBoost's boosters with the model of this many rounds. */
covey_status cv_booster_load(covey_booster *booster, int64_t rounds, void **loaded);
/* The rounds that the model has. */
int64_t cv_booster_model_rounds(const covey_booster *booster);
/* covey_booster_model, with a last word for the caller. */
covey_status cv_booster_write(covey_booster *booster, cv_forest_edit_fn *edit, void *context);

/* Takes in the metrics of XGBoost's line for a round, or with NULL none. */
covey_status cv_booster_add_round(covey_booster *booster, const char *line);
/* Works out the best round and the stop again, after the history was replaced or cut. */
void cv_booster_review(covey_booster *booster, int64_t rounds);

/* Local: a view's margins for the present round from the checkpoint, if it has them all and sound.
 */
bool cv_booster_read_margins(const covey_booster *booster, const cv_view *view, float *margins);

#endif
