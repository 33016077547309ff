#include "ingest/csv.h"

#include <float.h>
#include <math.h>
#include <strings.h>

void cv_csv_note(const cv_csv *csv, covey_warn_fn *note)
{
    size_t titles = csv->layout.titles;
    if (titles)
        cv_note(note, NULL, "%s: passing over %zu title row%s; the data starts on line %" PRId64,
                cv_lines_path(csv->lines), titles, titles == 1 ? "" : "s", csv->first_line);
    if (csv->drops_fractions)
        cv_note(
            note, NULL,
            "%s: dropping the fractions of seconds; give times as whole milliseconds to keep them",
            cv_lines_path(csv->lines));
    cv_lines_note(csv->lines, note);
}

/* Like 1,234: the comma may part thousands or decimals. */
static bool is_ambiguous(const char *text)
{
    text += strspn(text, "+-");
    size_t whole = strspn(text, "0123456789");
    return whole >= 1 && whole <= 3 && text[0] != '0' && text[whole] == ',' &&
           strspn(text + whole + 1, "0123456789") == 3 && !text[whole + 4];
}

static void look_for_decimal_commas(cv_csv *csv)
{
    const cv_layout *layout = &csv->layout;
    for (size_t i = 0; i < layout->row_count; i++) {
        for (size_t c = 0; c < layout->rows[i].starts.count; c++) {
            const char *text = cv_record_field(&layout->rows[i], c);
            double value;
            if (strchr(text, ',') && cv_parse_number(text, ',', &value) && !is_ambiguous(text))
                csv->point = ',';
        }
    }
}

covey_status cv_csv_open(cv_lines *lines, const cv_header_hints *hints, cv_csv **result)
{
    cv_csv *csv;
    if (CV_NEW(csv, 1) != COVEY_OK) {
        cv_lines_close(lines);
        return COVEY_ERR_MEMORY;
    }
    csv->lines = lines;
    covey_status status = cv_layout_detect(lines, hints, &csv->layout);
    if (status != COVEY_OK) {
        cv_csv_close(csv);
        return status;
    }
    csv->first_line = csv->layout.rows[0].line;
    look_for_decimal_commas(csv);
    *result = csv;
    return COVEY_OK;
}

covey_status cv_csv_open_path(const char *path, const cv_header_hints *hints, cv_csv **csv)
{
    cv_source source;
    cv_lines *lines;
    CV_TRY(cv_source_open(path, &source));
    CV_TRY(cv_lines_open(&source, &lines));
    return cv_csv_open(lines, hints, csv);
}

void cv_csv_close(cv_csv *csv)
{
    if (!csv)
        return;
    cv_lines_close(csv->lines);
    cv_layout_free(&csv->layout);
    cv_record_free(&csv->row);
    free(csv->date_orders);
    free(csv);
}

const char *cv_csv_name(const cv_csv *csv, size_t column)
{
    const cv_layout *layout = &csv->layout;
    if (!layout->header || layout->margin + column < layout->header_shift)
        return "";
    return cv_record_field(layout->header, layout->margin + column - layout->header_shift);
}

size_t cv_csv_find(const cv_csv *csv, const char *const *names)
{
    for (; *names; names++) {
        size_t loose = CV_NO_COLUMN;
        for (size_t column = 0; column < csv->layout.width; column++) {
            const char *name = cv_csv_name(csv, column);
            if (name[0] && strcmp(name, *names) == 0)
                return column;
            if (name[0] && loose == CV_NO_COLUMN && cv_names_match(name, *names))
                loose = column;
        }
        if (loose != CV_NO_COLUMN)
            return loose;
    }
    return CV_NO_COLUMN;
}

covey_status cv_csv_pick(const cv_csv *csv, const char *flag, const char *name, size_t *column)
{
    size_t width = csv->layout.width;
    size_t found = cv_csv_find(csv, CV_NAMES(name));
    int64_t number;
    if (found == CV_NO_COLUMN && cv_parse_integer(name, &number) && number >= 1 &&
        (size_t)number <= width)
        found = (size_t)number - 1;
    if (found != CV_NO_COLUMN) {
        *column = found;
        return COVEY_OK;
    }
    char names[400] = "there is no header";
    size_t used = 0;
    for (size_t c = 0; csv->layout.header && c < width && used < sizeof names; c++)
        used += (size_t)snprintf(names + used, sizeof names - used, "%s\"%s\"",
                                 c ? ", " : "the columns are ", cv_csv_name(csv, c));
    return cv_fail(COVEY_ERR_INPUT,
                   "%s: %s names \"%s\", but %s; give a column's name or its number from 1 to %zu",
                   cv_lines_path(csv->lines), flag, name, names, width);
}

