/* `importances.csv`: how much each of the file's columns adds to a model. */
#ifndef CV_TRAIN_BOOST_IMPORTANCES_H
#define CV_TRAIN_BOOST_IMPORTANCES_H

#include "train/data/rows.h"

/* Local: replaces the file durably. `model` is one of XGBoost's boosters, without feature names. */
covey_status cv_importances_save(void *model, const cv_schema *schema, const char *path);

#endif
