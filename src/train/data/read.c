#include "train/data/reader.h"

#include "io/io.h"

#define STOP_CHECK_ROWS 4096

covey_status cv_reader_add_row(cv_reader *reader, const cv_sparse_entry *entries, size_t count)
{
    bool (*is_stopped)(void) = reader->options->is_stopped;
    if (reader->rows->count % STOP_CHECK_ROWS == 0 && is_stopped && is_stopped())
        return cv_fail(COVEY_STOPPED, "stopped while reading %s", reader->path);
    return cv_rows_add(reader->rows, entries, count);
}

covey_status cv_reader_add_weight(cv_reader *reader, int64_t line, float weight)
{
    if (!(weight >= 0))
        return cv_fail(COVEY_ERR_INPUT,
                       "%s:%" PRId64 ": the row's weight is %g, and must be 0 or more",
                       reader->path, line, (double)weight);
    return cv_rows_append(reader->rows, CV_ROW_WEIGHTS, &weight, sizeof weight);
}

covey_status cv_reader_add_group(cv_reader *reader, int64_t line, const char *name)
{
    uint32_t group;
    if (!name[0])
        return cv_fail(COVEY_ERR_INPUT, "%s:%" PRId64 ": the row has no group, and others have",
                       reader->path, line);
    CV_TRY(cv_names_add(&reader->groups, name, &group));
    return cv_rows_append(reader->rows, CV_ROW_GROUPS, &group, sizeof group);
}

static bool has_role(const size_t *role_positions, size_t column)
{
    for (int role = 0; role < CV_ROLES; role++)
        if (role_positions[role] == column)
            return true;
    return false;
}

covey_status cv_reader_choose_fields(cv_reader *reader, size_t columns, const cv_uint32s *chosen)
{
    cv_schema *schema = reader->learned;
    const size_t *roles = reader->role_positions;
    bool *wanted;
    if (roles[CV_ROLE_LABEL] == roles[CV_ROLE_WEIGHT] ||
        roles[CV_ROLE_LABEL] == roles[CV_ROLE_GROUP])
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "%s: column %zu holds the labels, and cannot have another use", reader->path,
                       roles[CV_ROLE_LABEL] + 1);
    CV_TRY(CV_ARENA_NEW(&reader->arena, wanted, columns));
    CV_TRY(CV_ARENA_NEW(&reader->arena, reader->positions, columns));
    for (size_t i = 0; chosen && i < chosen->count; i++)
        wanted[chosen->data[i]] = true;
    for (size_t column = 0; column < columns; column++) {
        if ((chosen && !wanted[column]) || has_role(roles, column))
            continue;
        reader->positions[schema->fields.count] = column;
        CV_TRY(CV_PUSH(schema->fields, ((cv_field){"", column})));
    }
    for (int role = 0; role < CV_ROLES; role++)
        schema->roles[role].position = roles[role];
    schema->file_columns = columns;
    schema->width = schema->fields.count;
    if (schema->width == 0)
        return cv_fail(
            COVEY_ERR_INPUT,
            "%s: no column is left for features; part columns by a comma, semicolon, tab, "
            "bar or blank",
            reader->path);
    return COVEY_OK;
}

covey_status cv_reader_match_positions(cv_reader *reader, size_t columns)
{
    const cv_schema *schema = reader->schema;
    size_t label = schema->roles[CV_ROLE_LABEL].position;
    bool is_whole = columns == schema->file_columns;
    bool lacks_label = columns + 1 == schema->file_columns;
    if (!is_whole && (reader->labelled || (!lacks_label && columns != schema->width)))
        return cv_fail(
            COVEY_ERR_MISMATCH,
            "%s has %zu columns, and the training file had %zu; without a header in both, "
            "they must be the same%s",
            reader->path, columns, schema->file_columns,
            reader->labelled ? "" : ", with or without the labels");
    CV_TRY(CV_ARENA_NEW(&reader->arena, reader->positions, schema->width));
    for (size_t i = 0; i < schema->width; i++) {
        size_t position = schema->fields.data[i].position;
        reader->positions[i] = is_whole      ? position
                               : lacks_label ? position - (position > label)
                                             : i;
    }
    for (int role = 0; reader->labelled && role < CV_ROLES; role++)
        reader->role_positions[role] = schema->roles[role].position;
    return COVEY_OK;
}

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
    cv_source *source;
    const unsigned char *start;
    CV_TRY(cv_source_open(reader->path, &source));
    size_t peeked = cv_source_peek(source, &start);
    if (cv_npy_is(start, peeked)) {
        covey_status status = check_format(reader, false);
        CV_THEN(status, cv_read_npy(reader, source));
        cv_source_close(source);
        return status;
    }
    cv_lines *lines;
    bool is_libsvm = false;
    CV_TRY(cv_lines_open(source, &lines));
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
    free(reader->entries.data);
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
        schema->roles[role] = (cv_field){"", CV_NO_COLUMN};
    return read_file(
        &(cv_reader){path, options, schema, schema, true, rows, .use = options->labels});
}

covey_status cv_read_other_file(const char *path, const cv_read_options *options,
                                const cv_schema *schema, bool labelled, cv_rows *rows)
{
    cv_label_use use = schema->classes.count ? CV_LABELS_CLASSES : CV_LABELS_NUMBERS;
    return read_file(&(cv_reader){path, options, schema, NULL, labelled, rows, .use = use});
}
