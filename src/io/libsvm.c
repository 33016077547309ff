#include "io/libsvm.h"

#include "io/number.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#define BLANKS " \t"
#define DETECT_LINES 100

/* Whether the line's first or second word is an index and a colon. */
static bool opens_with_pair(const char *line)
{
    for (int word = 0; word < 2; word++) {
        line += strspn(line, BLANKS);
        size_t digits = strspn(line, "0123456789");
        size_t length = strcspn(line, BLANKS);
        bool is_pair = digits && line[digits] == ':' &&
                       strcspn(line + digits + 1, ":;") >= length - digits - 1;
        if (is_pair || strncmp(line, "qid:", 4) == 0)
            return true;
        line += length;
    }
    return false;
}

covey_status cv_libsvm_detect(cv_lines *lines, bool *is_libsvm)
{
    *is_libsvm = false;
    cv_lines_mark(lines);
    for (int i = 0; i < DETECT_LINES && !*is_libsvm; i++) {
        const char *line;
        size_t length;
        CV_TRY(cv_lines_next(lines, &line, &length));
        if (!line)
            break;
        *is_libsvm = line[0] != '#' && opens_with_pair(line);
    }
    cv_lines_rewind(lines);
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
        return cv_fail(COVEY_ERR_INPUT, "%s:%" PRId64 ":%td: \"%.40s\" %s", cv_lines_path(lines),
                       cv_lines_number(lines), word - row->text.data + 1, word, problem);
    cv_sparse_entry entry = {(uint32_t)index, (float)value};
    return CV_PUSH(row->entries, entry);
}

static int by_index(const void *a, const void *b)
{
    uint32_t left = ((const cv_sparse_entry *)a)->index;
    uint32_t right = ((const cv_sparse_entry *)b)->index;
    return (left > right) - (left < right);
}

static covey_status put_in_order(cv_lines *lines, cv_libsvm_row *row)
{
    cv_sparse_entry *entries = row->entries.data;
    size_t count = row->entries.count;
    size_t rising = 1;
    while (rising < count && entries[rising - 1].index < entries[rising].index)
        rising++;
    if (rising >= count)
        return COVEY_OK;
    qsort(entries, count, sizeof *entries, by_index);
    for (size_t i = 1; i < count; i++)
        if (entries[i - 1].index == entries[i].index)
            return cv_fail(COVEY_ERR_INPUT, "%s:%" PRId64 ": index %" PRIu32 " appears twice",
                           cv_lines_path(lines), cv_lines_number(lines), entries[i].index);
    return COVEY_OK;
}

covey_status cv_libsvm_next(cv_lines *lines, cv_libsvm_row *row, bool *found)
{
    char *rest = NULL;
    char *word = NULL;
    *found = false;
    while (!word) {
        const char *line;
        size_t length;
        CV_TRY(cv_lines_next(lines, &line, &length));
        if (!line)
            return COVEY_OK;
        row->text.count = 0;
        CV_TRY(cv_bytes_append(&row->text, line, strcspn(line, "#")));
        row->text.data[row->text.count] = '\0';
        word = strtok_r(row->text.data, BLANKS, &rest);
    }
    row->label = "";
    row->entries.count = 0;
    if (!strchr(word, ':')) {
        row->label = word;
        word = strtok_r(NULL, BLANKS, &rest);
    }
    for (; word; word = strtok_r(NULL, BLANKS, &rest))
        if (strncmp(word, "qid:", 4) != 0)
            CV_TRY(parse_pair(lines, row, word));
    *found = true;
    return put_in_order(lines, row);
}

void cv_libsvm_row_free(cv_libsvm_row *row)
{
    free(row->entries.data);
    free(row->text.data);
    *row = (cv_libsvm_row){0};
}
