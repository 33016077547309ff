/* Dates in text, whatever the process's locale. */
#ifndef CV_IO_DATE_H
#define CV_IO_DATE_H

#include <stdbool.h>
#include <stdint.h>

/* How to read 01/02/2024 and 01-02-2024. */
typedef enum cv_date_order {
    CV_ORDER_UNKNOWN, /* they are not read */
    CV_DAY_FIRST,
    CV_MONTH_FIRST
} cv_date_order;

/* The whole text as Unix seconds: a date such as 2024-01-31, 31.01.2024, 31 Jan 2024 or Jan 31,
 * 2024, with an optional time of day and zone. A time without a zone is in UTC, and a fraction of a
 * second is dropped. */
bool cv_parse_date(const char *text, cv_date_order order, int64_t *value);

/* A whole number as it stands, or a date whose day and month cannot be mistaken. */
bool cv_parse_time(const char *text, int64_t *value);

#endif
