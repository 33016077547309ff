#include "commands.h"
#include "console.h"
#include "flags.h"

#include "base/file.h"
#include "io/number.h"
#include "train/sage/gradient.h"
#include "train/sage/infer.h"
#include "train/sage/trainer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* Text that a spreadsheet would run as a formula gets a leading apostrophe. */
static void print_field(const char *text, bool raw, size_t *guarded)
{
    double number;
    bool formula =
        !raw && text[0] && strchr("=+-@\t\r", text[0]) && !cv_parse_number(text, '.', &number);
    bool quoted =
        strpbrk(text, ",\"\r\n") || text[0] == ' ' || (text[0] && text[strlen(text) - 1] == ' ');
    *guarded += formula;
    fputs(quoted ? "\"" : "", stdout);
    fputs(formula ? "'" : "", stdout);
    for (; *text; text++) {
        if (*text == '"')
            putchar('"');
        putchar(*text);
    }
    fputs(quoted ? "\"," : ",", stdout);
}

static covey_status print_rows(covey_graph *graph, const cv_sage_model *model, float *const *rows,
                               bool raw)
{
    size_t classes = model->shape.layers[model->shape.depth - 1].out;
    int64_t count = covey_graph_node_type(graph, 0)->count;
    const char *name;
    for (int64_t id = 0; id < count; id++) {
        CV_TRY(covey_graph_node_name(graph, 0, id, &name));
        if (!rows[id] || !isfinite(cv_softmax(rows[id], classes)))
            return cv_fail(COVEY_ERR_NUMERIC,
                           "the model's output for node %" PRId64 " is not finite", id);
    }
    size_t guarded = 0;
    puts("id,label,probability");
    for (int64_t id = 0; id < count; id++) {
        size_t best = cv_best_class(rows[id], classes);
        CV_TRY(covey_graph_node_name(graph, 0, id, &name));
        if (name)
            print_field(name, raw, &guarded);
        else
            printf("%" PRId64 ",", id);
        print_field(model->class_names[best], raw, &guarded);
        printf("%.6g\n", (double)rows[id][best]);
    }
    if (guarded)
        say("note: %zu fields that a spreadsheet would run as formulas got a leading apostrophe; "
            "--raw leaves them as they are",
            guarded);
    return COVEY_OK;
}

static covey_status predict(const local_graph *opened, const char *data, bool raw,
                            cv_sage_model *model)
{
    const covey_node_type *nodes = covey_graph_node_type(opened->graph, 0);
    CV_TRY(cv_sage_check_graph(opened->graph, data));
    if ((size_t)nodes->features != model->shape.layers[0].in)
        return cv_fail(COVEY_ERR_MISMATCH,
                       "%s: the nodes have %d features, and the model takes %zu (for LIBSVM, see "
                       "import's --feature-count)",
                       data, nodes->features, model->shape.layers[0].in);
    float **rows;
    cv_sage_logits logits;
    CV_TRY(CV_ARENA_NEW(&model->arena, rows, (size_t)nodes->count));
    CV_TRY(cv_sage_infer(opened->group, opened->graph, &model->shape, model->parameters, false,
                         &logits));
    float *row = logits.values;
    for (size_t part = 0; part < logits.part_count; part++)
        for (size_t i = 0; i < logits.parts[part].count; i++, row += logits.stride)
            rows[logits.parts[part].ids[i]] = row;
    covey_status status = print_rows(opened->graph, model, rows, raw);
    free(logits.values);
    return status;
}

static covey_status load_model(const char *run, cv_sage_model *model)
{
    char path[CV_PATH_MAX];
    const char *ending = strrchr(run, '.');
    if (ending && strcmp(ending, ".safetensors") == 0)
        return cv_sage_load(run, model);
    CV_TRY(cv_path(path, "%s/" CV_SAGE_MODEL_FILE, run));
    if (!cv_path_exists(path))
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: there is no " CV_SAGE_MODEL_FILE " here; give the --out "
                       "folder of a finished `covey train`",
                       run);
    return cv_sage_load(path, model);
}

int predict_command(char **words)
{
    const char *run = "";
    const char *data = "";
    int64_t threads = 0;
    bool raw = false;
    const flag flags[] = {
        {"RUN", NULL, FLAG_TEXT, &run, "the folder of a finished run, or its model file"},
        {"DATA", NULL, FLAG_TEXT, &data, "a graph with the features that the model was trained on"},
        {"--raw", NULL, FLAG_SWITCH, &raw, "do not guard text such as =x or @x from spreadsheets"},
        {"--threads", "T", FLAG_INTEGER, &threads, "threads (all cores)", 1, COVEY_MAX_THREADS},
        {0}};
    syntax form = {"predict",
                   "Prints each node's most likely label, from all its neighbours, as CSV.",
                   {flags}};
    cv_sage_model model = {0};
    local_graph opened = {0};
    covey_status status = parse_flags(&form, words);
    CV_THEN(status, load_model(run, &model));
    CV_THEN(status, local_graph_open(data, (int)threads, &opened));
    CV_THEN(status, predict(&opened, data, raw, &model));
    local_graph_close(&opened);
    cv_arena_free(&model.arena);
    return conclude(status);
}
