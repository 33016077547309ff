/* Delimited text and LIBSVM as frames. docs/reference/data.md lists what is accepted. */
#include "ingest/structs.h"

static covey_status detect_layout(cv_frame *frame, cv_layout *layout)
{
    cv_header_hints hints = {.header = (cv_header)frame->reading.header,
                             .names = frame->expected.names,
                             .ends_in_labels = !frame->expected.has_edges};
    return cv_layout_detect(&frame->lines, &hints, layout);
}

static covey_status learn_layout(cv_frame *frame)
{
    const cv_layout *layout = &frame->layout;
    CV_TRY(detect_layout(frame, &frame->layout));
    frame->first_line = layout->rows[0].line;
    frame->has_header = layout->header;
    frame->record.keeps_padding = frame->expected.keeps_padding;
    for (size_t c = layout->margin; c < layout->margin + layout->width; c++) {
        bool is_named = layout->header && c >= layout->header_shift;
        CV_TRY(cv_frame_add_column(
            frame, is_named ? cv_record_field(layout->header, c - layout->header_shift) : "",
            NULL));
    }
    if (layout->titles)
        cv_note(frame->reading.note, NULL,
                "%s: passing over %zu title row%s; the data starts on line %" PRId64,
                frame->lines.path, layout->titles, layout->titles == 1 ? "" : "s",
                frame->first_line);
    return COVEY_OK;
}

/* Where the largest part has no row that is a header, no other may have one. */
static covey_status check_headless(cv_frame *frame)
{
    const cv_record *known = frame->layout.header;
    cv_layout own = {0};
    bool has_header = detect_layout(frame, &own) == COVEY_OK && own.header && !own.header_guessed;
    bool differs =
        has_header && (known ? !cv_records_match(known, own.header) : !own.header->remark);
    cv_layout_free(&own);
    return differs ? cv_frame_refuse_part(frame, "their headers") : COVEY_OK;
}

static covey_status open_csv(cv_frame *frame)
{
    const cv_layout *layout = &frame->layout;
    if (!frame->columns.count)
        return learn_layout(frame);
    frame->first_line = 0;
    if (!layout->header || layout->header->remark)
        return check_headless(frame);
    for (size_t rows = 0; rows <= layout->titles + 1; rows += !frame->record.remark) {
        CV_TRY(cv_record_read(&frame->lines, layout->separator, &frame->record));
        if (frame->record.starts.count ? cv_records_match(&frame->record, layout->header) : !rows)
            return COVEY_OK;
        frame->record.remark &= frame->record.starts.count > 0;
    }
    return cv_frame_refuse_part(frame, "their headers");
}

static bool is_skipped(const cv_frame *frame)
{
    const cv_layout *layout = &frame->layout;
    const cv_record *row = &frame->record;
    if (row->line < frame->first_line || row->remark)
        return true;
    if (row->marked)
        return layout->marks_are_comments || row->starts.count < layout->margin + layout->width;
    /* Files that were joined end to end repeat their header. */
    return layout->header && cv_records_match(row, layout->header);
}

static covey_status check_width(const cv_layout *layout, const cv_record *row, const char *path)
{
    size_t end = layout->margin + layout->width;
    size_t count = row->starts.count;
    for (size_t c = 0; c < layout->margin; c++)
        if (cv_record_field(row, c)[0])
            return cv_fail_at(path, row->line,
                              "field %zu is filled here, but empty in the rows above", c + 1);
    size_t filled = count;
    while (filled > end && !cv_record_field(row, filled - 1)[0])
        filled--;
    bool ends_in_comment = filled > end && cv_record_field(row, end)[0] == '#';
    /* Editors trim the blanks that end a line, and with them empty last fields. */
    bool trimmed = count < end && layout->header && count > 1 && strchr(" \t", layout->separator);
    if ((filled > end && !ends_in_comment) || (count < end && !trimmed))
        return cv_fail_at(path, row->line, "%zu field%s, where the %s %zu%s", count,
                          count == 1 ? "" : "s", layout->header ? "header has" : "other rows have",
                          end,
                          count < end ? "; is the line cut short?"
                                      : "; quote any field that holds the separator");
    return COVEY_OK;
}

static covey_status next_csv(cv_frame *frame, bool *found)
{
    const cv_layout *layout = &frame->layout;
    do {
        CV_TRY(cv_record_read(&frame->lines, layout->separator, &frame->record));
        *found = frame->record.starts.count > 0;
        if (!*found)
            return COVEY_OK;
    } while (is_skipped(frame));
    frame->at.number = frame->record.line;
    for (size_t c = 0; c < layout->width; c++)
        frame->filled[c].text = cv_record_field(&frame->record, layout->margin + c);
    return check_width(layout, &frame->record, frame->lines.path);
}

const cv_format cv_csv_format = {open_csv, next_csv};

static covey_status open_libsvm(cv_frame *frame)
{
    while (frame->columns.count <= CV_LIBSVM_QUERY)
        CV_TRY(cv_frame_add_column(frame, "", NULL));
    return COVEY_OK;
}

static covey_status next_libsvm(cv_frame *frame, bool *found)
{
    CV_TRY(cv_libsvm_next(&frame->lines, &frame->pairs, found));
    frame->at.number = frame->lines.number;
    frame->filled[CV_LIBSVM_LABEL].text = frame->pairs.label;
    frame->filled[CV_LIBSVM_QUERY].text = frame->pairs.query;
    return COVEY_OK;
}

const cv_format cv_libsvm_format = {open_libsvm, next_libsvm};
