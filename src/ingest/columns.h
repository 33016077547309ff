/* Finds a frame's columns, by the user's flags and by their usual names. */
#ifndef CV_INGEST_COLUMNS_H
#define CV_INGEST_COLUMNS_H

#include "ingest/frame.h"

#define CV_NO_COLUMN SIZE_MAX
/* A list of column names, ended by NULL. */
#define CV_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define CV_LABEL_NAMES "label", "labels", "class", "class_label", "target"

static inline const char *cv_column_name(const cv_frame *frame, size_t column)
{
    return frame->columns.data[column].name;
}

static inline bool cv_column_is_free(const cv_frame *frame, size_t column)
{
    return column != CV_NO_COLUMN && frame->columns.data[column].use == CV_COLUMN_FREE;
}

/* Marks a column, which may be CV_NO_COLUMN, as one that is read, and returns it. */
size_t cv_column_take(cv_frame *frame, size_t column);

/* The free column with the first of `names` that there is one for, or CV_NO_COLUMN. */
size_t cv_column_find(const cv_frame *frame, const char *const *names);

/* The free column that the user gave to `flag`, by its name or its number from 1. If nothing was
 * given, it is the one that has one of `names`, if any; and for "none" it is CV_NO_COLUMN. */
covey_status cv_column_locate(const cv_frame *frame, const char *flag, const char *given,
                              const char *const *names, size_t *column);
/* The same, and takes it. */
covey_status cv_column_choose(cv_frame *frame, const char *flag, const char *given,
                              const char *const *names, size_t *column);

/* Appends the columns of a list of names, numbers and ranges such as 3-9, which may be NULL. */
covey_status cv_columns_pick(const cv_frame *frame, const char *flag, const char *list,
                             cv_uint32s *columns);
/* The same, and gives them a use. */
covey_status cv_columns_take(cv_frame *frame, const char *flag, const char *list, cv_column_use use,
                             cv_uint32s *columns);
covey_status cv_columns_ignore(cv_frame *frame, const char *list);

/* Takes the free column whose name says that it has the labels, if there is one. */
size_t cv_column_take_labels(cv_frame *frame);
/* Takes this column for the labels, and says so. */
size_t cv_column_assume_labels(cv_frame *frame, size_t column);
/* Takes the last free column for the labels, if there is one, and says so. */
size_t cv_column_guess_labels(cv_frame *frame);

/* Whether the column is the unnamed row counter that pandas and R put first. */
bool cv_column_is_index(const cv_frame *frame, size_t column);
/* Whether it is named like paper_id or paperId. */
bool cv_column_is_named_id(const cv_frame *frame, size_t column);
/* Whether its first rows hold numbers, and mostly nothing else. */
bool cv_column_is_numeric(const cv_frame *frame, size_t column);
/* Whether they could be ids: all different, and all text or all whole numbers. */
bool cv_column_is_distinct(const cv_frame *frame, size_t column);

#endif
