/* Numbers in text, whatever the process's locale. Each call takes the whole string or fails. */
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

/* Like "1.23457E+14", which is all that a spreadsheet saves of a number with 12 digits or more. */
bool cv_is_rounded(const char *text);
#define CV_ROUNDED_ADVICE                                                                          \
    "has lost digits in a spreadsheet; export the column from its source as text"

/* #REF!, #N/A and the like. */
bool cv_is_spreadsheet_error(const char *text);

/* The usual spellings of "no value": nothing, NA, N/A, NaN, null, None and the like. */
bool cv_is_missing(const char *text);

#endif