covey_status cv_csv_pick_list(const cv_csv *csv, const char *flag, const char *list,
                              cv_uint32s *columns)
{
    while (*list) {
        char name[256];
        size_t length = strcspn(list, ",");
        snprintf(name, sizeof name, "%.*s", (int)length, list);
        list += length + (list[length] == ',');
        char *dash = name + strspn(name, "0123456789");
        bool is_range =
            dash > name && *dash == '-' && cv_csv_find(csv, CV_NAMES(name)) == CV_NO_COLUMN;
        if (is_range)
            *dash = '\0';
        size_t first;
        size_t last;
        CV_TRY(cv_csv_pick(csv, flag, name, &first));
        CV_TRY(cv_csv_pick(csv, flag, is_range ? dash + 1 : name, &last));
        if (last < first)
            return cv_fail(COVEY_ERR_ARGUMENT, "%s: the range %s-%s runs backwards", flag, name,
                           dash + 1);
        for (size_t column = first; column <= last; column++)
            CV_TRY(CV_PUSH(*columns, (uint32_t)column));
    }
    return COVEY_OK;
}

bool cv_csv_is_index(const cv_csv *csv, size_t column)
{
    const char *name = cv_csv_name(csv, column);
    return column == 0 && csv->layout.header && (!name[0] || strcmp(name, "Unnamed: 0") == 0);
}

static bool parse_truth(const char *text, double *value)
{
    *value = strcasecmp(text, "true") == 0;
    return *value > 0 || strcasecmp(text, "false") == 0;
}

bool cv_csv_is_numeric(const cv_csv *csv, size_t column)
{
    size_t numbers = 0;
    size_t others = 0;
    for (size_t i = 0; i < csv->layout.row_count; i++) {
        const char *text = cv_csv_early_text(csv, i, column);
        if (cv_is_number(text) || parse_truth(text, &(double){0}))
            numbers++;
        else
            others += !cv_is_missing(text);
    }
    return numbers > others;
}

bool cv_csv_is_distinct(const cv_csv *csv, size_t column)
{
    bool numeric = cv_csv_is_numeric(csv, column);
    for (size_t i = 0; i < csv->layout.row_count; i++) {
        const char *text = cv_csv_early_text(csv, i, column);
        if (numeric && !cv_parse_integer(text, &(int64_t){0}))
            return false;
        for (size_t j = 0; j < i; j++)
            if (strcmp(text, cv_csv_early_text(csv, j, column)) == 0)
                return false;
    }
    return true;
}

static bool is_skipped(const cv_csv *csv)
{
    const cv_layout *layout = &csv->layout;
    const cv_record *row = &csv->row;
    if (row->line < csv->first_line || row->remark)
        return true;
    if (row->marked)
        return layout->marks_are_comments || row->starts.count < layout->margin + layout->width;
    /* Files that were joined end to end repeat their header. */
    return layout->header && row->text.count == layout->header->text.count &&
           memcmp(row->text.data, layout->header->text.data, row->text.count) == 0;
}

static covey_status check_width(const cv_csv *csv)
{
    const cv_layout *layout = &csv->layout;
    size_t end = layout->margin + layout->width;
    size_t count = csv->row.starts.count;
    for (size_t c = 0; c < layout->margin; c++)
        if (cv_record_field(&csv->row, c)[0])
            return cv_csv_fail(csv, "field %zu is filled here, but empty in the rows above", c + 1);
    size_t filled = count;
    while (filled > end && !cv_record_field(&csv->row, filled - 1)[0])
        filled--;
    bool ends_in_comment = filled > end && cv_record_field(&csv->row, end)[0] == '#';
    /* Editors trim the blanks that end a line, and with them empty last fields. */
    bool trimmed = layout->header && count > 1 && strchr(" \t", layout->separator);
    if ((filled > end && !ends_in_comment) || (count < end && !trimmed))
        return cv_csv_fail(csv, "%zu field%s, where the %s %zu%s", count, count == 1 ? "" : "s",
                           layout->header ? "header has" : "other rows have", end,
                           count < end ? "; is the line cut short?"
                                       : "; quote any field that holds the separator");
    return COVEY_OK;
}

