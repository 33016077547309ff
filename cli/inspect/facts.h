/* A run's summary in words. */
#ifndef CV_CLI_INSPECT_FACTS_H
#define CV_CLI_INSPECT_FACTS_H

#include <jansson.h>

/* The texts may have anything that the run folder had. */
typedef void fact_fn(void *context, const char *name, const char *value);

void list_facts(const json_t *summary, fact_fn *show, void *context);

#endif
