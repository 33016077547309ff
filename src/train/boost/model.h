/* `model.json`: an ordinary XGBoost model, whose attributes say how its files are read. */
#ifndef CV_TRAIN_BOOST_MODEL_H
#define CV_TRAIN_BOOST_MODEL_H

#include "boost/boost.h"
#include "train/data/rows.h"

/* Local: replaces the file durably. */
covey_status cv_boost_save(covey_booster *booster, cv_schema *schema, const char *path);

/* Starts zeroed, and needs freeing even after a failure. */
typedef struct cv_boost_model {
    void *handle;
    cv_schema schema;
    bool is_hinge; /* its margins stand for no probabilities */
} cv_boost_model;

/* Fails with COVEY_ERR_INPUT if the file is damaged, or was not written by cv_boost_save. */
covey_status cv_boost_load(const char *path, int threads, cv_boost_model *model);
void cv_boost_model_free(cv_boost_model *model);

/* From a row's margins: the most likely class, and its probability. */
size_t cv_boost_class(const float *margins, size_t outputs, double *probability);

#endif
