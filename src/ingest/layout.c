#include "ingest/layout.h"

#include <ctype.h>
#include <strings.h>

#define MAX_TITLE_ROWS 20

/* The rows sit at the start of layout->records, and the last remark above them at its end. */
typedef struct sample {
    cv_record *rows;
    size_t count;
    cv_record *remark;
    bool has_remark;
    size_t width; /* the most common field count */
    size_t agreeing;
    cv_failure failure; /* what cut the sample short */
} sample;

bool cv_names_match(const char *a, const char *b)
{
    for (a += strspn(a, "#%"), b += strspn(b, "#%");; a++, b++) {
        a += strspn(a, " _-.");
        b += strspn(b, " _-.");
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return false;
        if (!*a)
            return true;
    }
}

/* A faulty row ends the sample; the real read reports it in its turn. */
static void take_sample(cv_lines *lines, char separator, cv_layout *layout, sample *out)
{
    *out = (sample){.rows = layout->records, .remark = layout->records + CV_LAYOUT_ROWS};
    cv_lines_mark(lines);
    while (out->count < CV_LAYOUT_ROWS) {
        cv_record *record = &out->rows[out->count];
        cv_failure_keep(&out->failure, cv_record_read(lines, separator, record));
        if (out->failure.status != COVEY_OK || record->starts.count == 0)
            break;
        if (!record->remark) {
            out->count += strncasecmp(cv_record_field(record, 0), "sep=", 4) != 0;
        } else if (out->count == 0) {
            cv_record spare = *out->remark;
            *out->remark = *record;
            *record = spare;
            out->has_remark = true;
        }
    }
    cv_lines_rewind(lines);
    for (size_t i = 0; i < out->count; i++) {
        size_t agreeing = 0;
        for (size_t j = 0; j < out->count; j++)
            agreeing += out->rows[j].starts.count == out->rows[i].starts.count;
        bool wider = agreeing == out->agreeing && out->rows[i].starts.count > out->width;
        if (agreeing > out->agreeing || wider) {
            out->agreeing = agreeing;
            out->width = out->rows[i].starts.count;
        }
    }
}

static size_t filled_fields(const cv_record *row)
{
    size_t filled = 0;
    for (size_t c = 0; c < row->starts.count; c++)
        filled += cv_record_field(row, c)[0] != '\0';
    return filled;
}

static bool has_number(const cv_record *row)
{
    for (size_t c = 0; c < row->starts.count; c++)
        if (cv_is_number(cv_record_field(row, c)))
            return true;
    return false;
}

static bool numeric_below(const sample *rows, size_t top, size_t column)
{
    size_t numbers = 0;
    size_t others = 0;
    for (size_t i = top + 1; i < rows->count; i++) {
        const char *text = cv_record_field(&rows->rows[i], column);
        numbers += cv_is_number(text);
        others += !cv_is_number(text) && !cv_is_missing(text) && !rows->rows[i].marked;
    }
    return numbers > 0 && numbers >= 2 * others;
}

static bool recurs_below(const sample *rows, size_t top, size_t column)
{
    const char *text = cv_record_field(&rows->rows[top], column);
    for (size_t i = top + 1; i < rows->count; i++)
        for (size_t c = 0; c < rows->rows[i].starts.count; c++)
            if (strcmp(cv_record_field(&rows->rows[i], c), text) == 0 &&
                !cv_records_match(&rows->rows[i], &rows->rows[top]))
                return true;
    return false;
}

static bool has_expected_names(const sample *rows, size_t top, const cv_header_hints *hints)
{
    const cv_record *row = &rows->rows[top];
    size_t expected = 0;
    for (size_t c = 0; c < row->starts.count; c++) {
        const char *const *name = hints->names;
        while (*name && (cv_is_number(*name) || !cv_names_match(cv_record_field(row, c), *name)))
            name++;
        expected += *name && !recurs_below(rows, top, c);
    }
    return expected >= (hints->ends_in_labels ? 1 : 2);
}

/* pandas names unnamed columns 0, 1, 2 and so on. A short row of those could also be data, unless
 * the first column below it has fractions. */
static bool is_counting(const sample *rows, size_t top)
{
    const cv_record *row = &rows->rows[top];
    size_t first = cv_record_field(row, 0)[0] == '\0';
    int64_t value;
    for (size_t c = first; c < row->starts.count; c++)
        if (!cv_parse_integer(cv_record_field(row, c), &value) || (size_t)value != c - first)
            return false;
    bool fractions = false;
    for (size_t i = top + 1; i < rows->count; i++) {
        const char *text = cv_record_field(&rows->rows[i], 0);
        fractions |= cv_is_number(text) && !cv_parse_time(text, &value);
    }
    return first || row->starts.count >= 5 || fractions;
}

static bool is_text_above_numbers(const sample *rows, size_t top)
{
    const cv_record *row = &rows->rows[top];
    for (size_t c = 0; !has_number(row) && c < row->starts.count; c++)
        if (!cv_is_missing(cv_record_field(row, c)) && numeric_below(rows, top, c))
            return true;
    return false;
}

static bool fits(const sample *rows, size_t top)
{
    const cv_record *row = &rows->rows[top];
    bool lacks_row_names = row->starts.count + 1 == rows->width && row->starts.count > 1;
    return (row->starts.count >= rows->width || lacks_row_names) &&
           (filled_fields(row) > 1 || rows->width == 1 || !cv_record_field(row, 0)[0]);
}

/* The header's index, or the number of rows where there is none. Rows above it are titles. A row of
 * full width can be one only if it is text and the data has numbers; any other is data. */
