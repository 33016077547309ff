/* `covey report`: one HTML page, with no scripts and nothing to fetch. */
#include "commands.h"
#include "console.h"
#include "flags.h"
#include "inspect/chart.h"
#include "inspect/history.h"
#include "launch/folder.h"

#include <math.h>

#define HALF_WIDTH 500
#define WIDTH 1024
#define FEWEST_WINDOWS 40
#define MOST_WINDOWS 120
#define MOST_INCIDENTS 200

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
    "'unsafe-inline'\">\n"
    "<style>\n"
    ":root{color-scheme:light dark;--faint:#6b7280;--rule:#e5e7eb;--line:#2563eb;--fault:#dc2626;"
    "--saved:#059669;--warning:#b45309}\n"
    "@media(prefers-color-scheme:dark){:root{--faint:#9ca3af;--rule:#374151;--line:#60a5fa;"
    "--fault:#f87171;--saved:#34d399;--warning:#fbbf24}}\n"
    "body{font:15px/1.4 system-ui,sans-serif;max-width:1024px;margin:24px auto;padding:0 16px;"
    "overflow-wrap:anywhere}\n"
    "h1{font-size:24px;margin:0}h2{font-size:16px;margin:20px 0 4px}\n"
    "small,dt,th{color:var(--faint);font-size:13px;font-weight:400}small{margin-left:8px}\n"
    "dl{display:flex;flex-wrap:wrap;gap:8px 28px}dd{margin:0;font-weight:600}\n"
    ".pair{display:grid;grid-template-columns:repeat(auto-fit,minmax(320px,1fr));gap:0 24px}\n"
    "svg{display:block;width:100%}text{fill:var(--faint);font-size:12px}\n"
    "path{fill:none;stroke:currentColor;stroke-width:2}.grid{color:var(--rule);stroke-width:1}\n"
    ".line,.area{color:var(--line);stroke-linejoin:round;stroke-linecap:round}\n"
    ".area{fill:currentColor;fill-opacity:.15}\n"
    ".target{stroke-width:1.5;stroke-dasharray:5 4}\n"
    ".fault{color:var(--fault)}.saved{color:var(--saved)}.warning{color:var(--warning)}\n"
    "table{border-collapse:collapse;width:100%}\n"
    "th,td{text-align:left;padding:3px 24px 3px 0;border-bottom:1px solid var(--rule)}\n"
    "td:not(:last-child){white-space:nowrap;width:1%}\n"
    "</style>\n";

static const char *const styles[] = {
    [INCIDENT_FAULT] = "fault", [INCIDENT_CHANGE] = "change", [INCIDENT_WARNING] = "warning"};

static void write_fact(void *out, const char *name, const char *value)
{
    fputs("<div><dt>", out);
    write_html(out, name);
    fputs("</dt><dd>", out);
    write_html(out, value);
    fputs("</dd></div>\n", out);
}

static void write_curve(FILE *out, const char *title, const char *name, const series *line,
                        chart frame)
{
    if (line->count == 0)
        return;
    fprintf(out, "<section><h2>%s", title);
    write_html(out, name);
    fputs("<small>by step</small></h2>\n", out);
    chart_begin(&frame, line);
    chart_end(&frame);
    fputs("</section>\n", out);
}

/* Over windows of time that end at steps, and never across a change of the group. */
static covey_status find_rates(const history *run, series *rates)
{
    double unit = run->samples_per_step > 0 ? run->samples_per_step : 1;
    /* A window spans several epochs where those are short, or validations would show as dips. */
    double windows = fmin(fmax((double)run->scores.count / 4, FEWEST_WINDOWS), MOST_WINDOWS);
    const point *end = run->steps.data + run->steps.count;
    for (const point *from = run->steps.data, *at = from; at < end; at++) {
        bool is_last = at + 1 == end || isnan(at[1].y);
        if (isnan(at->y)) {
            from = at + 1;
            CV_TRY(CV_PUSH(*rates, *at));
        } else if (at->x - from->x > run->seconds / windows / (is_last ? 4 : 1)) {
            double rate = unit * (at->y - from->y) / (at->x - from->x);
            CV_TRY(series_add(rates, (from->x + at->x) / 2, rate));
            from = at;
        }
    }
    return COVEY_OK;
}

static size_t first_shown(const history *run)
{
    return run->incidents.count - CV_MIN(run->incidents.count, MOST_INCIDENTS);
}

static chart by_time(FILE *out, int height, const history *run)
{
    return (chart){.out = out,
                   .width = WIDTH,
                   .height = height,
                   .is_by_time = true,
                   .x_end = run->seconds,
                   .starts_at_zero = true};
}

