/* Finds the plug-in, the driver and the GPUs. */
#include "gpu/loading.h"

#include "base/base.h"

#include <pthread.h>

static const cv_gpu_runtime *runtime;
static cv_failure loading;

covey_status cv_gpu_find(const char *name, void *function)
{
    const char *chosen = getenv(CV_ENV_GPU_PLUGIN);
    return cv_plugin_load(chosen && *chosen ? chosen : CV_GPU_PLUGIN, name,
                          "that is the CUDA plug-in, which `make cuda` builds", function);
}

static covey_status load(void)
{
    const cv_gpu_runtime *(*open)(void);
    CV_TRY(cv_gpu_find("covey_gpu_runtime", &open));
    if (open()->interface != CV_GPU_INTERFACE)
        return cv_fail(COVEY_ERR_UNSUPPORTED, "the CUDA plug-in belongs to another version of "
                                              "Covey; build it again with `make cuda`");
    runtime = open();
    return COVEY_OK;
}

static void load_once(void)
{
    cv_failure_keep(&loading, load());
}

const cv_gpu_runtime *cv_gpu_loaded_runtime(void)
{
    return runtime;
}

covey_status cv_gpu_count(int *gpus)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    CV_TRY(cv_failure_raise(&loading));
    bool has_driver;
    cv_gpu_error error = runtime->count(&has_driver, gpus);
    if (!has_driver)
        return cv_fail(COVEY_ERR_UNSUPPORTED,
                       "this machine has no NVIDIA driver: libcuda.so.1 cannot be loaded");
    if (error || *gpus == 0)
        return cv_fail(COVEY_ERR_UNSUPPORTED,
                       "the NVIDIA driver offers no GPU (%s); check nvidia-smi and "
                       "CUDA_VISIBLE_DEVICES",
                       error ? error : "it counts none");
    return COVEY_OK;
}
