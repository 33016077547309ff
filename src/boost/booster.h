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
#include "elastic/elastic.h"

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
    char gpu[24]; /* the live booster's device, or empty for the CPU */
    cv_arena arena;

    covey_booster_info info;
    CV_VECTOR(const char *) metric_names;
    CV_VECTOR(double) history;
    const char *base_score; /* NULL until the first round */
    size_t columns;         /* 0 until then */
    size_t outputs;         /* margins per row */
    cv_forest forest;
    cv_bytes model;

    cv_view views[CV_MAX_VIEWS]; /* the first is the training matrix's */
    size_t view_count;
    void *live;
    int64_t live_from;  /* the round at which it was started */
    cv_failure failure; /* after which the booster is of no use */

    int64_t views_made;

    /* Packed margins from memory, which come before a checkpoint's, and the rounds that they
     * follow. */
    cv_bytes given_margins;
    int64_t given_after;

    /* For a booster in a state. */
    int64_t committed_rounds;
    const char *folder;
    json_t *saved_trees;   /* the layers on disk */
    json_t *saved_margins; /* the layer on disk, or NULL */
    int64_t saving_rounds; /* of the checkpoint under way */
};

/* A training matrix and evaluations, with each matrix once. */
typedef struct cv_request {
    const covey_matrix *matrices[CV_MAX_VIEWS];
    size_t count;
    size_t views[COVEY_MAX_EVALUATIONS]; /* of the evaluations */
    const char *names[COVEY_MAX_EVALUATIONS];
    size_t evaluations;
} cv_request;

/* The parts of covey_booster_next_steps, for a caller with objectives or metrics of its own. The
 * first is local. The second makes ready for a round, and the third grows it and gives the line for
 * cv_booster_add_round. `gradients` is NULL, or has `outputs` for each row and then as many
 * hessians. */
covey_status cv_request_read(const covey_booster *booster, const covey_matrix *train,
                             const covey_evaluation *evaluations, size_t count,
                             cv_request *request);
covey_status cv_booster_prepare(covey_booster *booster, const cv_request *request);
covey_status cv_booster_grow(covey_booster *booster, cv_request *request, const float *gradients,
                             const char **line);

/* Local: copies the live booster's new rounds into the forest. */
covey_status cv_booster_harvest(covey_booster *booster);
/* Collective: makes the views those of these matrices, of which the first is for training. Other
 * views end the live booster. */
covey_status cv_booster_show(covey_booster *booster, const covey_matrix *const *matrices,
                             size_t count);
/* Collective: starts a live booster on the views' matrices, unless there is one. */
covey_status cv_booster_go_live(covey_booster *booster, const covey_matrix *const *matrices);
/* Local: a booster with rounds and no views takes over those of one with equal parameters. */
void cv_booster_adopt_views(covey_booster *booster, covey_booster *other);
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

/* Local: a view's margins for the present round, if those that were given or saved have them all
 * and sound. */
bool cv_booster_read_margins(const covey_booster *booster, const cv_view *view, float *margins);
/* Local: appends the checkpoint's sound pieces of margins for the present round. */
covey_status cv_booster_copy_saved_margins(const covey_booster *booster, cv_bytes *out);

#endif
