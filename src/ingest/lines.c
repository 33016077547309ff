#include "ingest/lines.h"

covey_status cv_lines_open(cv_source *source, const char *encoding, cv_lines *lines)
{
    lines->path = source->path;
    CV_TRY(cv_decoder_open(source, encoding, &lines->decoder));
    return cv_lines_fill(lines, 1);
}

void cv_lines_close(cv_lines *lines)
{
    cv_decoder_close(&lines->decoder);
    free(lines->text.data);
    free(lines->line.data);
    *lines = (cv_lines){0};
}

void cv_set_error_at(const char *path, int64_t line, const char *format, ...)
{
    char text[CV_ERROR_MAX];
    CV_FORMAT(text, format);
    cv_set_error("%s:%" PRId64 ": %s", path, line, text);
}

covey_status cv_lines_fill(cv_lines *lines, size_t bytes)
{
    cv_bytes *text = &lines->text;
    CV_TRY(cv_failure_raise(&lines->failure));
    if (lines->at && !lines->is_marked) {
        text->count -= lines->at;
        memmove(text->data, text->data + lines->at, text->count + 1);
        lines->at = 0;
    }
    covey_status status = COVEY_OK;
    while (status == COVEY_OK && !lines->has_ended && text->count - lines->at < bytes) {
        status = cv_decoder_read(&lines->decoder, text);
        lines->has_ended = status == COVEY_OK && lines->decoder.has_ended;
    }
    /* A vector always has room for one more item: a sentinel ends every scan for a line's end. */
    if (text->data)
        text->data[text->count] = '\n';
    if (status == COVEY_ERR_MISMATCH) {
        int64_t line = lines->number + 1;
        for (size_t i = lines->at; text->data && i < text->count; i++)
            line += text->data[i] == '\n';
        status = cv_fail_at(lines->path, line, "%s", covey_last_error());
    }
    cv_failure_keep(&lines->failure, status);
    return status;
}

/* Finds the length of the line at `at`, reading on until its ending is whole in the buffer. */
static covey_status measure_line(cv_lines *lines, size_t *length)
{
    for (size_t scanned = 0;;) {
        const unsigned char *text = (unsigned char *)lines->text.data + lines->at;
        while (text[scanned] > '\r' ||
               (text[scanned] && text[scanned] != '\n' && text[scanned] != '\r'))
            scanned++;
        if (!text[scanned])
            return cv_fail_at(lines->path, lines->number + 1, "binary data where text should be");
        if (scanned > CV_LINE_MAX)
            return cv_fail_at(lines->path, lines->number + 1, "a line may have at most 16 MiB");
        *length = scanned;
        if (lines->has_ended || lines->at + scanned + 2 < lines->text.count)
            return COVEY_OK;
        CV_TRY(cv_lines_fill(lines, scanned + 3));
    }
}

covey_status cv_lines_next(cv_lines *lines, const char **line, size_t *line_length)
{
    size_t length;
    *line = NULL;
    *line_length = 0;
    size_t left = lines->text.count - lines->at;
    if ((lines->is_marked && lines->at - lines->mark > CV_LINE_MAX) || (lines->has_ended && !left))
        return COVEY_OK;
    CV_TRY(measure_line(lines, &length));
    char *start = lines->text.data + lines->at;
    left = lines->text.count - lines->at;
    /* Old Windows tools end a file with Ctrl-Z. */
    if (left == 0 || (left == 1 && start[0] == '\x1a'))
        return COVEY_OK;
    lines->number++;
    lines->ends_open = length == left;
    /* Files that were joined end to end each bring their byte-order mark. */
    size_t mark = length >= 3 && memcmp(start, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    CV_TRY(CV_RESIZE(lines->line, length - mark));
    memcpy(lines->line.data, start + mark, length - mark);
    lines->line.data[length - mark] = '\0';
    size_t end = length + (length < left);
    /* CR CR LF is what Python's csv module writes on Windows to a file opened as text. */
    if (start[length] == '\r' && end + 1 < left && start[end] == '\r' && start[end + 1] == '\n')
        end++;
    if (start[length] == '\r' && end < left && start[end] == '\n')
        end++;
    lines->at += end;
    *line = lines->line.data;
    *line_length = lines->line.count;
    return COVEY_OK;
}

void cv_lines_mark(cv_lines *lines)
{
    lines->is_marked = true;
    lines->mark = lines->at;
    lines->mark_number = lines->number;
}

void cv_lines_rewind(cv_lines *lines)
{
    lines->at = lines->mark;
    lines->number = lines->mark_number;
    lines->is_marked = false;
}
