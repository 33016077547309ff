#include "ingest/libsvm.h"

#include <float.h>
#include <math.h>

#define BLANKS " \t"
#define DETECT_LINES 100

/* Like 3:0.5 or qid:7, and like 3:0,5 if `with_comma`, which is then an error worth naming. */
static bool looks_like_pair(const char *word, size_t length, bool with_comma)
{
    size_t index = strncmp(word, "qid:", 4) == 0 ? 3 : strspn(word, "0123456789");
    if (index == 0 || word[index] != ':')
        return false;
    size_t plain = index + 1 + strcspn(word + index + 1, ":;|,");
    if (with_comma && word[plain] == ',')
        plain += 1 + strcspn(word + plain + 1, ":;|,");
    return plain >= length;
}

/* Digits in three parts, such as may come before a time of day. */
static bool is_date(const char *word, size_t length)
{
    size_t marks = 0;
    for (size_t i = 1; i < length; i++)
        marks += strchr("-/.", word[i]) != NULL;
    return marks == 2 && strspn(word, "0123456789-/.") == length;
}

/* 1 for a line that opens as LIBSVM does, -1 for one that does not, and 0 for one that says
 * nothing. */
static int vote(const char *line)
{
    line += strspn(line, BLANKS);
    size_t length = strcspn(line, BLANKS);
    const char *second = line + length + strspn(line + length, BLANKS);
    bool has_separator = strcspn(line, ",;|") < length;
    if (*line == '#' || (!*second && !has_separator && !memchr(line, ':', length)))
        return 0;
    if (looks_like_pair(line, length, false))
        return !*second || *second == '#' || looks_like_pair(second, strcspn(second, BLANKS), false)
                   ? 1
                   : -1;
    bool is_label =
        !is_date(line, length) && (!has_separator || strspn(line, "0123456789,") == length);
    return is_label && looks_like_pair(second, strcspn(second, BLANKS), true) ? 1 : -1;
}

covey_status cv_libsvm_detect(cv_lines *lines, bool is_expected, bool *is_libsvm)
{
    int votes[3] = {0};
    cv_lines_mark(lines);
    for (int i = 0; i < DETECT_LINES; i++) {
        const char *line;
        size_t length;
        CV_TRY(cv_lines_next(lines, &line, &length));
        if (!line)
            break;
        votes[1 + vote(line)]++;
    }
    cv_lines_rewind(lines);
    *is_libsvm = (votes[2] > 0 || is_expected) && votes[2] >= votes[0];
    return COVEY_OK;
}

static covey_status parse_pair(cv_lines *lines, cv_libsvm_row *row, char *word)
{
    const char *problem = NULL;
    char *colon = strchr(word, ':');
    int64_t index = 0;
    double value = 0;
    if (colon)
        *colon = '\0';
    if (!colon || !cv_parse_integer(word, &index) || index < 0 || index > CV_LIBSVM_MAX_INDEX)
        problem = "is not index:value with an index from 0 to 2147483647";
    else if (!cv_parse_number(colon + 1, '.', &value) || fabs(value) > FLT_MAX)
        problem = "has no finite 32-bit number after the colon";
    if (colon)
        *colon = ':';
    if (problem)
        return cv_fail(COVEY_ERR_INPUT, "%s:%" PRId64 ":%td: \"%.40s\" %s", lines->path,
                       lines->number, word - row->text.data + 1, word, problem);
    cv_row_nonzero nonzero = {(uint32_t)index, (float)value};
    return CV_PUSH(row->nonzeros, nonzero);
}

static int by_index(const void *a, const void *b)
{
    uint32_t left = ((const cv_row_nonzero *)a)->index;
    uint32_t right = ((const cv_row_nonzero *)b)->index;
    return (left > right) - (left < right);
}

