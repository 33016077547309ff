/* A run's summary in words. */
#include "inspect/history.h"

typedef struct lister {
    fact_fn *show;
    void *context;
} lister;

CV_PRINTF(3, 4) static void tell(const lister *to, const char *name, const char *format, ...)
{
    char text[CV_ERROR_MAX];
    CV_FORMAT(text, format); // NOLINT(clang-analyzer-valist.Uninitialized)
    to->show(to->context, name, text);
}

static double number_of(const json_t *object, const char *name)
{
    return json_number_value(json_object_get(object, name));
}

static void tell_text(const lister *to, const json_t *summary, const char *name)
{
    const char *text = json_string_value(json_object_get(summary, name));
    if (text)
        tell(to, name, "%s", text);
}

static void tell_time(const lister *to, const json_t *summary, const char *member, const char *name)
{
    if (json_object_get(summary, member))
        tell(to, name, "%s", duration_of(number_of(summary, member)).text);
}

static void tell_workers(const lister *to, const json_t *workers)
{
    size_t hosts = 0;
    const char *latest = "";
    for (size_t i = 0; i < json_array_size(workers); i++) {
        const char *host = json_string_value(json_object_get(json_array_get(workers, i), "host"));
        hosts += host && strcmp(host, latest) != 0;
        latest = host ? host : latest;
    }
    if (hosts == 1)
        tell(to, "workers", "%zu on %s", json_array_size(workers), latest);
    else if (hosts)
        tell(to, "workers", "%zu on %zu hosts", json_array_size(workers), hosts);
}

static void tell_counts(const lister *to, const json_t *counts)
{
    char now[32] = "";
    if (!counts)
        return;
    if (number_of(counts, "now") > 0)
        snprintf(now, sizeof now, "%.0f now, ", number_of(counts, "now"));
    tell(to, "worker count", "%s%.0f wanted, least %.0f, mean %.2f", now,
         number_of(counts, "wanted"), number_of(counts, "least"), number_of(counts, "mean"));
}

static void tell_unless_zero(const lister *to, const json_t *summary, const char *name)
{
    if (number_of(summary, name) > 0)
        tell(to, name, "%.0f", number_of(summary, name));
}

static void tell_goodput(const lister *to, const json_t *share)
{
    if (json_is_number(share))
        tell(to, "goodput", "%.1f%%", 100 * json_number_value(share));
    else
        tell(to, "goodput", "not known, without calm steps at the wanted worker count");
}

void list_facts(const json_t *summary, fact_fn *show, void *context)
{
    const lister *to = &(lister){.show = show, .context = context};
    const json_t *recoveries = json_object_get(summary, "recoveries");
    const json_t *validation = json_object_get(summary, "validation");
    json_t *metrics = json_object_get(summary, "metrics");
    tell_text(to, summary, "state");
    tell_text(to, summary, "message");
    tell_text(to, summary, "command");
    if (json_object_get(summary, "steps"))
        tell(to, "step", "%.0f of %.0f", number_of(summary, "step"), number_of(summary, "steps"));
    else
        tell(to, "step", "%.0f", number_of(summary, "step"));
    if (json_object_get(summary, "loss") && !metrics)
        tell(to, "loss", "%.4g", number_of(summary, "loss"));
    if (validation && !metrics)
        tell(to, "validation", "%s %.4g", json_string_value(json_object_get(validation, "name")),
             number_of(validation, "value"));
    tell_workers(to, json_object_get(summary, "workers"));
    tell_counts(to, json_object_get(summary, "worker_counts"));
    if (json_object_get(summary, "checkpoint"))
        tell(to, "checkpoint", "step %.0f", number_of(summary, "checkpoint"));
    else
        tell(to, "checkpoint", "none");
    tell(to, "recoveries", "%.0f in place, %.0f by restart", number_of(recoveries, "in_place"),
         number_of(recoveries, "restart"));
    tell_unless_zero(to, summary, "resizes");
    tell_unless_zero(to, summary, "joins");
    tell_unless_zero(to, summary, "leaves");
    tell_goodput(to, json_object_get(summary, "goodput"));
    tell_time(to, summary, "seconds", "run time");
    tell_time(to, summary, "seconds_left", "time left");
    tell_time(to, summary, "seconds_since_event", "silent for");
    const char *name;
    const json_t *value;
    json_object_foreach(metrics, name, value)
    {
        if (json_is_number(value) && strcmp(name, "steps") != 0)
            tell(to, name, json_is_integer(value) ? "%.0f" : "%.4g", json_number_value(value));
    }
}
