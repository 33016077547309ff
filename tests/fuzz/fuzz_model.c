/* Model files. A safetensors file is read as it is, and any other input as edits to what a sound
 * linear model says of its data. */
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

static void write_edited(const uint8_t *data, size_t size)
{
    cv_safetensors file = {0};
    cv_tensor tensors[] = {{"weight"}, {"bias"}, {"center"}};
    fuzz_require(cv_safetensors_open("linear/model.safetensors", &file));
    json_t *schema = json_loads(cv_safetensors_text(&file, "data"), 0, NULL);
    for (fuzz_edit edit; fuzz_next_edit(&data, &size, &edit);)
        fuzz_edit_json(schema, edit);
    char *text = json_dumps(schema, JSON_COMPACT);
    json_object_set_new(file.metadata, "data", json_string(text));
    json_object_del(file.metadata, "checksum");
    for (size_t i = 0; i < CV_COUNT(tensors); i++)
        fuzz_require(cv_safetensors_find(&file, &tensors[i]));
    fuzz_require(cv_safetensors_write("input", file.metadata, tensors, CV_COUNT(tensors)));
    free(text);
    json_decref(schema);
    cv_safetensors_close(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > 8 && data[8] == '{')
        fuzz_write("input", data, size);
    else
        write_edited(data, size);
    load("input");
    return 0;
}
