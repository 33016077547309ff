#include "prediction.h"

#include "commands.h"
#include "console.h"
#include "flags.h"

#include "train/train.h"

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

int predict_command(char **words)
{
    const char *run = "";
    prediction request = {0};
    const flag flags[] = {
        {"RUN", NULL, FLAG_TEXT, &run, "the folder of a finished run, or its model file"},
        {"DATA", NULL, FLAG_TEXT, &request.data,
         "a graph or a file like the one that it was trained on"},
        {"--pairs", "FILE", FLAG_TEXT, &request.pairs,
         "score these pairs of nodes with a link model"},
        {"--embeddings", NULL, FLAG_SWITCH, &request.embeddings, "print the learned embeddings"},
        {"--header", "auto|yes|no", FLAG_CHOICE, &request.header,
         "whether text has a header (auto)"},
        {"--raw", NULL, FLAG_SWITCH, &request.out.raw,
         "do not guard text such as =x or @x from spreadsheets"},
        {"--threads", "T", FLAG_INTEGER, &request.threads, "threads (all cores)", 1,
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
    CV_THEN(status,
            (ends_in(path, ".json") ? predict_boost : predict_from_tensors)(&request, path));
    csv_end(&request.out);
    return conclude(status);
}
