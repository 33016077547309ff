#include "ingest/record.h"

/* The length of the blank at `at`: a space, a tab that is not the separator, or a no-break space.
 */
static size_t blank_at(const char *at, char separator)
{
    if (*at == ' ' || (*at == '\t' && separator != '\t'))
        return 1;
    return at[0] == '\xc2' && at[1] == '\xa0' ? 2 : 0;
}

static const char *skip_blanks(const char *at, char separator)
{
    for (size_t blank; (blank = blank_at(at, separator));)
        at += blank;
    return at;
}

static bool ends_field(char c, char separator)
{
    return c == separator || c == '\0' || (separator == CV_SEPARATOR_BLANKS && c == '\t');
}

/* Leaves room for what the rest of the line can add. */
static covey_status make_room(cv_record *record, size_t length)
{
    return CV_RESERVE(record->text, record->text.count + length + 2);
}

/* `*cursor` is at an opening quote, and ends after the closing one, perhaps on a later line. */
static covey_status read_quoted(cv_lines *lines, char separator, cv_record *record,
                                const char **cursor)
{
    cv_bytes *text = &record->text;
    const char *at = *cursor + 1;
    while (at[0] != '"' || at[1] == '"') {
        if (*at) {
            text->data[text->count++] = *at;
            at += *at == '"' ? 2 : 1;
            continue;
        }
        size_t length;
        CV_TRY(cv_lines_next(lines, &at, &length));
        if (!at || text->count > CV_LINE_MAX)
            return cv_fail_at(lines->path, record->line, "a quote opens here and never closes");
        CV_TRY(make_room(record, length + 1));
        text->data[text->count++] = '\n';
    }
    at++;
    if (separator != CV_SEPARATOR_BLANKS)
        at = skip_blanks(at, separator);
    if (!ends_field(*at, separator))
        return cv_lines_fail(
            lines,
            "field %zu goes on after its closing quote; write a quote inside a field as \"\"",
            record->starts.count);
    *cursor = at;
    return COVEY_OK;
}

static const char *read_plain(const char *at, char separator, cv_bytes *text)
{
    char *to = text->data + text->count;
    while (!ends_field(*at, separator))
        *to++ = *at++;
    text->count = (size_t)(to - text->data);
    return at;
}

void cv_drop_padding(cv_bytes *text, size_t first)
{
    char *start = text->data + first;
    char *end = text->data + text->count;
    while (end > start &&
           (blank_at(end - 1, 0) == 1 || (end - start > 1 && blank_at(end - 2, 0) == 2)))
        end -= end[-1] == '\xa0' ? 2 : 1;
    *end = '\0';
    const char *kept = skip_blanks(start, 0);
    if (kept > start)
        memmove(start, kept, (size_t)(end - kept) + 1);
    text->count = first + (size_t)(end - kept);
}

static covey_status split(cv_lines *lines, const char *at, char separator, cv_record *record)
{
    for (;;) {
        at = skip_blanks(at, separator);
        if (separator == CV_SEPARATOR_BLANKS && !*at)
            return COVEY_OK;
        size_t first = record->text.count;
        bool is_quoted = *at == '"' && !record->remark;
        CV_TRY(CV_PUSH(record->starts, (uint32_t)first));
        if (is_quoted)
            CV_TRY(read_quoted(lines, separator, record, &at));
        else
            at = read_plain(at, separator, &record->text);
        record->text.data[record->text.count] = '\0';
        if (!is_quoted || !record->keeps_padding)
            cv_drop_padding(&record->text, first);
        record->text.count++;
        if (!*at++)
            return COVEY_OK;
    }
}

covey_status cv_record_read(cv_lines *lines, char separator, cv_record *record)
{
    do {
        const char *line;
        size_t length;
        record->text.count = 0;
        record->starts.count = 0;
        CV_TRY(cv_lines_next(lines, &line, &length));
        if (!line)
            return COVEY_OK;
        record->line = lines->number;
        line = skip_blanks(line, separator);
        record->marked = *line == '#' || *line == '%';
        record->remark = record->marked && (line[1] == ' ' || line[1] == line[0] || !line[1]);
        if (record->remark)
            line += strspn(line, "#%");
        CV_TRY(make_room(record, length));
        CV_TRY(split(lines, line, separator, record));
        record->marked = record->marked && !cv_is_spreadsheet_error(cv_record_field(record, 0));
    } while (record->text.count == record->starts.count);
    return COVEY_OK;
}

void cv_record_free(cv_record *record)
{
    free(record->text.data);
    free(record->starts.data);
    *record = (cv_record){0};
}
