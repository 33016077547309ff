#include "train/data/reader.h"

#include <ctype.h>
#include <math.h>

static const char *const label_names[] = {"label",  "labels", "class", "class_label",
                                          "target", "y",      NULL};
static const char *const id_names[] = {"id", "row_id", "index", NULL};
static const char *const role_flags[] = {"--label-column", "--weight-column", "--group-column"};

static covey_status choose_roles(cv_reader *reader, const cv_csv *csv)
{
    size_t *label = &reader->role_positions[CV_ROLE_LABEL];
    for (int role = 0; role < CV_ROLES; role++)
        if (reader->options->role_columns[role])
            CV_TRY(cv_csv_pick(csv, role_flags[role], reader->options->role_columns[role],
                               &reader->role_positions[role]));
    if (*label == CV_NO_COLUMN)
        *label = cv_csv_find(csv, label_names);
    if (*label != CV_NO_COLUMN)
        return COVEY_OK;
    *label = csv->layout.width - 1;
    const char *name = cv_csv_name(csv, *label);
    cv_reader_note(reader, "%s: taking the labels from column %zu%s%s; --label-column changes that",
                   reader->path, *label + 1, name[0] ? ", " : "", name);
    return COVEY_OK;
}

static covey_status list_features(const cv_reader *reader, const cv_csv *csv, cv_uint32s *columns)
{
    if (reader->options->feature_columns)
        return cv_csv_pick_list(csv, "--feature-columns", reader->options->feature_columns,
                                columns);
    size_t id = cv_csv_find(csv, id_names);
    if (id != CV_NO_COLUMN && !cv_csv_is_distinct(csv, id))
        id = CV_NO_COLUMN;
    if (id != CV_NO_COLUMN && id != reader->role_positions[CV_ROLE_LABEL])
        cv_reader_note(reader, "%s: not using column \"%s\"; --feature-columns picks features",
                       reader->path, cv_csv_name(csv, id));
    for (size_t column = 0; column < csv->layout.width; column++)
        if (column != id && !cv_csv_is_index(csv, column))
            CV_TRY(CV_PUSH(*columns, (uint32_t)column));
    return COVEY_OK;
}

static cv_field_kind kind_of(const char *text)
{
    if (cv_is_missing(text))
        return CV_FIELD_EMPTY;
    if (cv_is_number(text))
        return CV_FIELD_NUMBER;
    bool is_date = cv_parse_date(text, CV_DAY_FIRST, &(int64_t){0}) ||
                   cv_parse_date(text, CV_MONTH_FIRST, &(int64_t){0});
    return is_date ? CV_FIELD_TIME : CV_FIELD_TEXT;
}

/* Like 1,234.5, $12 or 30%: a quantity, which would make a poor category. */
static bool is_formatted_number(const char *text)
{
    text += strspn(text, "+-$");
    size_t digits = strspn(text, "0123456789");
    size_t length = strspn(text, "0123456789.,' ");
    return digits && (!text[length] || strcmp(text + length, "%") == 0);
}

/* Like 5/4/23 or (1.09). A range such as 10-19 is a fine category, but then it recurs. */
static bool is_lone_figure(const cv_csv *csv, size_t row, size_t column)
{
    const char *text = cv_csv_early_text(csv, row, column);
    for (const char *at = text; *at; at++)
        if (isalpha((unsigned char)*at))
            return false;
    for (size_t other = 0; other < row; other++)
        if (strcmp(text, cv_csv_early_text(csv, other, column)) == 0)
            return false;
    return csv->layout.row_count >= 10 && strpbrk(text, "0123456789");
}

