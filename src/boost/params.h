/* XGBoost's parameters, and what they mean for Covey. */
#ifndef CV_BOOST_PARAMS_H
#define CV_BOOST_PARAMS_H

#include "base/base.h"

#include <covey/checkpoint.h>

/* Starts zeroed. */
typedef struct cv_params {
    CV_VECTOR(covey_setting) list; /* without the seed and the thread count */
    uint64_t seed;
    /* Of a model that this one goes on from, so that new rounds draw new samples. The Python
     * package gives it as the parameter covey_earlier_rounds. */
    int64_t earlier_rounds;
    int threads; /* 0 unless given */
    int64_t bins;
    bool is_binned;      /* the tree method takes fixed cuts */
    const char *reloads; /* why saved predictions cannot resume it, or NULL */
    cv_bytes text;       /* what shapes the trees, in one order */
    cv_arena arena;
} cv_params;

/* The last value of a name, or NULL. */
const char *cv_param_find(const covey_setting *params, size_t count, const char *name);
/* Whether the name of any eval_metric begins so. */
bool cv_param_has_metric(const covey_setting *params, size_t count, const char *start);

/* Whether a parameter in the list must stay the same when a run is resumed. */
bool cv_param_shapes_trees(const char *name);

/* Fails with COVEY_ERR_ARGUMENT for what cannot run on this many workers. */
covey_status cv_params_read(const covey_setting *given, size_t count, int workers,
                            cv_params *params);
/* Sets one for the rounds to come, and leaves the text as it is. */
covey_status cv_params_change(cv_params *params, const covey_setting *param);
void cv_params_free(cv_params *params);

/* Sets them all on one of XGBoost's boosters, together with `count` more, which win. */
covey_status cv_params_apply(const cv_params *params, int threads, const covey_setting *more,
                             size_t count, void *booster);
/* Makes a round's random draws depend on the seed and the round alone. */
covey_status cv_params_seed(const cv_params *params, int64_t round, void *booster);

#endif
