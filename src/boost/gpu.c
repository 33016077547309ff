/* Has XGBoost grow its trees on a GPU. The device is no parameter of the model's, so a run may move
 * between CPU and GPU. */
#include "boost/library.h"
#include "boost/live.h"

static bool is_built_with(const char *option)
{
    const char *text = "";
    cv_xgb.XGBuildInfo(&text);
    json_t *facts = json_loads(text, 0, NULL);
    bool has_it = json_is_true(json_object_get(facts, option));
    json_decref(facts);
    return has_it;
}

covey_status cv_boost_check_gpu_support(const cv_params *params, int workers)
{
    const char *method = cv_param_find(params->list.data, params->list.count, "tree_method");
    if (method && strcmp(method, "exact") == 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "tree_method=exact cannot run on a GPU; use hist");
    CV_TRY(cv_xgboost_load());
    const char *lacks = !is_built_with("USE_CUDA")                  ? "CUDA"
                        : workers > 1 && !is_built_with("USE_NCCL") ? "NCCL"
                                                                    : NULL;
    if (lacks)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "%s was built without %s; install PyPI's xgboost, and set " CV_ENV_XGBOOST
                       " to the path of its libxgboost.so",
                       cv_xgb.path, lacks);
    return COVEY_OK;
}

/* Where XGBoost's own CUDA runtime finds no GPU, it only warns, and changes its device to "cpu". */
static covey_status check_device_is_kept(const char *device)
{
    void *trial;
    const char *text = "";
    const char *kept = "";
    CV_TRY(CV_XGB(XGBoosterCreate(NULL, 0, &trial)));
    const covey_setting params[] = {{.name = "num_feature", .value = "1"},
                                    {.name = "device", .value = device}};
    covey_status status = cv_xgboost_set(trial, params, CV_COUNT(params));
    CV_THEN(status, CV_XGB(XGBoosterSaveJsonConfig(trial, &(uint64_t){0}, &text)));
    json_t *config = json_loads(text, 0, NULL);
    json_unpack(config, "{s{s{ss}}}", "learner", "generic_param", "device", &kept);
    if (status == COVEY_OK && strcmp(kept, device) != 0)
        status = cv_fail(COVEY_ERR_ARGUMENT,
                         "XGBoost cannot use %s; it may be built for a newer CUDA than the driver "
                         "supports, which nvidia-smi shows",
                         device);
    json_decref(config);
    cv_xgb.XGBoosterFree(trial);
    return status;
}

covey_status cv_booster_use_gpu(covey_booster *self, cv_gpu_choice choice)
{
    snprintf(self->gpu, sizeof self->gpu, "cuda:%d", choice.gpu);
    covey_status status =
        cv_boost_check_gpu_support(&self->params, covey_group_workers(self->group));
    if (status == COVEY_OK && choice.sharers > 1)
        status = cv_fail(COVEY_ERR_ARGUMENT,
                         "%d workers would share GPU %d, and XGBoost needs one for each; lower -n",
                         choice.sharers, choice.gpu);
    CV_THEN(status, check_device_is_kept(self->gpu));
    return cv_group_share_failure(self->group, status);
}