covey_status cv_csv_next(cv_csv *csv, bool *found)
{
    do {
        CV_TRY(cv_record_read(csv->lines, csv->layout.separator, &csv->row));
        *found = csv->row.starts.count > 0;
        if (!*found)
            return COVEY_OK;
    } while (is_skipped(csv));
    return check_width(csv);
}

covey_status cv_csv_float(cv_csv *csv, size_t column, float *result)
{
    const char *text = cv_csv_text(csv, column);
    const char *mark = strpbrk(text, ".,");
    const char *problem = NULL;
    double value;
    if (!cv_parse_number(text, (char)(mark ? *mark : '.'), &value) && !parse_truth(text, &value))
        problem = cv_is_missing(text) ? "is a missing value; fill it in, or leave the column out"
                                      : "is not a finite number";
    else if (fabs(value) > FLT_MAX)
        problem = "is too large for a 32-bit number";
    else if (mark && csv->point && *mark != csv->point)
        problem = "has another decimal mark than the file's other numbers; use one throughout";
    else if (!csv->point && csv->layout.separator != ';' && is_ambiguous(text))
        problem = "could hold thousands or decimals; save the numbers with a decimal point alone";
    if (problem) {
        const char *name = cv_csv_name(csv, column);
        return cv_csv_fail(csv, "\"%.60s\" in column %zu%s%s%s %s", text, column + 1,
                           name[0] ? " (" : "", name, name[0] ? ")" : "", problem);
    }
    if (mark)
        csv->point = *mark;
    *result = (float)value;
    return COVEY_OK;
}

static cv_date_order order_shown(const char *text)
{
    bool day_first = cv_parse_date(text, CV_DAY_FIRST, &(int64_t){0});
    bool month_first = cv_parse_date(text, CV_MONTH_FIRST, &(int64_t){0});
    return day_first == month_first ? CV_ORDER_UNKNOWN : day_first ? CV_DAY_FIRST : CV_MONTH_FIRST;
}

covey_status cv_csv_date(cv_csv *csv, size_t column, int64_t *value)
{
    const char *text = cv_csv_text(csv, column);
    if (!csv->date_orders)
        CV_TRY(CV_NEW(csv->date_orders, csv->layout.width));
    uint8_t *order = &csv->date_orders[column];
    if (cv_parse_date(text, *order, value))
        return COVEY_OK;
    if (!cv_parse_date(text, CV_DAY_FIRST, value) && !cv_parse_date(text, CV_MONTH_FIRST, value))
        return cv_csv_fail(csv,
                           "\"%.60s\" in column %zu is not a time; give a date with the whole "
                           "year, such as 2024-01-31 "
                           "or 2024-01-31T12:00:00Z, or only whole numbers in the column",
                           text, column + 1);
    for (size_t row = 0; !*order && row < csv->layout.row_count; row++)
        *order = (uint8_t)order_shown(cv_csv_early_text(csv, row, column));
    if (cv_parse_date(text, *order, value))
        return COVEY_OK;
    return cv_csv_fail(
        csv, "\"%.60s\" in column %zu %s; write the dates as 2024-01-31", text, column + 1,
        *order ? "has its day and month the other way round than the first rows"
               : "may have the day or the month first, and the first rows do not tell");
}

covey_status cv_csv_time(cv_csv *csv, size_t column, int64_t *value)
{
    const char *text = cv_csv_text(csv, column);
    bool is_number = cv_parse_number(text, '.', &(double){0});
    if (cv_is_rounded(text))
        return cv_csv_fail(csv, "\"%.60s\" in column %zu " CV_ROUNDED_ADVICE, text, column + 1);
    const char *fraction = is_number || !strchr(text, ':') ? NULL : strchr(strchr(text, ':'), '.');
    csv->drops_fractions |=
        fraction && strspn(fraction + 1, "0123456789") > strspn(fraction + 1, "0");
    if (!is_number || !cv_parse_time(text, value))
        CV_TRY(cv_csv_date(csv, column, value));
    csv->has_time[is_number] = true;
    if (csv->has_time[0] && csv->has_time[1])
        return cv_csv_fail(csv, "column %zu mixes numbers and dates at \"%.60s\"; use one kind",
                           column + 1, text);
    return COVEY_OK;
}
