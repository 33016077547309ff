#include "train/data/read.h"

#include "train/data/reader.h"

static covey_status check_format(const cv_reader *reader, bool is_libsvm)
{
    const cv_read_options *options = reader->options;
    bool names_columns = options->feature_columns || options->text_columns;
    for (int role = 0; role < CV_ROLES; role++)
        names_columns |= options->role_columns[role] != NULL;
    if (reader->learned && is_libsvm && names_columns)
        return cv_fail(COVEY_ERR_ARGUMENT, "%s: a LIBSVM file has no columns for a flag to name",
                       reader->path);
    if (reader->learned && !is_libsvm && options->index_base >= 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "%s: --index-base is for LIBSVM files", reader->path);
    if (reader->learned)
        reader->learned->is_libsvm = is_libsvm;
    if (reader->schema->is_libsvm == is_libsvm)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_MISMATCH, "%s is %sLIBSVM text, and the training file was%s",
                   reader->path, is_libsvm ? "" : "not ", is_libsvm ? " not" : "");
}

/* A row of LIBSVM whose values are all zero is a label alone, so a file may show no pair at first.
 */
static covey_status detect_libsvm(const cv_reader *reader, cv_lines *lines, bool *is_libsvm)
{
    const char *line = "";
    size_t length = 0;
    CV_TRY(cv_libsvm_detect(lines, is_libsvm));
    if (*is_libsvm || reader->learned || !reader->schema->is_libsvm)
        return COVEY_OK;
    cv_lines_mark(lines);
    CV_TRY(cv_lines_next(lines, &line, &length));
    size_t word = line ? strcspn(line, " \t,;|") : 0;
    *is_libsvm = line && !line[word + strspn(line + word, " \t")];
    cv_lines_rewind(lines);
    return COVEY_OK;
}

static covey_status read_any(cv_reader *reader)
{
    cv_source source;
    CV_TRY(cv_source_open(reader->path, &source));
    if (cv_npy_is(source.start, source.peeked)) {
        covey_status status = check_format(reader, false);
        CV_THEN(status, cv_read_npy(reader, &source));
        cv_source_close(&source);
        return status;
    }
    cv_lines *lines;
    bool is_libsvm = false;
    CV_TRY(cv_lines_open(&source, &lines));
    covey_status status = detect_libsvm(reader, lines, &is_libsvm);
    CV_THEN(status, check_format(reader, is_libsvm));
    if (status == COVEY_OK)
        return (is_libsvm ? cv_read_libsvm : cv_read_delimited)(reader, lines);
    cv_lines_close(lines);
    return status;
}

static covey_status conclude(cv_reader *reader)
{
    if (reader->rows->count == 0)
        return cv_fail(COVEY_ERR_INPUT, "%s: the file has no rows%s", reader->path,
                       reader->unlabelled.count ? " with a label" : " of data");
    if (reader->unlabelled.count)
        cv_reader_note(reader,
                       "%s:%" PRId64 ": leaving out this row and %zu more that have no label",
                       reader->path, reader->unlabelled.first_line, reader->unlabelled.count - 1);
    if (reader->unknown.count)
        cv_reader_note(reader, "%s:%" PRId64 ": this and %zu more %s", reader->path,
                       reader->unknown.first_line, reader->unknown.count - 1,
                       reader->schema->is_libsvm
                           ? "values have an index above the training file's, and are left out"
                           : "values are unlike any in their column of the training file, and "
                             "count as missing");
    if (reader->labelled)
        CV_TRY(cv_labels_end(reader));
    return cv_rows_seal(reader->rows);
}

static covey_status read_file(cv_reader *reader)
{
    for (int role = 0; role < CV_ROLES; role++)
        reader->role_positions[role] = CV_NO_COLUMN;
    covey_status status = read_any(reader);
    CV_THEN(status, conclude(reader));
    free(reader->nonzeros.data);
    free(reader->spellings.data);
    free(reader->codes.data);
    free(reader->numbers.data);
    cv_names_free(&reader->groups);
    cv_names_free(&reader->label_names);
    cv_arena_free(&reader->arena);
    return status;
}

covey_status cv_read_training_file(const char *path, const cv_read_options *options,
                                   cv_schema *schema, cv_rows *rows)
{
    for (int role = 0; role < CV_ROLES; role++)
        schema->roles[role] = (cv_field){.name = "", .position = CV_NO_COLUMN};
    return read_file(
        &(cv_reader){path, options, schema, schema, true, rows, .use = options->labels});
}

covey_status cv_read_other_file(const char *path, const cv_read_options *options,
                                const cv_schema *schema, bool labelled, cv_rows *rows)
{
    cv_label_use use = schema->classes.count ? CV_LABELS_CLASSES : CV_LABELS_NUMBERS;
    return read_file(&(cv_reader){path, options, schema, NULL, labelled, rows, .use = use});
}
