/* Boosted trees by XGBoost, as an explicit state that can be saved and resumed.
 *
 * A booster holds the trees so far, the metrics of each round, and its predictions for the matrices
 * in use. libxgboost is loaded when the first one is created. See docs/reference/boost.md. */
#ifndef COVEY_BOOST_H
#define COVEY_BOOST_H

#include <covey/elastic.h>

/* One worker's run of rows. The workers' runs, in rank order, make up a matrix, and any may be
 * empty. */
typedef struct covey_rows {
    size_t size;
    size_t count;
    size_t columns;
    /* Row i has the entries from starts[i] to starts[i + 1], in rising order of index. Without
     * `starts`, the rows are dense. An absent entry or NAN is missing. */
    const uint64_t *starts;
    const uint32_t *indices;
    const float *values;
    size_t stride; /* from one index or value to the next, in bytes; 0 for 4 */
    const float *labels;
    const float *weights; /* optional; with groups, that of a group's first row is the group's */
    /* Optional, for ranking: neighbouring rows with equal values form a group. */
    const uint32_t *groups;
    /* Optional, by column: its values are the numbers of categories, from 0. */
    const bool *is_categorical;
    /* Optional: what each row's margins start from, in place of the base score. */
    const float *base_margins;
    size_t outputs; /* base margins in a row */
    size_t targets; /* labels in a row, the same on all workers; 0 for 1 */
    /* Optional, for survival:aft, and both or neither: the interval that each row's label lies in.
     */
    const float *lower_bounds;
    const float *upper_bounds;
    /* Optional, by column, and the same on all workers: its weight when columns are sampled. */
    const float *feature_weights;
} covey_rows;

typedef struct covey_matrix covey_matrix;

/* Collective. The arrays stay the caller's, and must not change while the matrix exists. */
COVEY_API covey_status covey_matrix_create(covey_group *group, const covey_rows *rows,
                                           covey_matrix **matrix);
COVEY_API void covey_matrix_destroy(covey_matrix *matrix);
/* A checksum of the whole matrix, which does not depend on how its rows are dealt. */
COVEY_API uint64_t covey_matrix_id(const covey_matrix *matrix);

typedef struct covey_booster covey_booster;

#define COVEY_MAX_EVALUATIONS 15

typedef struct covey_booster_options {
    size_t size;
    const covey_setting *params; /* XGBoost's own; they are copied, and a name may repeat */
    size_t param_count;
    /* Stop after this many rounds in which the last metric of the last evaluation has not improved;
     * 0 never stops. */
    int64_t patience;
    bool saves_predictions; /* in checkpoints; without them, resuming predicts with every tree */
    covey_warn_fn *warn;    /* optional: gets XGBoost's warnings, and word of any slow resume */
    void *warn_context;
} covey_booster_options;

#define COVEY_BOOSTER_OPTIONS_INIT                                                                 \
    {                                                                                              \
        .size = sizeof(covey_booster_options), .saves_predictions = true                           \
    }

/* Local: the zero state. All workers give the same options. Fails with COVEY_ERR_UNSUPPORTED if
 * libxgboost is missing or too old, and with COVEY_ERR_ARGUMENT for parameters that cannot run in
 * this group. The group must outlive the booster, whose calls all come from one thread. */
COVEY_API covey_status covey_booster_create(covey_group *group,
                                            const covey_booster_options *options,
                                            covey_booster **booster);
/* After a run that succeeded, this takes leave of the other workers' XGBoost. */
COVEY_API void covey_booster_destroy(covey_booster *booster);

/* Local, before the first sync and the first round: the state then loads and saves the booster. A
 * checkpoint with other parameters is refused. A lost worker makes the state ask for a restart. */
COVEY_API covey_status covey_state_add_booster(covey_state *state, const char *name,
                                               covey_booster *booster);

typedef struct covey_evaluation {
    const char *name; /* which starts its metrics' names, as in "valid-logloss" */
    const covey_matrix *matrix;
} covey_evaluation;

/* Collective: grows `rounds` more rounds, or fewer if it stops early. Calls can be chained, and
 * give the trees of one long call. Predictions are found by the matrices' ids, and made anew for a
 * matrix that has none. The evaluations' names must be the same in every call, and the training
 * matrix may be among them. With 0 rounds it only builds XGBoost's form of the matrices. Fails with
 * COVEY_ERR_RESTART when a worker is lost. */
COVEY_API covey_status covey_booster_next_steps(covey_booster *booster, const covey_matrix *train,
                                                const covey_evaluation *evaluations,
                                                size_t evaluation_count, int64_t rounds);

/* It belongs to the booster and follows it, and later releases may add fields at its end. */
typedef struct covey_booster_info {
    int64_t rounds;
    int64_t best_round; /* from 0, by the last metric; -1 without one */
    bool has_stopped;
    size_t metric_count;
    const char *const *metric_names;
    const double *history; /* the metrics, round after round */
} covey_booster_info;

COVEY_API const covey_booster_info *covey_booster_describe(const covey_booster *booster);

/* Local, after at least one round: the model in XGBoost's JSON format, ended by a zero byte. With a
 * patience, it ends at the best round. The text lasts until the next call on the booster. */
COVEY_API covey_status covey_booster_model(covey_booster *booster, const char **text,
                                           size_t *bytes);

#endif
