#include "prediction.h"

#include "commands.h"
#include "console.h"
#include "flags.h"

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

static covey_status predict_from_tensors(prediction *request, const char *path)
{
    cv_safetensors file = {0};
    covey_status status = cv_safetensors_open(path, &file);
    bool is_linear = strcmp(cv_safetensors_text(&file, "covey_format"), CV_LINEAR_FORMAT) == 0;
    CV_THEN(status, is_linear ? predict_linear(request, &file) : predict_gnn(request, &file));
    cv_safetensors_close(&file);
    return status;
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

int predict_command(char **words)
{
    const char *run = "";
    const char *folder = getenv("TMPDIR");
    prediction request = {
        .reading = {.scratch_folder = folder ? folder : "/tmp", .note = say_note}};
    const flag flags[] = {
        {"RUN", NULL, FLAG_TEXT, &run, "the folder of a finished run, or its model file"},
        {"DATA", NULL, FLAG_TEXT, &request.data,
         "a graph or a table like the one that it was trained on"},
        {"--pairs", "FILE", FLAG_TEXT, &request.pairs,
         "score these pairs of nodes with a link model"},
        {"--embeddings", NULL, FLAG_SWITCH, &request.embeddings, "print the learned embeddings"},
        {"--probabilities", NULL, FLAG_SWITCH, &request.out.has_all_classes,
         "add a column for every class"},
        {"--id-column", "NAME", FLAG_TEXT, &request.id_column,
         "the rows' own ids (id, or a name like customer_id), or none"},
        {"--out", "FILE", FLAG_TEXT, &request.out.path,
         "write CSV there, or Parquet to FILE.parquet"},
        HEADER_FLAG(request.reading),
        ENCODING_FLAG(request.reading),
        {"--raw", NULL, FLAG_SWITCH, &request.out.raw,
         "do not guard text such as =x or @x from spreadsheets"},
        {"--threads", "T", FLAG_INTEGER, &request.reading.threads, "threads (all cores)", 1,
         COVEY_MAX_THREADS},
        {0}};
    syntax form = {
        .command = "predict",
        .summary = "Prints CSV: each node's or row's label or quantity, or with a link model each "
                   "node's vector.",
        .lists = {flags}};
    char path[CV_PATH_MAX];
    covey_status status = parse_flags(&form, words);
    CV_THEN(status, find_model(run, path));
    CV_THEN(status, check_target(&request, path));
    CV_THEN(status, answers_begin(&request.out));
    CV_THEN(status,
            (ends_in(path, ".json") ? predict_boost : predict_from_tensors)(&request, path));
    return conclude(answers_end(&request.out, status));
}