static covey_status settle_kind(const cv_reader *reader, const cv_csv *csv, cv_field *field)
{
    size_t counts[CV_FIELD_TEXT + 1] = {0};
    size_t figures = 0;
    const char *example = "";
    for (size_t row = 0; row < csv->layout.row_count; row++) {
        const char *text = cv_csv_early_text(csv, row, field->position);
        cv_field_kind kind = kind_of(text);
        counts[kind]++;
        if (kind == CV_FIELD_TEXT &&
            (is_formatted_number(text) || is_lone_figure(csv, row, field->position)) &&
            figures++ == 0)
            example = text;
    }
    if (cv_csv_is_numeric(csv, field->position))
        field->kind = CV_FIELD_NUMBER;
    else if (counts[CV_FIELD_TIME] > counts[CV_FIELD_TEXT])
        field->kind = CV_FIELD_TIME;
    else if (counts[CV_FIELD_EMPTY] < csv->layout.row_count)
        field->kind = CV_FIELD_TEXT;
    if (field->kind != CV_FIELD_TEXT || 2 * figures <= counts[CV_FIELD_TEXT])
        return COVEY_OK;
    return cv_fail(COVEY_ERR_INPUT,
                   "%s: column %zu holds values such as \"%.40s\"; save them as plain numbers or "
                   "as dates like "
                   "2024-01-31, or name the column in --text-columns",
                   reader->path, field->position + 1, example);
}

static covey_status learn_fields(cv_reader *reader, const cv_csv *csv, cv_uint32s *columns)
{
    cv_schema *schema = reader->learned;
    CV_TRY(choose_roles(reader, csv));
    CV_TRY(list_features(reader, csv, columns));
    CV_TRY(cv_reader_choose_fields(reader, csv->layout.width, columns));
    columns->count = 0;
    if (reader->options->text_columns)
        CV_TRY(cv_csv_pick_list(csv, "--text-columns", reader->options->text_columns, columns));
    for (cv_field *field = schema->fields.data; field < schema->fields.data + schema->width;
         field++) {
        CV_TRY(CV_ARENA_COPY(&schema->arena, field->name, cv_csv_name(csv, field->position)));
        for (size_t i = 0; i < columns->count; i++)
            if (columns->data[i] == field->position)
                field->kind = CV_FIELD_TEXT;
        if (field->kind != CV_FIELD_TEXT)
            CV_TRY(settle_kind(reader, csv, field));
    }
    for (cv_field *role = schema->roles; role < schema->roles + CV_ROLES; role++)
        if (role->position != CV_NO_COLUMN)
            CV_TRY(CV_ARENA_COPY(&schema->arena, role->name, cv_csv_name(csv, role->position)));
    return COVEY_OK;
}

/* A column in its old place comes first, since a header may repeat a name. */
static covey_status find_column(const cv_reader *reader, const cv_csv *csv, const cv_field *field,
                                size_t *position)
{
    bool in_place = field->position < csv->layout.width &&
                    strcmp(cv_csv_name(csv, field->position), field->name) == 0;
    *position = in_place ? field->position : cv_csv_find(csv, CV_NAMES(field->name));
    if (*position != CV_NO_COLUMN)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_MISMATCH,
                   "%s: there is no column \"%.100s\", which the training file had", reader->path,
                   field->name);
}

static covey_status match_fields(cv_reader *reader, const cv_csv *csv)
{
    const cv_schema *schema = reader->schema;
    if (!csv->layout.header || !schema->fields.data[schema->width - 1].name[0])
        return cv_reader_match_positions(reader, csv->layout.width);
    CV_TRY(CV_ARENA_NEW(&reader->arena, reader->positions, schema->width));
    for (size_t i = 0; i < schema->width; i++)
        CV_TRY(find_column(reader, csv, &schema->fields.data[i], &reader->positions[i]));
    for (int role = 0; reader->labelled && role < CV_ROLES; role++) {
        if (schema->roles[role].position == CV_NO_COLUMN)
            continue;
        covey_status status =
            find_column(reader, csv, &schema->roles[role], &reader->role_positions[role]);
        CV_TRY(role == CV_ROLE_WEIGHT ? COVEY_OK : status);
    }
    return COVEY_OK;
}

