#include "ingest/frame.h"

#include "ingest/parquet.h"

/* The first rows are fewer than CV_LAYOUT_ROWS where those would have more cells than this. */
#define MOST_EARLY_CELLS ((size_t)8 << 20)

cv_phrase cv_column_title(const cv_frame *frame, size_t column)
{
    cv_phrase title = {"the column of labels"};
    const char *name = frame->columns.data[column].name;
    if (frame->format != &cv_libsvm_format)
        snprintf(title.text, sizeof title.text, name[0] ? "column %zu (%.100s)" : "column %zu",
                 column + 1, name);
    return title;
}

cv_phrase cv_location_title(const cv_frame *frame, cv_location at)
{
    cv_phrase title;
    snprintf(title.text, sizeof title.text, "%.480s:%s%" PRId64, at.path,
             frame->lines.path ? "" : " row ", at.number);
    return title;
}

void cv_frame_set_error(const cv_frame *frame, cv_location at, const char *format, ...)
{
    char text[CV_ERROR_MAX];
    CV_FORMAT(text, format);
    cv_set_error("%s: %s", cv_location_title(frame, at).text, text);
}

void cv_frame_note(const cv_frame *frame, const char *format, ...)
{
    char text[CV_ERROR_MAX];
    CV_FORMAT(text, format);
    cv_note(frame->reading.note, NULL, "%s: %s", frame->name, text);
}

/* Opens the lines of a part that is text. */
static covey_status tell_format(cv_frame *frame, const cv_format **format)
{
    cv_source *source = &frame->source;
    bool is_libsvm = frame->format == &cv_libsvm_format;
    if (cv_npy_is(source->start, source->peeked))
        *format = &cv_npy_format;
    else if (memcmp(source->start, "PAR1\x15", 5) == 0)
        *format = &cv_parquet_format;
    else {
        CV_TRY(cv_lines_open(source, frame->reading.encoding, &frame->lines));
        if (!frame->format && frame->expected.may_be_libsvm)
            CV_TRY(cv_libsvm_detect(&frame->lines, frame->expected.is_libsvm, &is_libsvm));
        *format = is_libsvm ? &cv_libsvm_format : &cv_csv_format;
    }
    return COVEY_OK;
}

static covey_status take_keys(cv_frame *frame)
{
    frame->keys.count = 0;
    CV_TRY(cv_parts_keys(&frame->parts, frame->part, &frame->keys));
    frame->own_width = frame->filled ? frame->own_width : frame->columns.count;
    /* Some writers keep the column in the files too. */
    size_t keys = 0;
    for (size_t i = 0; i < frame->keys.count; i += 2) {
        size_t c = 0;
        while (c < frame->own_width &&
               strcmp(frame->columns.data[c].name, frame->keys.data[i]) != 0)
            c++;
        if (c == frame->own_width)
            memmove(&frame->keys.data[2 * keys++], &frame->keys.data[i], 2 * sizeof(void *));
    }
    if (!frame->filled) {
        for (size_t i = 0; i < keys; i++)
            CV_TRY(cv_frame_add_column(frame, frame->keys.data[2 * i], NULL));
        CV_TRY(CV_NEW(frame->filled, frame->columns.count));
    }
    bool is_same = frame->own_width + keys == frame->columns.count;
    for (size_t i = 0, c = frame->own_width; is_same && i < keys; i++, c++) {
        is_same = strcmp(frame->columns.data[c].name, frame->keys.data[2 * i]) == 0;
        frame->filled[c].text = frame->keys.data[2 * i + 1];
    }
    return is_same ? COVEY_OK : cv_frame_refuse_part(frame, "the keys of their folders");
}

static covey_status open_part(cv_frame *frame, size_t part)
{
    const cv_format *format;
    cv_lines_close(&frame->lines);
    cv_source_close(&frame->source);
    frame->part = part;
    CV_TRY(cv_source_open(frame->parts.paths.data[part], &frame->source));
    frame->at = (cv_location){.path = frame->source.path};
    if (!frame->format && frame->source.peeked == 0)
        return cv_fail(COVEY_ERR_INPUT, "%s: the file is empty", frame->source.path);
    CV_TRY(tell_format(frame, &format));
    if (frame->format && frame->format != format)
        return cv_frame_refuse_part(frame, "format");
    frame->format = format;
    CV_TRY(format->open(frame));
    return take_keys(frame);
}

static void note_text(cv_lines *lines, covey_warn_fn *note)
{
    if (lines->decoder.is_fallback)
        cv_note(note, NULL, "%s: not UTF-8, so reading it as Windows-1252; --encoding changes that",
                lines->path);
    if (lines->ends_open)
        cv_note(note, NULL, "%s:%" PRId64 ": the last line has no line end; is the file cut short?",
                lines->path, lines->number);
    lines->decoder.is_fallback = lines->ends_open = false;
}

