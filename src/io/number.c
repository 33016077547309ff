#include "io/number.h"

#include "base/base.h"

#include <math.h>
#include <pthread.h>
#include <strings.h>

#define NUMBER_MAX 400

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Passes a sign, which may be the minus of word processors. */
static const char *skip_sign(const char *text, bool *negative)
{
    bool typeset = text[0] == '\xe2' && text[1] == '\x88' && text[2] == '\x92';
    *negative = typeset || text[0] == '-';
    return text + (typeset ? 3 : *negative || text[0] == '+');
}

bool cv_parse_integer(const char *text, int64_t *value)
{
    bool negative;
    const char *at = skip_sign(text, &negative);
    int64_t total = 0;
    do {
        if (!is_digit(*at) || __builtin_mul_overflow(total, 10, &total) ||
            __builtin_add_overflow(total, negative ? '0' - *at : *at - '0', &total))
            return false;
    } while (*++at);
    *value = total;
    return true;
}

static locale_t c_locale;

static void make_c_locale(void)
{
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

locale_t cv_c_locale(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_c_locale);
    return c_locale;
}

static bool parse_in_full(const char *text, char point, double *value)
{
    char copy[NUMBER_MAX];
    size_t length = 0;
    for (; text[length]; length++) {
        char c = text[length];
        if (length + 1 == sizeof copy || !(is_digit(c) || c == point || strchr("eE+-", c)))
            return false;
        copy[length] = (char)(c == point ? '.' : c);
    }
    copy[length] = '\0';
    char *end;
    *value = strtod_l(copy, &end, cv_c_locale());
    return *end == '\0' && isfinite(*value);
}

bool cv_parse_number(const char *text, char point, double *value)
{
    static const double powers[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    bool negative;
    const char *start = skip_sign(text, &negative);
    const char *at = start;
    uint64_t mantissa = 0;
    int digits = 0;
    int decimals = 0;
    for (; is_digit(*at); at++, digits++)
        mantissa = mantissa * 10 + (uint64_t)(*at - '0');
    if (*at == point)
        for (at++; is_digit(*at); at++, digits++, decimals++)
            mantissa = mantissa * 10 + (uint64_t)(*at - '0');
    if (digits == 0)
        return false;
    /* Up to 15 digits and their power of ten are exact, so one division rounds correctly. */
    double magnitude;
    if (*at == '\0' && digits <= 15)
        magnitude = (double)mantissa / powers[decimals];
    else if (!parse_in_full(start, point, &magnitude))
        return false;
    *value = negative ? -magnitude : magnitude;
    return true;
}

bool cv_is_number(const char *text)
{
    return cv_parse_number(text, '.', &(double){0}) || cv_parse_number(text, ',', &(double){0});
}

bool cv_is_ambiguous(const char *text)
{
    text += strspn(text, "+-");
    size_t whole = strspn(text, "0123456789");
    return whole >= 1 && whole <= 3 && text[0] != '0' && text[whole] == ',' &&
           strspn(text + whole + 1, "0123456789") == 3 && !text[whole + 4];
}

bool cv_parse_truth(const char *text, double *value)
{
    *value = strcasecmp(text, "true") == 0;
    return *value > 0 || strcasecmp(text, "false") == 0;
}

bool cv_is_rounded(const char *text)
{
    if (!is_digit(text[0]) || (text[1] != '.' && text[1] != ',' && text[1] != 'E'))
        return false;
    size_t decimals = text[1] == 'E' ? 0 : strspn(text + 2, "0123456789");
    const char *mark = text + 1 + (text[1] != 'E') + decimals;
    int64_t exponent;
    return mark[0] == 'E' && mark[1] == '+' && cv_parse_integer(mark + 1, &exponent) &&
           exponent > (int64_t)CV_MAX(decimals, 10);
}

bool cv_is_spreadsheet_error(const char *text)
{
    static const char *const errors[] = {"#N/A",  "#REF!",  "#VALUE!", "#NAME?", "#DIV/0!",
                                         "#NUM!", "#NULL!", "#ERROR!", "#SPILL!"};
    for (size_t i = 0; text[0] == '#' && i < CV_COUNT(errors); i++)
        if (strcmp(text, errors[i]) == 0)
            return true;
    return false;
}

bool cv_is_missing(const char *text)
{
    static const char *const spellings[] = {"",     "NA",   "N/A",  "n/a",  "NaN", "nan", "NULL",
                                            "null", "None", "#N/A", "<NA>", "\\N", "?"};
    bool is_numeric = is_digit(text[0]) || text[0] == '-' || text[0] == '+';
    for (size_t i = 0; !is_numeric && i < CV_COUNT(spellings); i++)
        if (strcmp(text, spellings[i]) == 0)
            return true;
    return false;
}
