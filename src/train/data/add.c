/* What the readers of all formats do with a row, and with the columns of a file. */
#include "train/data/reader.h"

#define STOP_CHECK_ROWS 4096

covey_status cv_reader_add_row(cv_reader *reader, const cv_row_nonzero *nonzeros, size_t count)
{
    bool (*is_stopped)(void) = reader->options->is_stopped;
    if (reader->rows->count % STOP_CHECK_ROWS == 0 && is_stopped && is_stopped())
        return cv_fail(COVEY_STOPPED, "stopped while reading %s", reader->path);
    return cv_rows_add(reader->rows, nonzeros, count);
}

covey_status cv_reader_add_weight(cv_reader *reader, int64_t line, float weight)
{
    if (!(weight >= 0))
        return cv_fail_at(reader->path, line, "the row's weight is %g, and must be 0 or more",
                          (double)weight);
    return cv_rows_append(reader->rows, CV_ROW_WEIGHTS, &weight, sizeof weight);
}

covey_status cv_reader_add_group(cv_reader *reader, int64_t line, const char *name)
{
    uint32_t group;
    if (!name[0])
        return cv_fail_at(reader->path, line, "the row has no group, and others have");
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