static covey_status read_row(cv_frame *frame, bool *found)
{
    for (;;) {
        CV_TRY(frame->format->next(frame, found));
        if (*found)
            return COVEY_OK;
        note_text(&frame->lines, frame->reading.note);
        if (frame->part + 1 == frame->parts.paths.count)
            return COVEY_OK;
        CV_TRY(open_part(frame, frame->part + 1));
    }
}

static covey_status keep_row(cv_frame *frame, cv_bytes *texts)
{
    for (size_t c = 0; c < frame->columns.count; c++) {
        cv_cell cell = frame->filled[c];
        CV_TRY(CV_PUSH(frame->early, cell));
        if (cell.type == CV_CELL_TEXT)
            CV_TRY(cv_bytes_append(texts, cell.text, strlen(cell.text) + 1));
    }
    frame->early_locations[frame->early_count++] = frame->at;
    return COVEY_OK;
}

/* A faulty row ends them, and is reported in its turn. */
static covey_status read_early_rows(cv_frame *frame)
{
    cv_bytes *texts = &frame->early_texts;
    bool found = frame->format != &cv_libsvm_format;
    while (found && frame->early_count < CV_LAYOUT_ROWS && frame->early.count < MOST_EARLY_CELLS &&
           texts->count < CV_LINE_MAX) {
        cv_failure_keep(&frame->early_failure, read_row(frame, &found));
        found = found && frame->early_failure.status == COVEY_OK;
        CV_TRY(found ? keep_row(frame, texts) : COVEY_OK);
    }
    const char *text = texts->data;
    for (size_t i = 0; i < frame->early.count; i++) {
        if (frame->early.data[i].type != CV_CELL_TEXT)
            continue;
        frame->early.data[i].text = text;
        text += strlen(text) + 1;
    }
    frame->resumed_at = frame->at;
    if (frame->early_count || frame->format == &cv_libsvm_format)
        return COVEY_OK;
    CV_TRY(cv_failure_raise(&frame->early_failure));
    return cv_fail(COVEY_ERR_INPUT, "%s: the file has no rows of data", frame->name);
}

covey_status cv_frame_open(const char *path, const cv_reading *reading, cv_expectation expected,
                           cv_frame **result)
{
    CV_TRY(CV_NEW(*result, 1));
    cv_frame *frame = *result;
    frame->name = strcmp(path, "-") == 0 ? "standard input" : path;
    frame->reading = *reading;
    frame->expected = expected;
    CV_TRY(cv_parts_list(path, &frame->parts));
    /* The largest part shows the columns best. */
    CV_TRY(open_part(frame, frame->parts.largest));
    if (frame->parts.largest)
        CV_TRY(open_part(frame, 0));
    return read_early_rows(frame);
}

void cv_frame_close(cv_frame *frame)
{
    if (!frame)
        return;
    cv_parquet_close(frame->parquet);
    cv_mapping_close(&frame->mapping);
    cv_record_free(&frame->record);
    cv_layout_free(&frame->layout);
    cv_libsvm_row_free(&frame->pairs);
    cv_lines_close(&frame->lines);
    cv_source_close(&frame->source);
    cv_parts_free(&frame->parts);
    cv_arena_free(&frame->arena);
    void *owned[] = {frame->columns.data, frame->early.data, frame->early_texts.data,
                     frame->keys.data,    frame->filled,     frame->date_orders};
    for (size_t i = 0; i < CV_COUNT(owned); i++)
        free(owned[i]);
    free(frame);
}

covey_status cv_frame_next(cv_frame *frame, bool *found)
{
    *found = frame->served < frame->early_count;
    if (*found) {
        frame->cells = cv_frame_early(frame, frame->served, 0);
        frame->at = frame->early_locations[frame->served++];
    } else {
        if (frame->cells != frame->filled) {
            CV_TRY(cv_failure_raise(&frame->early_failure));
            frame->cells = frame->filled;
            frame->at = frame->resumed_at;
        }
        CV_TRY(read_row(frame, found));
    }
    for (size_t c = 0; *found && frame->has_unfit && c < frame->columns.count; c++)
        if (frame->cells[c].type == CV_CELL_UNFIT && frame->columns.data[c].use == CV_COLUMN_READ)
            return cv_frame_fail(frame, "%s holds %s, which Covey cannot use; choose other columns",
                                 cv_column_title(frame, c).text, frame->cells[c].text);
    return COVEY_OK;
}
