#include "commands.h"
#include "console.h"
#include "flags.h"
#include "inspect/history.h"

#define NAME_WIDTH 17

static void print_fact(void *context, const char *name, const char *value)
{
    (void)context;
    print_labelled(name, NAME_WIDTH, "", value);
}

int status_command(char **words)
{
    const char *folder = NULL;
    bool as_json = false;
    const flag flags[] = {{"RUN", NULL, FLAG_TEXT, &folder, "a run's folder"},
                          {"--json", NULL, FLAG_SWITCH, &as_json, "print one JSON object"},
                          {0}};
    syntax form = {"status",
                   "Says how far a run is, and how it has fared. It may be live or finished.",
                   {flags}};
    history found = {0};
    covey_status status = parse_flags(&form, words);
    CV_THEN(status, history_read(folder, &found));
    if (status == COVEY_OK && as_json) {
        json_dumpf(found.summary, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(9));
        putchar('\n');
    } else if (status == COVEY_OK) {
        list_facts(found.summary, print_fact, NULL);
    }
    history_free(&found);
    return conclude(status);
}
