/* A run's settings, and the check that a run folder is that run's. */
#ifndef CV_TRAIN_SETTINGS_H
#define CV_TRAIN_SETTINGS_H

#include "base/base.h"

#include <covey/checkpoint.h>

#define CV_MODEL_FILE "model.safetensors"
#define CV_BOOST_MODEL_FILE "model.json"
#define CV_IMPORTANCES_FILE "importances.csv"
#define CV_MAX_SETTINGS 72
#define CV_METRICS_FILE "metrics.json"
#define CV_SETTINGS_FILE "settings.json"

/* What a run's checkpoints are valid for, named as the user knows it. It starts zeroed. */
typedef struct cv_settings {
    covey_setting list[CV_MAX_SETTINGS];
    char values[CV_MAX_SETTINGS][800];
    size_t count;
} cv_settings;

void cv_settings_add(cv_settings *settings, const char *name, const char *format, ...)
    CV_PRINTF(3, 4);
/* In as few digits as read back to the same number. */
void cv_settings_add_number(cv_settings *settings, const char *name, double value);
void cv_settings_remove(cv_settings *settings, const char *name);

uint64_t cv_settings_checksum(const cv_settings *settings);

/* Records them beside the model, which they still guard if the checkpoints are deleted. */
covey_status cv_settings_write(const cv_settings *settings, const char *folder);

/* Local: whether a folder has the checkpoints or the results of a run with these settings. */
bool cv_run_has(const char *folder, const cv_settings *settings);
/* Local: whether a folder has a run, and that run was begun without this setting. */
bool cv_run_lacks(const char *folder, const char *name);

/* Local: refuses a run folder that holds another run's checkpoints or results, or more steps than
 * `steps`. */
covey_status cv_run_check(const char *folder, const char *model_file, const cv_settings *settings,
                          int64_t steps);

#endif
