/* Linked in front of an XGBoost for CPUs, this makes it look like one with CUDA. With MOCK_LOG it
 * accepts a GPU, and notes there the device of each round; the trees still grow on the CPU. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef int set_param_fn(void *booster, const char *name, const char *value);
typedef int update_fn(void *booster, int round, void *matrix);

int XGBuildInfo(const char **text);
int XGBoosterSaveJsonConfig(void *booster, uint64_t *bytes, const char **text);
set_param_fn XGBoosterSetParam;
update_fn XGBoosterUpdateOneIter;

static void *on_gpu; /* the booster that was given a device last */
static char device[32] = "cpu";

int XGBuildInfo(const char **text)
{
    *text = "{\"USE_CUDA\":true,\"USE_NCCL\":true}";
    return 0;
}

int XGBoosterSetParam(void *booster, const char *name, const char *value)
{
    if (getenv("MOCK_LOG") && strcmp(name, "device") == 0) {
        on_gpu = booster;
        snprintf(device, sizeof device, "%s", value);
        return 0;
    }
    return ((set_param_fn *)dlsym(RTLD_NEXT, __func__))(booster, name, value);
}

int XGBoosterSaveJsonConfig(void *booster, uint64_t *bytes, const char **text)
{
    static char config[128];
    *bytes = (uint64_t)snprintf(config, sizeof config,
                                "{\"learner\":{\"generic_param\":{\"device\":\"%s\"}}}",
                                booster == on_gpu ? device : "cpu");
    *text = config;
    on_gpu = NULL;
    return 0;
}

int XGBoosterUpdateOneIter(void *booster, int round, void *matrix)
{
    const char *path = getenv("MOCK_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (log) {
        fprintf(log, "%s\n", booster == on_gpu ? device : "cpu");
        fclose(log);
    }
    return ((update_fn *)dlsym(RTLD_NEXT, __func__))(booster, round, matrix);
}
