/* Model files. A safetensors file is read as it is, and any other input as edits to what a sound
 * linear model says of its data, and a graph model of its network. */
#include "support.h"

#include "io/safetensors.h"
#include "train/data/read.h"
#include "train/gnn/file.h"
#include "train/linear/model.h"

static void predict(cv_linear_model *model)
{
    cv_read_options options = {.reading.scratch_folder = ".", .index_base = -1};
    cv_rows rows = {0};
    cv_row_ids ids = {0};
    double *outputs;
    fuzz_require(CV_NEW(outputs, model->outputs));
    fuzz_require(cv_rows_create(".", NULL, &rows));
    if (fuzz_accepts(cv_read_for_prediction("rows.csv", &options, &model->schema, &ids, &rows)))
        for (size_t row = 0; row < rows.count; row++)
            fuzz_accepts(cv_linear_score(model, &rows, row, outputs));
    cv_rows_close(&rows);
    free(ids.texts.data);
    free(outputs);
}

static void load(const char *path)
{
    cv_safetensors file = {0};
    cv_linear_model linear = {0};
    cv_gnn_model sage = {0};
    if (fuzz_accepts(cv_safetensors_open(path, &file))) {
        if (fuzz_accepts(cv_linear_load(&file, &linear)))
            predict(&linear);
        fuzz_accepts(cv_gnn_load(&file, &sage));
    }
    cv_linear_free(&linear);
    cv_gnn_model_free(&sage);
    cv_safetensors_close(&file);
}

static void write_edited(const char *path, const char *member, const uint8_t *data, size_t size)
{
    cv_safetensors file = {0};
    cv_tensor tensors[64] = {0};
    size_t count = 0;
    fuzz_require(cv_safetensors_open(path, &file));
    json_t *said = json_loads(cv_safetensors_text(&file, member), 0, NULL);
    for (fuzz_edit edit; fuzz_next_edit(&data, &size, &edit);)
        fuzz_edit_json(said, edit);
    char *text = json_dumps(said, JSON_COMPACT);
    json_object_set_new(file.metadata, member, json_string(text));
    json_object_del(file.metadata, "checksum");
    for (void *at = json_object_iter(file.header); at;
         at = json_object_iter_next(file.header, at)) {
        size_t dimensions = json_array_size(json_object_get(json_object_iter_value(at), "shape"));
        snprintf(tensors[count].name, sizeof tensors->name, "%s", json_object_iter_key(at));
        tensors[count].is_stacked = dimensions == 3;
        if (dimensions)
            fuzz_require(cv_safetensors_find(&file, &tensors[count++]));
    }
    fuzz_require(cv_safetensors_write("input", file.metadata, tensors, count));
    free(text);
    json_decref(said);
    cv_safetensors_close(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > 8 && data[8] == '{') {
        fuzz_write("input", data, size);
    } else {
        write_edited("gat/model.safetensors", "network", data, size);
        load("input");
        write_edited("linear/model.safetensors", "data", data, size);
    }
    load("input");
    return 0;
}
