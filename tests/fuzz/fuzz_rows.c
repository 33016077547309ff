/* The readers of LIBSVM, delimited text and .npy, compressed or not, as the trainers use them. */
#include "support.h"

#include "train/data/read.h"

static void check_rows(const cv_schema *schema, const cv_rows *rows)
{
    for (size_t i = 0; i < rows->starts[rows->count]; i++)
        if (rows->nonzeros[i].index >= schema->width)
            abort();
}

/* What a model stores of the file must read it again. */
static void read_again(const cv_read_options *options, cv_schema *schema)
{
    cv_schema stored = {0};
    cv_rows rows = {0};
    const char *text = "";
    fuzz_require(cv_schema_describe(schema, &text));
    fuzz_require(cv_schema_parse(text, "the model", &stored));
    fuzz_require(cv_rows_create(".", NULL, &rows));
    if (fuzz_accepts(cv_read_held_out("input", NULL, COVEY_SPLIT_TEST, options, &stored, &rows)))
        check_rows(&stored, &rows);
    cv_rows_close(&rows);
    cv_row_ids ids = {0};
    fuzz_require(cv_rows_create(".", NULL, &rows));
    if (fuzz_accepts(cv_read_for_prediction("input", options, &stored, &ids, &rows)))
        check_rows(&stored, &rows);
    free(ids.texts.data);
    cv_rows_close(&rows);
    cv_schema_free(&stored);
}

static void ignore(void *context, const char *message)
{
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cv_read_options options = {.reading = {.scratch_folder = ".", .note = ignore},
                               .index_base = -1,
                               .most_numeric_classes = 32};
    cv_schema schema = {0};
    cv_rows rows = {0};
    fuzz_write("input", data, size);
    fuzz_require(cv_rows_create(".", NULL, &rows));
    if (fuzz_accepts(cv_read_training_file("input", &options, &schema, &rows))) {
        check_rows(&schema, &rows);
        read_again(&options, &schema);
    }
    cv_rows_close(&rows);
    cv_schema_free(&schema);
    return 0;
}
