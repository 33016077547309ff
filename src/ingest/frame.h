/* Opens a user's table, whatever its format, and reads it a row at a time. */
#ifndef CV_INGEST_FRAME_H
#define CV_INGEST_FRAME_H

#include "ingest/structs.h"

/* `frame` needs closing even after a failure. */
covey_status cv_frame_open(const char *path, const cv_reading *reading, cv_expectation expected,
                           cv_frame **frame);
void cv_frame_close(cv_frame *frame);

/* `found` is false after the last row. It fails for an unfit cell in a column that is read. */
covey_status cv_frame_next(cv_frame *frame, bool *found);

/* A cell of one of the first early_count rows, at any time. */
static inline const cv_cell *cv_frame_early(const cv_frame *frame, size_t row, size_t column)
{
    return &frame->early.data[row * frame->columns.count + column];
}

/* A piece of a message, which lasts to the end of the statement. */
typedef struct cv_phrase {
    char text[512];
} cv_phrase;

/* Like "column 3 (age)", and like "rows.csv:7" or "rows.parquet: row 7". */
cv_phrase cv_column_title(const cv_frame *frame, size_t column);
cv_phrase cv_location_title(const cv_frame *frame, cv_location at);

/* For bad input: the error text is the row's location and the message. */
void cv_frame_set_error(const cv_frame *frame, cv_location at, const char *format, ...)
    CV_PRINTF(3, 4);
#define cv_frame_fail_at(...) (cv_frame_set_error(__VA_ARGS__), COVEY_ERR_INPUT)
#define cv_frame_fail(frame, ...) cv_frame_fail_at(frame, (frame)->at, __VA_ARGS__)

/* Gives the user a note, after the frame's name. */
void cv_frame_note(const cv_frame *frame, const char *format, ...) CV_PRINTF(2, 3);

#endif