static size_t find_header(const sample *rows, const cv_header_hints *hints)
{
    size_t found = rows->count;
    for (size_t top = 0; top < CV_MIN(rows->count, MAX_TITLE_ROWS); top++) {
        const cv_record *row = &rows->rows[top];
        if (!fits(rows, top)) {
            if (cv_is_number(cv_record_field(row, 0)))
                break;
            continue;
        }
        if (has_expected_names(rows, top, hints) || is_counting(rows, top))
            return top;
        if (found == rows->count &&
            (is_text_above_numbers(rows, top) || hints->header == CV_HEADER_YES))
            found = top;
        bool may_be_title = is_text_above_numbers(rows, top) ||
                            (!cv_is_number(cv_record_field(row, 0)) && numeric_below(rows, top, 0));
        if (!may_be_title)
            break;
    }
    return found;
}

/* For a first row of text above rows of text. */
static bool guess_header(const sample *rows, const cv_header_hints *hints, cv_layout *layout)
{
    const cv_record *row = &rows->rows[0];
    if (has_number(row) || rows->count < 2 || !fits(rows, 0))
        return false;
    for (size_t c = 0; c < row->starts.count; c++)
        if (recurs_below(rows, 0, c))
            return false;
    layout->header_guessed = true;
    /* A last column of a few repeated values, such as labels, would repeat its first one too. */
    size_t repeated = 0;
    for (size_t i = 1; i < rows->count; i++)
        repeated += recurs_below(rows, i, rows->width - 1);
    return hints->ends_in_labels && rows->count >= 10 && 4 * repeated >= 3 * rows->count;
}

/* Returns the index of the first row of data. */
static size_t settle_header(const sample *rows, const cv_header_hints *hints, cv_layout *layout)
{
    size_t top = hints->header == CV_HEADER_NO ? rows->count : find_header(rows, hints);
    if (top == rows->count && hints->header == CV_HEADER_AUTO && guess_header(rows, hints, layout))
        top = 0;
    if (top < rows->count) {
        layout->header = &rows->rows[top];
        layout->header_shift = layout->header->starts.count + 1 == rows->width &&
                               top + 1 < rows->count &&
                               cv_record_field(&rows->rows[top + 1], rows->width - 1)[0];
        layout->titles = top;
        return top + 1;
    }
    /* NumPy and SNAP write the header as a comment. */
    if (hints->header != CV_HEADER_NO && rows->has_remark &&
        rows->remark->starts.count == rows->width && !has_number(rows->remark))
        layout->header = rows->remark;
    size_t first = 0;
    while (first < rows->count && !cv_is_number(cv_record_field(&rows->rows[first], 0)) &&
           (!fits(rows, first) || rows->rows[first].marked) && numeric_below(rows, first, 0))
        first++;
    layout->titles = first;
    return first;
}

/* Whether the data would begin with a line that lacks the separator, and so be refused. */
static bool begins_unsplit(const sample *rows, const cv_header_hints *hints)
{
    size_t first = settle_header(rows, hints, &(cv_layout){0});
    return first < rows->count && rows->rows[first].starts.count == 1;
}

/* The separator on whose field count most rows agree. Commas and blanks also occur inside fields,
 * so they come last, and win only by a clear lead. Commas need none over the separator of a list in
 * every row, which the header lacks. */
static char choose_separator(cv_lines *lines, const cv_header_hints *hints, cv_layout *layout)
{
    static const char candidates[] = {'\t', ';', '|', ',', CV_SEPARATOR_BLANKS};
    char best = ',';
    double best_score = 0;
    bool header_lacks_best = false;
    for (size_t i = 0; i < CV_COUNT(candidates); i++) {
        sample tried;
        take_sample(lines, candidates[i], layout, &tried);
        double lead = candidates[i] == ',' && header_lacks_best ? 1 : 1.25;
        if (tried.width >= 2 && (double)tried.agreeing > lead * best_score) {
            best = candidates[i];
            best_score = (double)tried.agreeing;
            header_lacks_best = begins_unsplit(&tried, hints);
        }
    }
    return best;
}

static bool column_is_empty(const cv_layout *layout, size_t column)
{
    if (layout->header && column >= layout->header_shift &&
        cv_record_field(layout->header, column - layout->header_shift)[0])
        return false;
    for (size_t i = 0; i < layout->row_count; i++)
        if (cv_record_field(&layout->rows[i], column)[0])
            return false;
    return true;
}

covey_status cv_layout_detect(cv_lines *lines, const cv_header_hints *hints, cv_layout *layout)
{
    sample rows;
    layout->separator = choose_separator(lines, hints, layout);
    take_sample(lines, layout->separator, layout, &rows);
    size_t first = rows.count ? settle_header(&rows, hints, layout) : 0;
    if (first == rows.count) {
        CV_TRY(cv_failure_raise(&rows.failure));
        return cv_fail(COVEY_ERR_INPUT, "%s: the file has no rows of data", lines->path);
    }
    layout->rows = rows.rows + first;
    layout->row_count = rows.count - first;
    layout->marks_are_comments = rows.count == 1 || numeric_below(&rows, 0, 0);
    size_t end = layout->header ? layout->header->starts.count + layout->header_shift : rows.width;
    while (end > 1 && column_is_empty(layout, end - 1))
        end--;
    while (layout->margin + 1 < end && column_is_empty(layout, layout->margin))
        layout->margin++;
    layout->width = end - layout->margin;
    return COVEY_OK;
}

void cv_layout_free(cv_layout *layout)
{
    for (size_t i = 0; i < CV_COUNT(layout->records); i++)
        cv_record_free(&layout->records[i]);
}
