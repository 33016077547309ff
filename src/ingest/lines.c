#include "ingest/lines.h"

#include <errno.h>
#include <iconv.h>

#define BLOCK_BYTES ((size_t)256 << 10)
#define NO_MARK SIZE_MAX

struct cv_lines {
    cv_source source;
    const char *wide_encoding; /* NULL unless the file is UTF-16 or UTF-32 */
    iconv_t converter;         /* NULL until it is needed */
    cv_bytes raw;              /* wide bytes that are not converted yet */
    cv_bytes text;             /* the file from about the present line on */
    size_t at;
    bool ended;
    bool ended_open;
    int64_t number;
    size_t mark;
    int64_t mark_number;
    cv_bytes line;
};

static const char *wide_encoding_of(const cv_source *source)
{
    const unsigned char *start = source->start;
    size_t count = source->peeked;
    if (count >= 4 && memcmp(start, "\xff\xfe\0\0", 4) == 0)
        return "UTF-32LE";
    if (count >= 2 && (memcmp(start, "\xff\xfe", 2) == 0 || memcmp(start, "\xfe\xff", 2) == 0))
        return start[0] == 0xff ? "UTF-16LE" : "UTF-16BE";
    size_t zeros[2] = {0, 0};
    for (size_t i = 0; i < count; i++)
        zeros[i % 2] += start[i] == 0;
    if (zeros[1] > count / 4 && zeros[0] <= count / 32)
        return "UTF-16LE";
    return zeros[0] > count / 4 && zeros[1] <= count / 32 ? "UTF-16BE" : NULL;
}

static covey_status open_converter(cv_lines *lines, const char *encoding)
{
    iconv_t converter = lines->converter ? lines->converter : iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return cv_fail(COVEY_ERR_INPUT, "%s: this system cannot read %s; save the file as UTF-8",
                       cv_lines_path(lines), encoding);
    lines->converter = converter;
    return COVEY_OK;
}

void cv_lines_close(cv_lines *lines)
{
    if (!lines)
        return;
    if (lines->converter)
        iconv_close(lines->converter);
    cv_source_close(&lines->source);
    free(lines->raw.data);
    free(lines->text.data);
    free(lines->line.data);
    free(lines);
}

const char *cv_lines_path(const cv_lines *lines)
{
    return lines->source.path;
}

int64_t cv_lines_number(const cv_lines *lines)
{
    return lines->number;
}

void cv_set_error_at(const char *path, int64_t line, const char *format, ...)
{
    char text[CV_ERROR_MAX];
    CV_FORMAT(text, format);
    cv_set_error("%s:%" PRId64 ": %s", path, line, text);
}

void cv_lines_note(const cv_lines *lines, covey_warn_fn *note)
{
    if (lines->ended_open)
        cv_note(note, NULL, "%s:%" PRId64 ": the last line has no line end; is the file cut short?",
                cv_lines_path(lines), lines->number);
}

static covey_status read_block(cv_lines *lines, cv_bytes *into)
{
    size_t got;
    CV_TRY(CV_RESERVE(*into, into->count + BLOCK_BYTES));
    CV_TRY(cv_source_read(&lines->source, into->data + into->count, BLOCK_BYTES, &got));
    into->count += got;
    lines->ended = got < BLOCK_BYTES;
    return COVEY_OK;
}

static covey_status read_wide_block(cv_lines *lines)
{
    CV_TRY(open_converter(lines, lines->wide_encoding));
    CV_TRY(read_block(lines, &lines->raw));
    size_t room = 2 * lines->raw.count;
    CV_TRY(CV_RESERVE(lines->text, lines->text.count + room));
    char *from = lines->raw.data;
    char *to = lines->text.data + lines->text.count;
    bool failed = iconv(lines->converter, &from, &lines->raw.count, &to, &room) == (size_t)-1;
    if (failed && (errno != EINVAL || lines->ended))
        return cv_fail(COVEY_ERR_INPUT, "%s: the file is damaged or truncated %s text",
                       cv_lines_path(lines), lines->wide_encoding);
    memmove(lines->raw.data, from, lines->raw.count);
    lines->text.count = (size_t)(to - lines->text.data);
    return COVEY_OK;
}

static covey_status refill(cv_lines *lines)
{
    size_t drop = lines->mark == NO_MARK ? lines->at : 0;
    if (drop) {
        memmove(lines->text.data, lines->text.data + drop, lines->text.count - drop);
        lines->text.count -= drop;
        lines->at = 0;
    }
    CV_TRY(lines->wide_encoding ? read_wide_block(lines) : read_block(lines, &lines->text));
    /* A vector always has room for one more item: a sentinel ends every scan for a line's end. */
    lines->text.data[lines->text.count] = '\n';
    return COVEY_OK;
}

