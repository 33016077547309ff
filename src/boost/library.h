/* libxgboost, loaded at run time. Its calls return 0 on success. */
#ifndef CV_BOOST_LIBRARY_H
#define CV_BOOST_LIBRARY_H

#include "base/base.h"

#include <covey/checkpoint.h>

#define CV_ENV_XGBOOST "COVEY_XGBOOST"

/* The result, the name and the parameters of each call that Covey makes. */
#define CV_XGBOOST_CALLS(X)                                                                        \
    X(void, XGBoostVersion, int *major, int *minor, int *patch)                                    \
    X(const char *, XGBGetLastError, void)                                                         \
    X(int, XGBuildInfo, const char **text)                                                         \
    X(int, XGBRegisterLogCallback, void (*log)(const char *))                                      \
    X(int, XGProxyDMatrixCreate, void **proxy)                                                     \
    X(int, XGProxyDMatrixSetDataCSR, void *proxy, const char *starts, const char *indices,         \
      const char *values, uint64_t columns)                                                        \
    X(int, XGQuantileDMatrixCreateFromCallback, void *context, void *proxy, void *reference,       \
      void (*reset)(void *), int (*next)(void *), const char *config, void **matrix)               \
    X(int, XGDMatrixCreateFromCSR, const char *starts, const char *indices, const char *values,    \
      uint64_t columns, const char *config, void **matrix)                                         \
    X(int, XGDMatrixSetInfoFromInterface, void *matrix, const char *field, const char *array)      \
    X(int, XGDMatrixSetStrFeatureInfo, void *matrix, const char *field, const char **texts,        \
      uint64_t count)                                                                              \
    X(int, XGDMatrixFree, void *matrix)                                                            \
    X(int, XGBoosterCreate, void *const *matrices, uint64_t count, void **booster)                 \
    X(int, XGBoosterFree, void *booster)                                                           \
    X(int, XGBoosterSetParam, void *booster, const char *name, const char *value)                  \
    X(int, XGBoosterSaveJsonConfig, void *booster, uint64_t *bytes, const char **text)             \
    X(int, XGBoosterGetAttr, void *booster, const char *name, const char **value, int *found)      \
    X(int, XGBoosterUpdateOneIter, void *booster, int round, void *matrix)                         \
    X(int, XGBoosterTrainOneIter, void *booster, void *matrix, int round, const char *gradients,   \
      const char *hessians)                                                                        \
    X(int, XGBoosterEvalOneIter, void *booster, int round, void **matrices, const char **names,    \
      uint64_t count, const char **text)                                                           \
    X(int, XGBoosterPredictFromDMatrix, void *booster, void *matrix, const char *config,           \
      const uint64_t **shape, uint64_t *dimensions, const float **values)                          \
    X(int, XGBoosterFeatureScore, void *booster, const char *config, uint64_t *count,              \
      const char ***names, uint64_t *dimensions, const uint64_t **shape, const float **scores)     \
    X(int, XGBoosterSlice, void *booster, int first, int end, int step, void **slice)              \
    X(int, XGBoosterSaveModelToBuffer, void *booster, const char *config, uint64_t *bytes,         \
      const char **text)                                                                           \
    X(int, XGBoosterLoadModelFromBuffer, void *booster, const void *text, uint64_t bytes)          \
    X(int, XGTrackerCreate, const char *config, void **tracker)                                    \
    X(int, XGTrackerRun, void *tracker, const char *config)                                        \
    X(int, XGTrackerWorkerArgs, void *tracker, const char **text)                                  \
    X(int, XGTrackerWaitFor, void *tracker, const char *config)                                    \
    X(int, XGTrackerFree, void *tracker)                                                           \
    X(int, XGCommunicatorInit, const char *config)                                                 \
    X(int, XGCommunicatorFinalize, void)

#define CV_XGBOOST_POINTER(result, name, ...) result (*name)(__VA_ARGS__);

typedef struct cv_xgboost {
    const char *path;
    int version[3];
    CV_XGBOOST_CALLS(CV_XGBOOST_POINTER)
    int (*XGBoosterSetParams)(void *booster, const char *config); /* NULL before XGBoost 3.5 */
} cv_xgboost;

extern cv_xgboost cv_xgb;

/* Before the first load: a library to try ahead of Covey's own. */
void cv_xgboost_prefer(const char *path);
/* Fills cv_xgb, or fails with COVEY_ERR_UNSUPPORTED and says how to get the library. */
covey_status cv_xgboost_load(void);

/* Where the warnings of this thread's calls go; NULL drops them. */
void cv_xgboost_listen(covey_warn_fn *warn, void *context);

/* Turns a call's result into a status: COVEY_ERR_RESTART if its collective failed, and otherwise
 * COVEY_ERR_MEMORY or COVEY_ERR_ARGUMENT. */
covey_status cv_xgboost_check(int result);
#define CV_XGB(call) cv_xgboost_check(cv_xgb.call)

/* Sets parameters on one of XGBoost's boosters. From 3.5 on, XGBoost configures the booster at the
 * end of each such call, so parameters that depend on each other must come in the same one, and the
 * booster must know its number of features by then. */
covey_status cv_xgboost_set(void *booster, const covey_setting *params, size_t count);

/* How XGBoost is told of an array of one or two dimensions; `type` is such as "<f4". */
typedef struct cv_interface {
    char text[160];
} cv_interface;

cv_interface cv_interface_of(const void *data, const char *type, size_t rows, size_t columns);

#endif