static void write_timeline(FILE *out, const history *run)
{
    chart frame = by_time(out, 150, run);
    frame.counts = true;
    frame.target = &run->wanted;
    fputs("<h2>Workers<small>by time</small><small>- - wanted</small>"
          "<small class=\"fault\">| fault</small>"
          "<small class=\"saved\">| checkpoint</small></h2>\n",
          out);
    chart_begin(&frame, &run->workers);
    double latest = -INFINITY;
    for (size_t i = 0; i < run->checkpoints.count; i++) {
        if (run->checkpoints.data[i].x - latest <= run->seconds / WIDTH)
            continue;
        latest = run->checkpoints.data[i].x;
        chart_mark(&frame, latest, "saved", NULL);
    }
    for (size_t i = first_shown(run); i < run->incidents.count; i++)
        if (run->incidents.data[i].kind == INCIDENT_FAULT)
            chart_mark(&frame, run->incidents.data[i].time, "fault", run->incidents.data[i].text);
    chart_end(&frame);
}

static void write_incidents(FILE *out, const history *run)
{
    fputs("<h2>Events", out);
    if (first_shown(run))
        fprintf(out, "<small>the last %d of %zu</small>", MOST_INCIDENTS, run->incidents.count);
    fputs("</h2>\n<table><tr><th>time</th><th>step</th><th></th></tr>\n", out);
    for (size_t i = first_shown(run); i < run->incidents.count; i++) {
        const incident *one = &run->incidents.data[i];
        fprintf(out, "<tr><td>%s</td><td>%" PRId64 "</td><td class=\"%s\">",
                duration_of(one->time).text, one->step, styles[one->kind]);
        write_html(out, one->text);
        fputs("</td></tr>\n", out);
    }
    fputs("</table>\n", out);
}

static void write_page(FILE *out, const char *name, const history *run, const series *rates)
{
    fprintf(out, "%s<title>", head);
    write_html(out, name);
    fputs(" - Covey</title>\n<h1>", out);
    write_html(out, name);
    fputs("</h1>\n<dl>\n", out);
    list_facts(run->summary, write_fact, out);
    fputs("</dl>\n<div class=\"pair\">\n", out);
    chart frame = {.out = out,
                   .width = run->losses.count && run->scores.count ? HALF_WIDTH : WIDTH,
                   .height = 220,
                   .x_end = json_number_value(json_object_get(run->summary, "step"))};
    write_curve(out, "Training loss", "", &run->losses, frame);
    write_curve(out, "Validation ", run->score_name, &run->scores, frame);
    fputs("</div>\n", out);
    bool has_rate = false;
    for (size_t i = 0; i < rates->count; i++)
        has_rate |= !isnan(rates->data[i].y);
    if (has_rate) {
        frame = by_time(out, 170, run);
        fprintf(out, "<h2>Throughput<small>%s a second, by time</small></h2>\n",
                run->samples_per_step > 0 ? "samples" : "steps");
        chart_begin(&frame, rates);
        chart_end(&frame);
    }
    write_timeline(out, run);
    write_incidents(out, run);
    fputs("</html>\n", out);
}

static covey_status save_page(const char *folder, const history *run, const char *path)
{
    char whole[CV_PATH_MAX];
    series rates = {0};
    char *text = NULL;
    size_t bytes = 0;
    const char *name = realpath(folder, whole) ? strrchr(whole, '/') + 1 : folder;
    covey_status status = find_rates(run, &rates);
    FILE *out = status == COVEY_OK ? open_memstream(&text, &bytes) : NULL;
    if (out)
        write_page(out, name, run, &rates);
    if (!out || fclose(out) != 0)
        status = cv_fail(COVEY_ERR_MEMORY, "out of memory for the report");
    CV_THEN(status, cv_file_replace(path, text, bytes));
    free(text);
    free(rates.data);
    return status;
}

/* A mistyped --out must not overwrite a model. */
static covey_status choose_path(const char *folder, const char *given, char *path)
{
    const char *ending = given ? strrchr(given, '.') : NULL;
    if (!given)
        return cv_path(path, "%s/" REPORT_FILE, folder);
    if (cv_path_exists(given) && (!ending || strncmp(ending, ".htm", 4) != 0))
        return cv_fail(COVEY_ERR_ARGUMENT, "--out %s exists, and is no .html file", given);
    return cv_path(path, "%s", given);
}

int report_command(char **words)
{
    const char *folder = NULL;
    const char *given = NULL;
    const flag flags[] = {{"RUN", NULL, FLAG_TEXT, &folder, "a run's folder"},
                          {"--out", "FILE", FLAG_TEXT, &given, "the page (RUN/report.html)"},
                          {0}};
    syntax form = {
        "report",
        "Writes a run's loss, scores, throughput, goodput, workers, faults and checkpoints as\n"
        "one HTML page, and prints its path.",
        {flags}};
    history run = {0};
    char path[CV_PATH_MAX];
    covey_status status = parse_flags(&form, words);
    CV_THEN(status, choose_path(folder, given, path));
    CV_THEN(status, history_read(folder, &run));
    CV_THEN(status, save_page(folder, &run, path));
    if (status == COVEY_OK)
        puts(path);
    history_free(&run);
    return conclude(status);
}