static covey_status put_in_order(cv_lines *lines, cv_libsvm_row *row)
{
    cv_row_nonzero *nonzeros = row->nonzeros.data;
    size_t count = row->nonzeros.count;
    size_t rising = 1;
    while (rising < count && nonzeros[rising - 1].index < nonzeros[rising].index)
        rising++;
    if (rising >= count)
        return COVEY_OK;
    qsort(nonzeros, count, sizeof *nonzeros, by_index);
    for (size_t i = 1; i < count; i++)
        if (nonzeros[i - 1].index == nonzeros[i].index)
            return cv_lines_fail(lines, "index %" PRIu32 " appears twice", nonzeros[i].index);
    return COVEY_OK;
}

static bool ends_word(char c)
{
    return c == ' ' || c == '\t' || c == '\0';
}

static char *skip_blanks(char *at)
{
    while (*at == ' ' || *at == '\t')
        at++;
    return at;
}

/* Ends the word at `*at` with a zero byte, and moves on to the next. */
static char *take_word(char **at)
{
    char *word = *at;
    char *end = word;
    while (!ends_word(*end))
        end++;
    *at = skip_blanks(end);
    *end = '\0';
    return word;
}

static char *read_digits(char *at, uint64_t *value)
{
    for (; (unsigned)(*at - '0') < 10; at++)
        *value = *value * 10 + (uint64_t)(*at - '0');
    return at;
}

/* Most pairs are short plain decimals, which this reads in one pass to the value that parse_pair
 * would give. It returns where the pair ends, or NULL for any other word. */
static char *read_plain_pair(char *word, cv_row_nonzero *nonzero)
{
    static const double powers[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
    uint64_t index = 0;
    uint64_t mantissa = 0;
    char *colon = read_digits(word, &index);
    if (*colon != ':' || colon == word || colon - word > 9)
        return NULL;
    bool negative = colon[1] == '-';
    char *start = colon + 1 + negative;
    char *point = read_digits(start, &mantissa);
    char *end = *point == '.' ? read_digits(point + 1, &mantissa) : point;
    if (!ends_word(*end) || point == start || end - start > 15)
        return NULL;
    double value = end > point ? (double)(int64_t)mantissa / powers[end - point - 1]
                               : (double)(int64_t)mantissa;
    *nonzero = (cv_row_nonzero){(uint32_t)index, (float)(negative ? -value : value)};
    return end;
}

static covey_status read_pairs(cv_lines *lines, cv_libsvm_row *row, char *at)
{
    row->query = "";
    row->nonzeros.count = 0;
    /* A pair and its blank take at least 4 bytes. */
    CV_TRY(CV_RESERVE(row->nonzeros, row->text.count / 4 + 1));
    while (*at) {
        char *end = read_plain_pair(at, &row->nonzeros.data[row->nonzeros.count]);
        if (end) {
            row->nonzeros.count++;
            at = skip_blanks(end);
        } else if (strncmp(at, "qid:", 4) == 0) {
            row->query = take_word(&at) + 4;
        } else {
            CV_TRY(parse_pair(lines, row, take_word(&at)));
        }
    }
    return put_in_order(lines, row);
}

covey_status cv_libsvm_next(cv_lines *lines, cv_libsvm_row *row, bool *found)
{
    char *at = NULL;
    *found = false;
    while (!at || !*at) {
        const char *line;
        size_t length;
        CV_TRY(cv_lines_next(lines, &line, &length));
        if (!line)
            return COVEY_OK;
        const char *comment = memchr(line, '#', length);
        row->text.count = 0;
        CV_TRY(cv_bytes_append(&row->text, line, comment ? (size_t)(comment - line) : length));
        row->text.data[row->text.count] = '\0';
        at = skip_blanks(row->text.data);
    }
    const char *end = at;
    while (!ends_word(*end) && *end != ':')
        end++;
    row->label = *end == ':' ? "" : take_word(&at);
    *found = true;
    return read_pairs(lines, row, at);
}

void cv_libsvm_row_free(cv_libsvm_row *row)
{
    free(row->nonzeros.data);
    free(row->text.data);
    *row = (cv_libsvm_row){0};
}
