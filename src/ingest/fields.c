#include "ingest/fields.h"

#include "ingest/values.h"

#include <ctype.h>
#include <math.h>

void cv_fields_free(cv_fields *self)
{
    free(self->bindings);
    free(self->row.data);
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
static bool is_lone_figure(const cv_frame *frame, size_t row, size_t column)
{
    const char *text = cv_frame_early(frame, row, column)->text;
    for (const char *at = text; *at; at++)
        if (isalpha((unsigned char)*at))
            return false;
    for (size_t other = 0; other < row; other++)
        if (strcmp(text, cv_cell_text(cv_frame_early(frame, other, column))) == 0)
            return false;
    return frame->early_count >= 10 && strpbrk(text, "0123456789");
}

static covey_status settle_kind(const cv_frame *frame, cv_field *field)
{
    size_t column = field->position;
    size_t counts[CV_KIND_TEXT + 1] = {0};
    size_t figures = 0;
    const char *example = "";
    if (frame->format == &cv_npy_format || cv_column_is_numeric(frame, column)) {
        field->kind = CV_KIND_NUMBER;
        return COVEY_OK;
    }
    for (size_t row = 0; row < frame->early_count; row++) {
        const cv_cell *cell = cv_frame_early(frame, row, column);
        cv_kind kind = cv_cell_kind(cell);
        counts[kind]++;
        if (cell->type == CV_CELL_UNFIT)
            return cv_fail(COVEY_ERR_INPUT, "%s holds %s, which cannot be a feature",
                           cv_column_title(frame, column).text, cell->text);
        if (kind == CV_KIND_TEXT &&
            (is_formatted_number(cell->text) || is_lone_figure(frame, row, column)) && !figures++)
            example = cell->text;
    }
    if (counts[CV_KIND_TIME] > counts[CV_KIND_TEXT])
        field->kind = CV_KIND_TIME;
    else if (counts[CV_KIND_EMPTY] < frame->early_count)
        field->kind = CV_KIND_TEXT;
    if (field->kind != CV_KIND_TEXT || 2 * figures <= counts[CV_KIND_TEXT])
        return COVEY_OK;
    return cv_fail(COVEY_ERR_INPUT,
                   "%s holds values such as \"%.40s\"; save them as plain numbers or as dates like "
                   "2024-01-31, or name the column in --text-columns",
                   cv_column_title(frame, column).text, example);
}

static covey_status add_field(cv_fields *self, size_t column, bool is_text, bool is_optional)
{
    cv_frame *frame = self->frame;
    cv_schema *schema = self->learned;
    cv_field field = {.name = "", .position = column, .kind = is_text ? CV_KIND_TEXT : 0};
    if (!is_text && settle_kind(frame, &field) != COVEY_OK) {
        if (!is_optional)
            return cv_fail(COVEY_ERR_INPUT, "%s: %s; --ignore-columns leaves it out", frame->name,
                           covey_last_error());
        cv_frame_note(frame, "leaving out a column, since %s", covey_last_error());
        frame->columns.data[column].use = CV_COLUMN_IGNORED;
        return COVEY_OK;
    }
    if (cv_column_name(frame, column)[0])
        CV_TRY(CV_ARENA_COPY(&schema->arena, field.name, cv_column_name(frame, column)));
    self->bindings[schema->width++].column = cv_column_take(frame, column);
    return CV_PUSH(schema->fields, field);
}

covey_status cv_fields_learn(cv_fields *self, cv_schema *schema, const cv_uint32s *columns,
                             const char *text_columns, bool is_optional)
{
    cv_uint32s texts = {0};
    self->schema = self->learned = schema;
    schema->file_columns = self->frame->columns.count;
    covey_status status = CV_NEW(self->bindings, columns->count);
    CV_THEN(status, cv_columns_pick(self->frame, "--text-columns", text_columns, &texts));
    for (size_t i = 0; status == COVEY_OK && i < columns->count; i++) {
        bool is_text = false;
        for (size_t k = 0; k < texts.count; k++)
            is_text |= texts.data[k] == columns->data[i];
        status = add_field(self, columns->data[i], is_text, is_optional);
    }
    free(texts.data);
    return status;
}

/* A column in its old place comes first, since a header may repeat a name. */
static covey_status find_by_name(cv_frame *frame, const cv_field *field, size_t *column)
{
    size_t width = frame->columns.count;
    for (size_t i = 0; i <= width; i++) {
        *column = i ? i - 1 : field->position;
        if (*column < width && (!i || field->name[0]) &&
            strcmp(cv_column_name(frame, *column), field->name) == 0) {
            cv_column_take(frame, *column);
            return COVEY_OK;
        }
    }
    size_t similar = cv_column_find(frame, CV_NAMES(field->name));
    *column = CV_NO_COLUMN;
    return cv_fail(
        COVEY_ERR_MISMATCH, "%s: there is no column \"%.100s\", which the training file had%s%s",
        frame->name, field->name, similar == CV_NO_COLUMN ? "" : "; if it is the same, rename ",
        similar == CV_NO_COLUMN ? "" : cv_column_title(frame, similar).text);
}

static covey_status match_positions(cv_fields *self, size_t *roles)
{
    const cv_schema *schema = self->schema;
    size_t width = self->frame->columns.count;
    size_t label = schema->roles[CV_ROLE_LABEL].position;
    bool is_whole = width == schema->file_columns;
    bool lacks_label = width + 1 == schema->file_columns;
    if (!is_whole && (roles || (!lacks_label && width != schema->width)))
        return cv_fail(COVEY_ERR_MISMATCH,
                       "%s has %zu columns, and the training file had %zu; without a header in "
                       "both, they must be the same%s",
                       self->frame->name, width, schema->file_columns,
                       roles ? "" : ", with or without the labels");
    for (size_t i = 0; i < schema->width; i++) {
        size_t position = schema->fields.data[i].position;
        size_t column = is_whole ? position : lacks_label ? position - (position > label) : i;
        if (column >= width)
            return cv_fail(COVEY_ERR_MISMATCH, "%s lacks a column of features", self->frame->name);
        self->bindings[i].column = cv_column_take(self->frame, column);
    }
    for (int role = 0; roles && role < CV_ROLES; role++)
        roles[role] = cv_column_take(self->frame, schema->roles[role].position);
    return COVEY_OK;
}

covey_status cv_fields_match(cv_fields *self, size_t *roles)
{
    const cv_schema *schema = self->schema;
    cv_frame *frame = self->frame;
    bool has_names = false;
    CV_TRY(CV_NEW(self->bindings, schema->width));
    for (size_t i = 0; i < schema->width; i++) {
        has_names |= schema->fields.data[i].name[0] != '\0';
        if (frame->format == &cv_npy_format && schema->fields.data[i].kind == CV_KIND_TEXT)
            return cv_fail(COVEY_ERR_MISMATCH,
                           "%s holds numbers alone, and the training file had text", frame->name);
    }
    if (!frame->has_header || !has_names)
        return match_positions(self, roles);
    for (size_t i = 0; i < schema->width; i++)
        CV_TRY(find_by_name(frame, &schema->fields.data[i], &self->bindings[i].column));
    for (int role = 0; roles && role < CV_ROLES; role++) {
        if (schema->roles[role].position == CV_NO_COLUMN)
            continue;
        covey_status status = find_by_name(frame, &schema->roles[role], &roles[role]);
        CV_TRY(role == CV_ROLE_WEIGHT ? COVEY_OK : status);
    }
    return COVEY_OK;
}

/* `value` is NAN for a category that the schema lacks. */
static covey_status read_category(cv_fields *self, size_t index, float *value)
{
    cv_binding *binding = &self->bindings[index];
    const char *text = cv_cell_text(&self->frame->cells[binding->column]);
    uint32_t number;
    if (cv_is_spreadsheet_error(text) && !cv_is_missing(text))
        return cv_frame_refuse(self->frame, binding->column, "is a spreadsheet's error");
    if (self->learned)
        CV_TRY(cv_names_add(&self->learned->fields.data[index].categories, text, &number));
    else
        number = cv_names_find(&self->schema->fields.data[index].categories, text);
    if (number == CV_MAX_CATEGORIES)
        return cv_frame_fail(self->frame,
                             "%s has over %zu different values; --ignore-columns leaves it out",
                             cv_column_title(self->frame, binding->column).text, CV_MAX_CATEGORIES);
    if (number == CV_NO_NAME)
        cv_tally_add(&binding->unknown, self->frame);
    *value = number == CV_NO_NAME ? NAN : (float)number;
    return COVEY_OK;
}

/* `value` is NAN if it is missing. */
static covey_status read_field(cv_fields *self, size_t index, float *value)
{
    cv_frame *frame = self->frame;
    cv_binding *binding = &self->bindings[index];
    const cv_field *field = &self->schema->fields.data[index];
    const cv_cell *cell = &frame->cells[binding->column];
    int64_t time;
    if (cv_cell_is_missing(cell)) {
        bool is_word = field->kind == CV_KIND_TEXT && cell->type == CV_CELL_TEXT && cell->text[0];
        if (is_word && self->schema->keeps_na)
            return read_category(self, index, value);
        if (is_word)
            snprintf(binding->missing_text, sizeof binding->missing_text, "%s", cell->text);
        *value = NAN;
        return COVEY_OK;
    }
    if (field->kind == CV_KIND_EMPTY && self->learned)
        self->learned->fields.data[index].kind = cv_cell_kind(cell);
    if (field->kind == CV_KIND_TEXT || field->kind == CV_KIND_EMPTY)
        return read_category(self, index, value);
    if (field->kind == CV_KIND_TIME && frame->format != &cv_npy_format) {
        CV_TRY(cv_frame_date(frame, binding->column, &time));
        *value = (float)time;
    } else if (cv_frame_float(frame, binding->column, value) != COVEY_OK) {
        return cv_fail(COVEY_ERR_INPUT, "%s%s", covey_last_error(),
                       self->learned && cv_cell_kind(cell) != CV_KIND_NUMBER
                           ? "; if the column is text, name it in --text-columns"
                           : "");
    }
    return COVEY_OK;
}

covey_status cv_fields_read(cv_fields *self)
{
    size_t count = 0;
    CV_TRY(CV_RESERVE(self->row, self->schema->width));
    for (size_t i = 0; i < self->schema->width; i++) {
        self->row.data[count].index = (uint32_t)i;
        CV_TRY(read_field(self, i, &self->row.data[count].value));
        count += !isnan(self->row.data[count].value);
    }
    self->row.count = count;
    self->rows++;
    return COVEY_OK;
}

/* Whether most of the first rows differ from the one before by less than a float can show. */
static bool loses_order(const cv_frame *frame, size_t column)
{
    size_t merged = 0;
    double before = NAN;
    for (size_t row = 0; frame->format != &cv_npy_format && row < frame->early_count; row++) {
        int64_t whole;
        const char *text = cv_cell_text(cv_frame_early(frame, row, column));
        double value = cv_parse_time(text, &whole) ? (double)whole : NAN;
        merged += value != before && (float)value == (float)before;
        before = value;
    }
    return 2 * merged > frame->early_count;
}

void cv_fields_note(const cv_fields *self, size_t index)
{
    const cv_frame *frame = self->frame;
    const cv_binding *binding = &self->bindings[index];
    const cv_field *field = &self->schema->fields.data[index];
    size_t categories = field->categories.offsets.count;
    cv_phrase title = cv_column_title(frame, binding->column);
    if (binding->unknown.count)
        cv_note(frame->reading.note, NULL,
                "%s: here and in %zu more rows, %s has a value that it lacked in training, which "
                "counts as missing",
                cv_location_title(frame, binding->unknown.first).text, binding->unknown.count - 1,
                title.text);
    if (!self->learned)
        return;
    if (binding->missing_text[0])
        cv_frame_note(frame, "taking \"%s\" in %s as missing; --keep-na makes it a category",
                      binding->missing_text, title.text);
    if (categories >= 10 && 2 * categories > self->rows)
        cv_frame_note(frame,
                      "%s is text with %zu different values, so each is a category that few rows "
                      "share; --ignore-columns leaves it out",
                      title.text, categories);
    cv_note_lookalikes(frame, binding->column, &field->categories);
    if (field->kind != CV_KIND_TEXT && loses_order(frame, binding->column))
        cv_frame_note(frame,
                      "%s has neighbouring values that 32-bit floats cannot tell apart; if they "
                      "matter, subtract the first from all",
                      title.text);
}
