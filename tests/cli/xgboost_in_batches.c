/* Linked in front of an earlier XGBoost, this sets parameters as 3.5 is described to: a batch of
 * pairs at a time, after which the booster is configured. Each batch is noted in MOCK_LOG. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef int set_param_fn(void *booster, const char *name, const char *value);

int XGBoosterSaveJsonConfig(void *booster, uint64_t *bytes, const char **text);
int XGBoosterSetParams(void *booster, const char *config);
set_param_fn XGBoosterSetParam;

static int note(void *booster, const char *name, const char *value)
{
    return ((set_param_fn *)dlsym(RTLD_NEXT, "XGBoosterSetParam"))(booster, name, value);
}

static int configure(void *booster)
{
    return XGBoosterSaveJsonConfig(booster, &(uint64_t){0}, &(const char *){NULL});
}

int XGBoosterSetParam(void *booster, const char *name, const char *value)
{
    return note(booster, name, value) || configure(booster) ? -1 : 0;
}

int XGBoosterSetParams(void *booster, const char *config)
{
    char name[64];
    char value[256];
    int at = 0;
    sscanf(config, "{\"params\":%n", &at);
    for (int more;
         sscanf(config + at, "%*c[\"%63[^\"]\",\"%255[^\"]\"]%n", name, value, &more) == 2;
         at += more)
        note(booster, name, value);
    const char *path = getenv("MOCK_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (log) {
        fprintf(log, "%s\n", config);
        fclose(log);
    }
    return configure(booster);
}
