/* Numbers and dates in text, whatever the locale. Each call takes the whole string or fails. */
#ifndef CV_IO_NUMBER_H
#define CV_IO_NUMBER_H

#include <inttypes.h>
#include <locale.h>
#include <stdbool.h>
#include <stdio.h>

locale_t cv_c_locale(void);

/* An integer as text, which lasts to the end of the statement unless it is kept in a variable. */
typedef struct cv_decimal {
    char text[24];
} cv_decimal;

static inline cv_decimal cv_decimal_of(int64_t value)
{
    cv_decimal decimal;
    snprintf(decimal.text, sizeof decimal.text, "%" PRId64, value);
    return decimal;
}

/* An optional sign and decimal digits. */
bool cv_parse_integer(const char *text, int64_t *value);

/* A finite decimal number whose fraction follows `point`, which is '.' or ','. */
bool cv_parse_number(const char *text, char point, double *value);
bool cv_is_number(const char *text); /* with either mark */

/* Like 1,234: the comma may part thousands or decimals. */
bool cv_is_ambiguous(const char *text);
/* "true" and "false", in any case, as 1 and 0. */
bool cv_parse_truth(const char *text, double *value);

/* Like "1.23457E+14", which is all that a spreadsheet saves of a number with 12 digits or more. */
bool cv_is_rounded(const char *text);
#define CV_ROUNDED_ADVICE                                                                          \
    "has lost digits in a spreadsheet; export the column from its source as text"

/* #REF!, #N/A and the like. */
bool cv_is_spreadsheet_error(const char *text);

/* The usual spellings of "no value": nothing, NA, N/A, NaN, null, None and the like. */
bool cv_is_missing(const char *text);

/* How to read 01/02/2024 and 01-02-2024. */
typedef enum cv_date_order {
    CV_ORDER_UNKNOWN, /* they are not read */
    CV_DAY_FIRST,
    CV_MONTH_FIRST
} cv_date_order;

/* The whole text as Unix seconds: a date such as 2024-01-31, 31.01.2024, 31 Jan 2024, Jan 31,
 * 2024 or 20240131T1200, with an optional time of day and zone. A time without a zone is in UTC,
 * and a fraction of a second is dropped. */
bool cv_parse_date(const char *text, cv_date_order order, int64_t *value);

/* A whole number as it stands, or a date whose day and month cannot be mistaken. */
bool cv_parse_time(const char *text, int64_t *value);

#endif
