/* One record of delimited text, split into fields. */
#ifndef CV_INGEST_RECORD_H
#define CV_INGEST_RECORD_H

#include "ingest/lines.h"

/* As a separator, this stands for any run of spaces and tabs. */
#define CV_SEPARATOR_BLANKS ' '

/* Starts zeroed, is reused from record to record, and ends with cv_record_free. */
typedef struct cv_record {
    cv_bytes text;      /* the fields, each ended by a zero byte */
    cv_uint32s starts;  /* of the fields in `text`; none after the last record */
    int64_t line;       /* where the record begins */
    bool marked;        /* it opens with # or % outside quotes, and so may be a comment */
    bool remark;        /* and with a blank after that, so it is one; the mark is left out */
    bool keeps_padding; /* the caller may set this, to keep the blanks inside quotes */
} cv_record;

/* Reads the next record that has a field with anything in it. Blanks around a field are dropped,
 * inside quotes too. A field in double quotes may hold separators, doubled quotes and line ends. */
covey_status cv_record_read(cv_lines *lines, char separator, cv_record *record);
void cv_record_free(cv_record *record);

/* Drops the blanks around the text from `first` on. A zero byte follows it, before and after. */
void cv_drop_padding(cv_bytes *text, size_t first);

static inline bool cv_records_match(const cv_record *a, const cv_record *b)
{
    return a->text.count == b->text.count && memcmp(a->text.data, b->text.data, a->text.count) == 0;
}

/* Fields past the last are empty. */
static inline const char *cv_record_field(const cv_record *record, size_t index)
{
    return index < record->starts.count ? record->text.data + record->starts.data[index] : "";
}

#endif
