#include "ingest/columns.h"

#include <strings.h>

size_t cv_column_take(cv_frame *frame, size_t column)
{
    if (column != CV_NO_COLUMN)
        frame->columns.data[column].use = CV_COLUMN_READ;
    return column;
}

/* A name that is spelt just so comes before a similar one. */
static size_t find(const cv_frame *frame, const char *wanted, bool must_be_free)
{
    size_t similar = CV_NO_COLUMN;
    bool is_word = wanted[0] != '-' && !cv_is_number(wanted);
    for (size_t column = 0; column < frame->columns.count; column++) {
        const char *name = cv_column_name(frame, column);
        if (!name[0] || (must_be_free && !cv_column_is_free(frame, column)))
            continue;
        if (strcmp(name, wanted) == 0)
            return column;
        if (similar == CV_NO_COLUMN && is_word && cv_names_match(name, wanted))
            similar = column;
    }
    return similar;
}

size_t cv_column_find(const cv_frame *frame, const char *const *names)
{
    size_t column = CV_NO_COLUMN;
    for (; *names && column == CV_NO_COLUMN; names++)
        column = find(frame, *names, true);
    return column;
}

static covey_status pick(const cv_frame *frame, const char *flag, const char *name, size_t *column)
{
    size_t width = frame->columns.count;
    int64_t number;
    if (frame->format == &cv_libsvm_format)
        return cv_fail(COVEY_ERR_ARGUMENT, "%s: a LIBSVM file has no columns for a flag to name",
                       frame->name);
    *column = find(frame, name, false);
    if (*column == CV_NO_COLUMN && cv_parse_integer(name, &number) && number >= 1 &&
        (size_t)number <= width)
        *column = (size_t)number - 1;
    if (*column != CV_NO_COLUMN)
        return COVEY_OK;
    char names[400] = "there is no header";
    for (size_t c = 0, used = 0; frame->has_header && c < width && used < sizeof names; c++)
        used += (size_t)snprintf(names + used, sizeof names - used, "%s\"%s\"",
                                 c ? ", " : "the columns are ", cv_column_name(frame, c));
    return cv_fail(
        COVEY_ERR_INPUT,
        "%s: %s names \"%s\", but %s; give a column's name or its number from 1 to %zu%s",
        frame->name, flag, name, names, width,
        name[0] == '-' ? ", and leave columns out with --ignore-columns" : "");
}

covey_status cv_column_locate(const cv_frame *frame, const char *flag, const char *given,
                              const char *const *names, size_t *column)
{
    *column = given ? CV_NO_COLUMN : cv_column_find(frame, names);
    if (given && (strcmp(given, "none") != 0 || find(frame, given, true) != CV_NO_COLUMN))
        CV_TRY(pick(frame, flag, given, column));
    if (*column != CV_NO_COLUMN && !cv_column_is_free(frame, *column))
        return cv_fail(COVEY_ERR_ARGUMENT, "%s: %s names %s, which is ignored or has another use",
                       frame->name, flag, cv_column_title(frame, *column).text);
    return COVEY_OK;
}

covey_status cv_column_choose(cv_frame *frame, const char *flag, const char *given,
                              const char *const *names, size_t *column)
{
    CV_TRY(cv_column_locate(frame, flag, given, names, column));
    cv_column_take(frame, *column);
    return COVEY_OK;
}

/* A column of lists stands for all its items. */
static covey_status pick_span(const cv_frame *frame, const char *flag, char *name, size_t *first,
                              size_t *last)
{
    *first = CV_NO_COLUMN;
    for (size_t c = 0; c < frame->columns.count; c++) {
        if (frame->columns.data[c].list && strcmp(frame->columns.data[c].list, name) == 0) {
            *first = CV_MIN(*first, c);
            *last = c;
        }
    }
    if (*first != CV_NO_COLUMN)
        return COVEY_OK;
    char *dash = name + strspn(name, "0123456789");
    bool is_range = dash > name && *dash == '-' && find(frame, name, false) == CV_NO_COLUMN;
    if (is_range)
        *dash = '\0';
    CV_TRY(pick(frame, flag, name, first));
    CV_TRY(pick(frame, flag, is_range ? dash + 1 : name, last));
    if (*last < *first)
        return cv_fail(COVEY_ERR_ARGUMENT, "%s: the range %s-%s runs backwards", flag, name,
                       dash + 1);
    return COVEY_OK;
}

