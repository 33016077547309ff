#include "predict/prediction.h"

#include "commands.h"
#include "console.h"
#include "flags.h"
#include "launch/launcher.h"

#include "train/train.h"

#include <sys/stat.h>

static bool ends_in(const char *path, const char *ending)
{
    const char *dot = strrchr(path, '.');
    return dot && strcmp(dot, ending) == 0;
}

static covey_status find_model(const char *run, char *path)
{
    const char *files[] = {CV_MODEL_FILE, CV_BOOST_MODEL_FILE};
    for (size_t i = 0; i < CV_COUNT(files); i++) {
        CV_TRY(cv_path(path, "%s/%s", run, files[i]));
        if (cv_path_exists(path))
            return COVEY_OK;
    }
    if (ends_in(run, ".safetensors") || ends_in(run, ".json"))
        return cv_path(path, "%s", run);
    return cv_fail(COVEY_ERR_INPUT,
                   "%s: there is no " CV_MODEL_FILE " or " CV_BOOST_MODEL_FILE
                   " here; give the --out folder of a "
                   "finished `covey train`",
                   run);
}

static covey_status check_target(const prediction *request, const char *model)
{
    const char *inputs[] = {request->data, request->pairs, model};
    struct stat target;
    struct stat input;
    if (!request->out.path || stat(request->out.path, &target) != 0)
        return COVEY_OK;
    if (!S_ISREG(target.st_mode))
        return cv_fail(COVEY_ERR_ARGUMENT, "--out %s is there already, and is no plain file",
                       request->out.path);
    for (size_t i = 0; i < CV_COUNT(inputs); i++)
        if (inputs[i] && stat(inputs[i], &input) == 0 && input.st_dev == target.st_dev &&
            input.st_ino == target.st_ino)
            return cv_fail(COVEY_ERR_ARGUMENT, "--out would replace %s; choose another file",
                           inputs[i]);
    return COVEY_OK;
}

/* Sets `model` to the path of the model's file. */
static covey_status parse(char **words, prediction *request, char *model)
{
    const char *run = "";
    const char *folder = getenv("TMPDIR");
    *request = (prediction){
        .workers = 1, .reading = {.scratch_folder = folder ? folder : "/tmp", .note = say_note}};
    const flag flags[] = {
        {"RUN", NULL, FLAG_TEXT, &run, "the folder of a finished run, or its model file"},
        {"DATA", NULL, FLAG_TEXT, &request->data,
         "a graph or a table like the one that it was trained on"},
        {"--pairs", "FILE", FLAG_TEXT, &request->pairs,
         "score these pairs of nodes with a link model"},
        {"--top", "K", FLAG_INTEGER, &request->top, "give each source's K best new targets", 1,
         CV_MOST_RANKS},
        {"--hidden", NULL, FLAG_SWITCH, &request->hidden, "print the nodes' vectors"},
        {"--embeddings", NULL, FLAG_SWITCH, &request->embeddings, "print the learned embeddings"},
        {"--probabilities", NULL, FLAG_SWITCH, &request->out.has_all_classes,
         "add a column for every class"},
        {"--id-column", "NAME", FLAG_TEXT, &request->id_column,
         "the rows' own ids (id, or a name like customer_id), or none"},
        {"--out", "FILE", FLAG_TEXT, &request->out.path,
         "write CSV there, or Parquet to FILE.parquet"},
        HEADER_FLAG(request->reading),
        ENCODING_FLAG(request->reading),
        {"--raw", NULL, FLAG_SWITCH, &request->out.raw,
         "do not guard text such as =x or @x from spreadsheets"},
        {"-n", "WORKERS", FLAG_INTEGER, &request->workers, "processes that share a graph (1)", 1,
         MAX_WORKERS},
        {"--threads", "T", FLAG_INTEGER, &request->reading.threads,
         "per worker (its share of the cores)", 1, COVEY_MAX_THREADS},
        {0}};
    syntax form = {
        .command = "predict",
        .summary = "Prints CSV: each node's or row's label or quantity, or with a link model each "
                   "node's vector.",
        .lists = {flags}};
    CV_TRY(parse_flags(&form, words));
    CV_TRY(find_model(run, model));
    return check_target(request, model);
}

static covey_status predict_table(prediction *request, const char *path, const cv_safetensors *file)
{
    if (request->top || request->hidden)
        return cv_fail(COVEY_ERR_ARGUMENT, "--top and --hidden need a model of a graph");
    request->reading.threads *= request->workers;
    CV_TRY(answers_begin(&request->out));
    return answers_end(&request->out,
                       file->header ? predict_linear(request, file) : predict_boost(request, path));
}

static covey_status predict_graph(prediction *request, covey_group *group, cv_safetensors *file)
{
    covey_status status = covey_group_rank(group) == 0 ? answers_begin(&request->out) : COVEY_OK;
    status = cv_group_share_failure(group, status);
    CV_THEN(status, predict_gnn(request, group, file));
    return answers_end(&request->out, status);
}

int predict_command(char **words)
{
    prediction request;
    char path[CV_PATH_MAX];
    cv_safetensors file = {0};
    covey_group *group = NULL;
    covey_status status = parse(words, &request, path);
    if (status == COVEY_OK && !ends_in(path, ".json"))
        status = cv_safetensors_open(path, &file);
    bool is_table =
        !file.header || strcmp(cv_safetensors_text(&file, "covey_format"), CV_LINEAR_FORMAT) == 0;
    if (status == COVEY_OK && !is_table && request.workers > 1) {
        cv_safetensors_close(&file);
        return predict_on_workers(&request, words);
    }
    if (!is_table)
        CV_THEN(status, lone_group_create((int)request.reading.threads, &group));
    CV_THEN(status, is_table ? predict_table(&request, path, &file)
                             : predict_graph(&request, group, &file));
    covey_group_destroy(group);
    cv_safetensors_close(&file);
    return conclude(status);
}

int predict_worker_command(char **words)
{
    prediction request;
    char path[CV_PATH_MAX];
    cv_safetensors file = {0};
    covey_group *group = NULL;
    covey_status status = parse(words + (words[0] != NULL), &request, path);
    request.out.path = words[0];
    CV_THEN(status, worker_group_create((int)request.reading.threads, &group));
    CV_THEN(status, cv_safetensors_open(path, &file));
    CV_THEN(status, predict_graph(&request, group, &file));
    cv_safetensors_close(&file);
    return worker_conclude(group, status);
}
