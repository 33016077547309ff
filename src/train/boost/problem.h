/* What the workers of `covey train boost` train on: the rows, and the completed parameters. */
#ifndef CV_TRAIN_BOOST_PROBLEM_H
#define CV_TRAIN_BOOST_PROBLEM_H

#include "train/data/read.h"
#include "train/settings.h"

#include <covey/boost.h>

#define CV_MAX_PARAMS 60

typedef enum cv_boost_set {
    CV_BOOST_TRAIN,
    CV_BOOST_VALID,
    CV_BOOST_TEST,
    CV_BOOST_SETS
} cv_boost_set;

/* Starts zeroed, and needs freeing even after a failure. */
typedef struct cv_boost_problem {
    covey_setting params[CV_MAX_PARAMS + 3];
    size_t param_count;
    int64_t patience; /* -1 for the default */
    cv_schema schema;
    cv_rows sets[CV_BOOST_SETS]; /* without rows where there is no file */
    const char *fingerprints[CV_BOOST_TEST];
    cv_arena arena;
} cv_boost_problem;

/* With the user's parameters and patience in the problem, reads the files into `folder`, and has
 * XGBoost try the parameters. `paths` has NULL for a set without a file. */
covey_status cv_boost_problem_make(const char *const *paths, cv_read_options options,
                                   const char *folder, cv_boost_problem *problem);
/* Maps what cv_boost_problem_make has left in `folder`. */
covey_status cv_boost_problem_open(const char *folder, cv_boost_problem *problem);
/* Leaves it zeroed. */
void cv_boost_problem_free(cv_boost_problem *problem);

covey_status cv_boost_list_settings(cv_boost_problem *problem, cv_settings *settings);

bool cv_boost_ranks(const cv_boost_problem *problem);

/* One of `shares` runs of a set's rows. With `whole_groups`, it has the groups and cuts through
 * none. */
covey_status cv_boost_share(cv_schema *schema, const cv_rows *set, bool whole_groups, int share,
                            int shares, covey_rows *rows);

#endif