static covey_status read_category(cv_reader *reader, const cv_csv *csv, size_t index,
                                  uint32_t *number)
{
    const char *text = cv_csv_text(csv, reader->positions[index]);
    if (cv_is_spreadsheet_error(text))
        return cv_csv_fail(csv, "column %zu has %s where a value should be",
                           reader->positions[index] + 1, text);
    if (!reader->learned) {
        *number = cv_names_find(&reader->schema->fields.data[index].categories, text);
        return COVEY_OK;
    }
    CV_TRY(cv_names_add(&reader->learned->fields.data[index].categories, text, number));
    if (*number < CV_MAX_CATEGORIES)
        return COVEY_OK;
    return cv_csv_fail(
        csv, "column %zu has over %zu different values; leave it out with --feature-columns",
        reader->positions[index] + 1, CV_MAX_CATEGORIES);
}

static covey_status read_field(cv_reader *reader, cv_csv *csv, size_t index)
{
    const cv_field *field = &reader->schema->fields.data[index];
    size_t column = reader->positions[index];
    const char *text = cv_csv_text(csv, column);
    cv_row_nonzero nonzero = {(uint32_t)index, 0};
    uint32_t category = CV_NO_NAME;
    int64_t time;
    if (cv_is_missing(text))
        return COVEY_OK;
    if (field->kind == CV_FIELD_EMPTY && reader->learned)
        reader->learned->fields.data[index].kind = kind_of(text);
    if (field->kind == CV_FIELD_NUMBER) {
        if (cv_csv_float(csv, column, &nonzero.value) != COVEY_OK)
            return cv_fail(COVEY_ERR_INPUT, "%s%s", covey_last_error(),
                           reader->learned && kind_of(text) != CV_FIELD_NUMBER
                               ? "; if the column is text, name it in --text-columns"
                               : "");
    } else if (field->kind == CV_FIELD_TIME) {
        if (kind_of(text) != CV_FIELD_TIME)
            return cv_csv_fail(csv, "\"%.60s\" in column %zu is not a date such as 2024-01-31",
                               text, column + 1);
        CV_TRY(cv_csv_date(csv, column, &time));
        nonzero.value = (float)time;
    } else {
        CV_TRY(read_category(reader, csv, index, &category));
        if (category == CV_NO_NAME) {
            cv_occurs(&reader->unknown, csv->row.line);
            return COVEY_OK;
        }
        nonzero.value = (float)category;
    }
    return CV_PUSH(reader->nonzeros, nonzero);
}

static covey_status read_roles(cv_reader *reader, cv_csv *csv)
{
    const size_t *columns = reader->role_positions;
    const char *label = cv_csv_text(csv, columns[CV_ROLE_LABEL]);
    int64_t line = csv->row.line;
    double number;
    float value;
    if (cv_parse_number(label, strchr(label, ',') ? ',' : '.', &number))
        CV_TRY(cv_csv_float(csv, columns[CV_ROLE_LABEL], &value));
    else
        number = NAN;
    CV_TRY(cv_labels_add(reader, line, label, number));
    if (columns[CV_ROLE_WEIGHT] != CV_NO_COLUMN) {
        CV_TRY(cv_csv_float(csv, columns[CV_ROLE_WEIGHT], &value));
        CV_TRY(cv_reader_add_weight(reader, line, value));
    }
    if (columns[CV_ROLE_GROUP] == CV_NO_COLUMN)
        return COVEY_OK;
    return cv_reader_add_group(reader, line, cv_csv_text(csv, columns[CV_ROLE_GROUP]));
}

/* In a column of words, None is as likely a class as any other. */
static bool lacks_label(const cv_reader *reader, const cv_csv *csv, bool labels_are_words)
{
    const char *label = cv_csv_text(csv, reader->role_positions[CV_ROLE_LABEL]);
    return cv_is_missing(label) && !(labels_are_words && strcmp(label, "None") == 0);
}

