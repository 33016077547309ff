/* libxgboost, loaded at run time. Its calls return 0 on success. */
#ifndef CV_BOOST_LIBRARY_H
#define CV_BOOST_LIBRARY_H

#include "base/base.h"

#define CV_ENV_XGBOOST "COVEY_XGBOOST"

typedef struct cv_xgboost {
    void (*XGBoostVersion)(int *major, int *minor, int *patch);
    const char *(*XGBGetLastError)(void);
    int (*XGBuildInfo)(const char **text);
    int (*XGBRegisterLogCallback)(void (*log)(const char *));

    int (*XGProxyDMatrixCreate)(void **proxy);
    int (*XGProxyDMatrixSetDataCSR)(void *proxy, const char *starts, const char *indices,
                                    const char *values, uint64_t columns);
    int (*XGQuantileDMatrixCreateFromCallback)(void *context, void *proxy, void *reference,
                                               void (*reset)(void *), int (*next)(void *),
                                               const char *config, void **matrix);
    int (*XGDMatrixCreateFromCSR)(const char *starts, const char *indices, const char *values,
                                  uint64_t columns, const char *config, void **matrix);
    int (*XGDMatrixSetInfoFromInterface)(void *matrix, const char *field, const char *array);
    int (*XGDMatrixSetStrFeatureInfo)(void *matrix, const char *field, const char **texts,
                                      uint64_t count);
    int (*XGDMatrixFree)(void *matrix);

    int (*XGBoosterCreate)(void *const *matrices, uint64_t count, void **booster);
    int (*XGBoosterFree)(void *booster);
    int (*XGBoosterSetParam)(void *booster, const char *name, const char *value);
    int (*XGBoosterSaveJsonConfig)(void *booster, uint64_t *bytes, const char **text);
    int (*XGBoosterGetAttr)(void *booster, const char *name, const char **value, int *found);
    int (*XGBoosterUpdateOneIter)(void *booster, int round, void *matrix);
    int (*XGBoosterTrainOneIter)(void *booster, void *matrix, int round, const char *gradients,
                                 const char *hessians);
    int (*XGBoosterEvalOneIter)(void *booster, int round, void **matrices, const char **names,
                                uint64_t count, const char **text);
    int (*XGBoosterPredictFromDMatrix)(void *booster, void *matrix, const char *config,
                                       const uint64_t **shape, uint64_t *dimensions,
                                       const float **values);
    int (*XGBoosterSlice)(void *booster, int first, int end, int step, void **slice);
    int (*XGBoosterSaveModelToBuffer)(void *booster, const char *config, uint64_t *bytes,
                                      const char **text);
    int (*XGBoosterLoadModelFromBuffer)(void *booster, const void *text, uint64_t bytes);

    int (*XGTrackerCreate)(const char *config, void **tracker);
    int (*XGTrackerRun)(void *tracker, const char *config);
    int (*XGTrackerWorkerArgs)(void *tracker, const char **text);
    int (*XGTrackerWaitFor)(void *tracker, const char *config);
    int (*XGTrackerFree)(void *tracker);
    int (*XGCommunicatorInit)(const char *config);
    int (*XGCommunicatorFinalize)(void);
} cv_xgboost;

extern cv_xgboost cv_xgb;

/* Before the first load: a library to try ahead of Covey's own. */
void cv_xgboost_prefer(const char *path);
/* Fills cv_xgb, or fails with COVEY_ERR_UNSUPPORTED and says how to get the library. */
covey_status cv_xgboost_load(void);

typedef struct cv_xgboost_origin {
    const char *path; /* valid until the process ends */
    int major;
    int minor;
    int patch;
} cv_xgboost_origin;

/* Loads the library, and says which one it is. Fails as cv_xgboost_load does. */
covey_status cv_xgboost_describe(cv_xgboost_origin *found);

/* Where the warnings of this thread's calls go; NULL drops them. */
void cv_xgboost_listen(covey_warn_fn *warn, void *context);

/* Turns a call's result into a status: COVEY_ERR_RESTART if its collective failed, and otherwise
 * COVEY_ERR_MEMORY or COVEY_ERR_ARGUMENT. */
covey_status cv_xgboost_check(int result);
#define CV_XGB(call) cv_xgboost_check(cv_xgb.call)

/* How XGBoost is told of an array of one or two dimensions; `type` is such as "<f4". */
typedef struct cv_interface {
    char text[160];
} cv_interface;

cv_interface cv_interface_of(const void *data, const char *type, size_t rows, size_t columns);

#endif