covey_status cv_lines_open(cv_source *source, cv_lines **result)
{
    cv_lines *lines;
    if (CV_NEW(lines, 1) != COVEY_OK) {
        cv_source_close(source);
        return COVEY_ERR_MEMORY;
    }
    lines->source = *source;
    lines->mark = NO_MARK;
    lines->wide_encoding = wide_encoding_of(source);
    covey_status status = refill(lines);
    if (status == COVEY_OK)
        *result = lines;
    else
        cv_lines_close(lines);
    return status;
}

static bool is_utf8(const unsigned char *text, size_t length)
{
    for (size_t i = 0; i < length;) {
        unsigned lead = text[i++];
        if (lead < 0x80)
            continue;
        size_t more = lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : 1;
        if (lead < 0xc2 || lead > 0xf4 || more > length - i)
            return false;
        uint32_t code = lead & (0x3fu >> more);
        for (size_t k = 0; k < more; k++, i++) {
            if ((text[i] & 0xc0) != 0x80)
                return false;
            code = code << 6 | (text[i] & 0x3fu);
        }
        bool overlong = (more == 2 && code < 0x800) || (more == 3 && code < 0x10000);
        if (overlong || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
            return false;
    }
    return true;
}

static covey_status copy_line(cv_lines *lines, char *from, size_t length, bool plain_ascii)
{
    lines->line.count = 0;
    if (!plain_ascii && length >= 3 && memcmp(from, "\xef\xbb\xbf", 3) == 0) {
        from += 3;
        length -= 3;
    }
    if (plain_ascii || is_utf8((unsigned char *)from, length)) {
        CV_TRY(cv_bytes_append(&lines->line, from, length));
    } else {
        size_t room = 3 * length;
        CV_TRY(open_converter(lines, "WINDOWS-1252"));
        CV_TRY(CV_RESERVE(lines->line, room));
        char *to = lines->line.data;
        if (iconv(lines->converter, &from, &length, &to, &room) == (size_t)-1)
            return cv_lines_fail(lines, "neither UTF-8 nor Windows-1252 text; save it as UTF-8");
        lines->line.count = (size_t)(to - lines->line.data);
    }
    lines->line.data[lines->line.count] = '\0';
    return COVEY_OK;
}

/* Finds the length of the line at `at`, reading on until its ending is whole in the buffer. */
static covey_status measure_line(cv_lines *lines, size_t *length, bool *plain_ascii)
{
    size_t scanned = 0;
    unsigned high = 0;
    for (;;) {
        const unsigned char *text = (unsigned char *)lines->text.data + lines->at;
        for (; text[scanned] > '\r' || (text[scanned] != '\n' && text[scanned] != '\r');
             scanned++) {
            if (text[scanned] == 0)
                return cv_fail_at(cv_lines_path(lines), lines->number + 1,
                                  "binary data where text should be");
            high |= text[scanned];
        }
        if (scanned > CV_LINE_MAX)
            return cv_fail_at(cv_lines_path(lines), lines->number + 1,
                              "a line may have at most 16 MiB");
        if (lines->ended || lines->at + scanned + 2 < lines->text.count)
            break;
        CV_TRY(refill(lines));
    }
    *length = scanned;
    *plain_ascii = high < 0x80;
    return COVEY_OK;
}

covey_status cv_lines_next(cv_lines *lines, const char **line, size_t *line_length)
{
    size_t length;
    bool plain_ascii;
    *line = NULL;
    *line_length = 0;
    if (lines->mark != NO_MARK && lines->at - lines->mark > CV_LINE_MAX)
        return COVEY_OK;
    CV_TRY(measure_line(lines, &length, &plain_ascii));
    char *start = lines->text.data + lines->at;
    size_t left = lines->text.count - lines->at;
    /* Old Windows tools end a file with Ctrl-Z. */
    if (left == 0 || (left == 1 && start[0] == '\x1a'))
        return COVEY_OK;
    lines->number++;
    lines->ended_open = length == left;
    CV_TRY(copy_line(lines, start, length, plain_ascii));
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
    lines->mark = lines->at;
    lines->mark_number = lines->number;
}

void cv_lines_rewind(cv_lines *lines)
{
    lines->at = lines->mark;
    lines->number = lines->mark_number;
    lines->mark = NO_MARK;
}
