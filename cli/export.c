/* `covey export` writes a model from a Python state's newest checkpoint as safetensors. */
#include "commands.h"
#include "console.h"
#include "flags.h"

#include "checkpoint/checkpoint.h"
#include "elastic/elastic.h"
#include "io/io.h"

typedef struct export_job {
    const char *run;
    const char *name;
    const char *out;
    int64_t step;
    cv_bytes bytes;
    cv_python_state state;
    json_t *header;
    CV_VECTOR(cv_mapping) tensors; /* in the file's order */
    size_t total;
} export_job;

static void say_warning(void *context, const char *message)
{
    (void)context;
    say("warning: %s", message);
}

static covey_status load(export_job *job)
{
    char folder[CV_PATH_MAX];
    covey_store *store;
    covey_store_options options = COVEY_STORE_OPTIONS_INIT;
    options.warn = say_warning;
    CV_TRY(cv_path(folder, "%s/" CV_CHECKPOINTS_FOLDER, job->run));
    CV_TRY(covey_store_open(folder, &options, &store));
    json_t *pieces;
    covey_item item = {.name = "python", .data = &job->bytes, .bytes = CV_ITEM_GROWS};
    covey_status status = cv_store_load(store, &item, 1, INT64_MAX, &job->step, &pieces);
    covey_store_close(store);
    const char *table;
    json_t *segments;
    json_object_foreach(pieces, table, segments)
    {
        say("warning: the rows of the embedding \"%s\" are left out; look them up in Python",
            table);
    }
    json_decref(pieces);
    if (status == COVEY_ERR_MISMATCH && !strstr(covey_last_error(), "upgrade"))
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: its checkpoints are not a covey.State's; `covey train` leaves its "
                       "model in the run folder by itself",
                       job->run);
    CV_TRY(status);
    if (job->step < 0)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: there is no checkpoint; give the --out of `covey run`, or the state's "
                       "own folder",
                       job->run);
    cv_mapping bytes = {.data = job->bytes.data, .bytes = job->bytes.count};
    return cv_python_state_open(job->run, bytes, &job->state);
}

static bool is_tensor(const json_t *value)
{
    return strcmp(cv_python_kind(value), "tensor") == 0;
}

static bool is_model(const json_t *value)
{
    const json_t *pairs = cv_python_pairs(value);
    bool has_tensor = false;
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const json_t *pair = json_array_get(pairs, i);
        if (!json_is_string(json_array_get(pair, 0)))
            return false;
        has_tensor |= is_tensor(json_array_get(pair, 1));
    }
    return has_tensor;
}

/* Without --name it is the value "model", or else the only one that maps names to tensors. */
static covey_status choose(export_job *job, const json_t **pairs)
{
    json_t *values = json_object_get(job->state.header, "values");
    char list[CV_ERROR_MAX / 2] = "";
    const char *only = NULL;
    const char *name;
    json_t *value;
    json_object_foreach(values, name, value)
    {
        size_t used = strlen(list);
        if (!is_model(value))
            continue;
        only = used ? NULL : name;
        snprintf(list + used, sizeof list - used, "%s%s", used ? ", " : "", name);
    }
    if (!list[0])
        return cv_fail(COVEY_ERR_INPUT, "%s: the state holds no model", job->run);
    if (!job->name)
        job->name = only ? only : "model";
    if (!is_model(json_object_get(values, job->name)))
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "%s: the state has no model named \"%s\"; give --name with one of: %s",
                       job->run, job->name, list);
    *pairs = cv_python_pairs(json_object_get(values, job->name));
    return COVEY_OK;
}

/* States of version 1 have torch.compile's wrapper in their keys. */
static covey_status plain_key(const char *key, char *plain)
{
    static const char wrapper[] = "_orig_mod.";
    CV_TRY(cv_path(plain, "%s", key));
    for (char *at; (at = strstr(plain, wrapper));)
        memmove(at, at + strlen(wrapper), strlen(at + strlen(wrapper)) + 1);
    return COVEY_OK;
}

/* Adds those tensors whose values have `item_bytes` each. */
static covey_status add_tensors(export_job *job, const json_t *pairs, size_t item_bytes)
{
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        char key[CV_PATH_MAX];
        const json_t *value = json_array_get(json_array_get(pairs, i), 1);
        CV_TRY(plain_key(json_string_value(json_array_get(json_array_get(pairs, i), 0)), key));
        if (!is_tensor(value)) {
            if (item_bytes == 1)
                say("warning: %s is not a dense tensor, and is left out", key);
            continue;
        }
        cv_python_tensor tensor;
        CV_TRY(cv_python_tensor_read(&job->state, key, value, &tensor));
        if (tensor.item_bytes != item_bytes)
            continue;
        if (json_object_get(job->header, key))
            return cv_fail(COVEY_ERR_INPUT, "%s: the key %s is taken", job->run, key);
        json_int_t start = (json_int_t)job->total;
        job->total += tensor.values.bytes;
        json_t *described = json_pack("{ss sO s[II]}", "dtype", tensor.dtype, "shape", tensor.shape,
                                      "data_offsets", start, (json_int_t)job->total);
        if (json_object_set_new(job->header, key, described) != 0)
            return cv_fail(COVEY_ERR_MEMORY, "out of memory for a model's header");
        CV_TRY(CV_PUSH(job->tensors, tensor.values));
    }
    return COVEY_OK;
}

static covey_status write_contents(const export_job *job, cv_new_file *file)
{
    CV_TRY(cv_safetensors_write_header(job->header, file));
    for (size_t i = 0; i < job->tensors.count; i++)
        CV_TRY(cv_new_file_write(file, job->tensors.data[i].data, job->tensors.data[i].bytes));
    return COVEY_OK;
}

static covey_status export_model(export_job *job)
{
    const json_t *pairs = NULL;
    CV_TRY(load(job));
    CV_TRY(choose(job, &pairs));
    cv_decimal step = cv_decimal_of(job->step);
    /* Hugging Face's loaders ask for the format. */
    job->header = json_pack("{s{ss ss}}", "__metadata__", "format", "pt", "covey_step", step.text);
    /* The format allows no gaps, so only this order keeps every tensor aligned. */
    for (size_t item_bytes = 8; item_bytes > 0; item_bytes /= 2)
        CV_TRY(add_tensors(job, pairs, item_bytes));
    cv_new_file file;
    CV_TRY(cv_new_file_open(&file, job->out));
    CV_TRY(cv_new_file_close(&file, write_contents(job, &file)));
    printf("%zu tensor%s, %zu bytes, as of step %s\n", job->tensors.count,
           job->tensors.count == 1 ? "" : "s", job->total, step.text);
    return COVEY_OK;
}

int export_command(char **words)
{
    export_job job = {0};
    const flag flags[] = {
        {"RUN", NULL, FLAG_TEXT, &job.run, "the folder of a run, or of a covey.State"},
        {"--name", "VALUE", FLAG_TEXT, &job.name,
         "the model's name in the state, if it has several"},
        {"--out", "FILE", FLAG_TEXT, &job.out, "the safetensors file to write", .required = true},
        {0}};
    syntax form = {"export",
                   "Writes a model from a Python state's newest checkpoint, for PyTorch to load.",
                   {flags}};
    covey_status status = parse_flags(&form, words);
    CV_THEN(status, export_model(&job));
    json_decref(job.header);
    json_decref(job.state.header);
    free(job.tensors.data);
    free(job.bytes.data);
    return conclude(status);
}