static void note_field(const cv_reader *reader, const cv_csv *csv, const cv_field *field)
{
    const char *gap = field->name[0] ? ", " : "";
    size_t categories = field->categories.offsets.count;
    if (categories >= 10 && 2 * categories > reader->rows->count)
        cv_reader_note(reader,
                       "%s: column %zu%s%s is text with %zu different values, so each is a "
                       "category that few rows share",
                       reader->path, field->position + 1, gap, field->name, categories);
    size_t merged = 0;
    double before = NAN;
    for (size_t row = 0; field->kind != CV_FIELD_TEXT && row < csv->layout.row_count; row++) {
        const char *text = cv_csv_early_text(csv, row, field->position);
        int64_t whole;
        double value = cv_parse_time(text, &whole) ? (double)whole : NAN;
        merged += value != before && (float)value == (float)before;
        before = value;
    }
    if (2 * merged > csv->layout.row_count)
        cv_reader_note(
            reader,
            "%s: column %zu%s%s has neighbouring values that 32-bit floats cannot tell apart; "
            "if they matter, subtract the first from all",
            reader->path, field->position + 1, gap, field->name);
}

static covey_status read_rows(cv_reader *reader, cv_csv *csv)
{
    bool labels_are_words =
        reader->labelled && !cv_csv_is_numeric(csv, reader->role_positions[CV_ROLE_LABEL]);
    for (;;) {
        bool found;
        CV_TRY(cv_csv_next(csv, &found));
        if (!found)
            break;
        if (reader->labelled && lacks_label(reader, csv, labels_are_words)) {
            cv_occurs(&reader->unlabelled, csv->row.line);
            continue;
        }
        if (reader->labelled)
            CV_TRY(read_roles(reader, csv));
        reader->nonzeros.count = 0;
        for (size_t i = 0; i < reader->schema->width; i++)
            CV_TRY(read_field(reader, csv, i));
        CV_TRY(cv_reader_add_row(reader, reader->nonzeros.data, reader->nonzeros.count));
    }
    for (size_t i = 0; reader->learned && i < reader->schema->width; i++)
        note_field(reader, csv, &reader->schema->fields.data[i]);
    cv_csv_note(csv, reader->options->note);
    return COVEY_OK;
}

/* The names by which a row can be told to be the header: the usual ones, those of flags, and the
 * first of the training file. */
static void list_hints(const cv_reader *reader, const char **names, size_t room)
{
    const cv_schema *schema = reader->schema;
    size_t count = 0;
    for (const char *const *name = label_names; *name; name++)
        if (strcmp(*name, "y") != 0)
            names[count++] = *name;
    for (int role = 0; role < CV_ROLES; role++) {
        const char *name =
            reader->learned ? reader->options->role_columns[role] : schema->roles[role].name;
        if (name && name[0])
            names[count++] = name;
    }
    for (size_t i = 0; i < schema->fields.count && count + 1 < room; i++)
        if (schema->fields.data[i].name[0])
            names[count++] = schema->fields.data[i].name;
    names[count] = NULL;
}

covey_status cv_read_delimited(cv_reader *reader, cv_lines *lines)
{
    const char *names[32];
    cv_csv *csv;
    cv_uint32s columns = {0};
    list_hints(reader, names, CV_COUNT(names));
    CV_TRY(cv_csv_open(lines, &(cv_header_hints){(cv_header)reader->options->header, names, true},
                       &csv));
    if (csv->layout.header_guessed)
        cv_reader_note(reader, "%s: taking the first row as %s; --header changes that",
                       reader->path, csv->layout.header ? "the header" : "data");
    covey_status status =
        reader->learned ? learn_fields(reader, csv, &columns) : match_fields(reader, csv);
    CV_THEN(status, read_rows(reader, csv));
    free(columns.data);
    cv_csv_close(csv);
    return status;
}