covey_status cv_columns_pick(const cv_frame *frame, const char *flag, const char *list,
                             cv_uint32s *columns)
{
    while (list && *list) {
        char name[256];
        size_t first;
        size_t last = 0;
        size_t length = strcspn(list, ",");
        snprintf(name, sizeof name, "%.*s", (int)length, list);
        list += length + (list[length] == ',');
        CV_TRY(pick_span(frame, flag, name, &first, &last));
        for (size_t column = first; column <= last; column++)
            CV_TRY(CV_PUSH(*columns, (uint32_t)column));
    }
    return COVEY_OK;
}

covey_status cv_columns_take(cv_frame *frame, const char *flag, const char *list, cv_column_use use,
                             cv_uint32s *columns)
{
    CV_TRY(cv_columns_pick(frame, flag, list, columns));
    size_t kept = 0;
    for (size_t i = 0; i < columns->count; i++) {
        cv_frame_column *column = &frame->columns.data[columns->data[i]];
        if (column->use == CV_COLUMN_IGNORED)
            continue;
        column->use = use;
        columns->data[kept++] = columns->data[i];
    }
    columns->count = kept;
    return COVEY_OK;
}

covey_status cv_columns_ignore(cv_frame *frame, const char *list)
{
    cv_uint32s columns = {0};
    covey_status status =
        cv_columns_take(frame, "--ignore-columns", list, CV_COLUMN_IGNORED, &columns);
    free(columns.data);
    return status;
}

size_t cv_column_assume_labels(cv_frame *frame, size_t column)
{
    bool is_plain =
        column + 1 == frame->columns.count && strcmp(cv_column_name(frame, column), "y") == 0;
    if (column != CV_NO_COLUMN && !is_plain)
        cv_frame_note(frame, "taking the labels from %s; --label-column changes that",
                      cv_column_title(frame, column).text);
    return cv_column_take(frame, column);
}

size_t cv_column_take_labels(cv_frame *frame)
{
    size_t column = cv_column_find(frame, CV_NAMES(CV_LABEL_NAMES));
    size_t y = find(frame, "y", true);
    /* After an x, it may be a coordinate. */
    if (column == CV_NO_COLUMN && y < find(frame, "x", false))
        return cv_column_assume_labels(frame, y);
    return cv_column_take(frame, column);
}

size_t cv_column_guess_labels(cv_frame *frame)
{
    size_t column = frame->columns.count - 1;
    while (column != CV_NO_COLUMN &&
           (!cv_column_is_free(frame, column) || frame->columns.data[column].list ||
            cv_column_is_index(frame, column)))
        column--;
    return cv_column_assume_labels(frame, column);
}

bool cv_column_is_index(const cv_frame *frame, size_t column)
{
    const char *name = cv_column_name(frame, column);
    return column == 0 && frame->has_header && (!name[0] || strcmp(name, "Unnamed: 0") == 0);
}

bool cv_column_is_named_id(const cv_frame *frame, size_t column)
{
    const char *name = cv_column_name(frame, column);
    const char *end = name + strlen(name);
    return end - name > 2 && (strcasecmp(end - 3, "_id") == 0 || strcasecmp(end - 3, " id") == 0 ||
                              strcmp(end - 2, "Id") == 0 || strcmp(end - 2, "ID") == 0);
}

bool cv_column_is_numeric(const cv_frame *frame, size_t column)
{
    int64_t lead = 0;
    for (size_t row = 0; row < frame->early_count; row++) {
        const cv_cell *cell = cv_frame_early(frame, row, column);
        bool is_number = cell->type == CV_CELL_TEXT
                             ? cv_is_number(cell->text) || cv_parse_truth(cell->text, &(double){0})
                             : cv_cell_kind(cell) == CV_KIND_NUMBER;
        lead += is_number ? 1 : cv_cell_is_missing(cell) ? 0 : -1;
    }
    return lead > 0;
}

bool cv_column_is_distinct(const cv_frame *frame, size_t column)
{
    bool is_numeric = cv_column_is_numeric(frame, column);
    bool is_distinct = true;
    cv_names seen = {0};
    for (size_t row = 0; is_distinct && row < frame->early_count; row++) {
        const char *text = cv_cell_text(cv_frame_early(frame, row, column));
        uint32_t number;
        is_distinct = (!is_numeric || cv_parse_integer(text, &(int64_t){0})) &&
                      cv_names_add(&seen, text, &number) == COVEY_OK && number == row;
    }
    cv_names_free(&seen);
    return is_distinct;
}
