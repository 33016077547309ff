/* What the command reads around a run: a hostfile, a scheduler's variables, and the log of events.
 */
#include "support.h"

#include "inspect/chart.h"
#include "inspect/history.h"
#include "launch/hosts.h"

#define WORKERS 7

static void place(covey_status status, host_list *hosts)
{
    int64_t workers = 0;
    hosts_place(hosts, WORKERS);
    for (size_t i = 0; i < hosts->count; i++)
        workers += hosts->data[i].workers;
    if (fuzz_accepts(status) && hosts->count && workers != WORKERS)
        abort();
    hosts_free(hosts);
    *hosts = (host_list){0};
}

static void write_fact(void *out, const char *name, const char *value)
{
    write_html(out, name);
    write_html(out, value);
}

static void draw(void)
{
    history run = {0};
    FILE *out = fopen("page", "we");
    if (fuzz_accepts(history_read(".", &run))) {
        list_facts(run.summary, write_fact, out);
        chart_begin(
            &(chart){out, 500, 200, false, json_number_value(json_object_get(run.summary, "step"))},
            &run.losses);
        chart_begin(&(chart){out, 500, 200, true, run.seconds, true, true}, &run.workers);
    }
    fclose(out);
    history_free(&run);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    host_list hosts = {0};
    char *nodes = strndup((const char *)data, size);
    place(hosts_read_lsf(nodes, &hosts), &hosts);
    char *tasks = strchr(nodes, ' ');
    if (tasks)
        *tasks++ = '\0';
    place(hosts_read_slurm(nodes, tasks, &hosts), &hosts);
    free(nodes);
    fuzz_write("events.jsonl", data, size);
    place(hosts_read_file("events.jsonl", &hosts), &hosts);
    draw();
    return 0;
}
