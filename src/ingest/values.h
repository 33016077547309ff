/* A cell of a frame's present row as the type that its use needs, or an error that names it. */
#ifndef CV_INGEST_VALUES_H
#define CV_INGEST_VALUES_H

#include "ingest/frame.h"

/* A finite 32-bit number; true and false count as 1 and 0. */
covey_status cv_frame_float(cv_frame *frame, size_t column, float *value);

/* As Unix seconds. Whether the day or the month comes first is settled by the first rows. */
covey_status cv_frame_date(cv_frame *frame, size_t column, int64_t *value);

/* A frame has one column of times, all whole numbers or all dates. */
covey_status cv_frame_time(cv_frame *frame, size_t column, int64_t *value);
/* After the last row, for that column. */
void cv_frame_note_times(const cv_frame *frame, size_t column);

/* A covey_split, from a word such as "train". Returns false for any other word. */
bool cv_parse_split(const char *text, uint8_t *split);
covey_status cv_frame_split(const cv_frame *frame, size_t column, uint8_t *split);

/* Fails with the cell's text and its column, and then `problem`. */
covey_status cv_frame_refuse(const cv_frame *frame, size_t column, const char *problem);

#endif
