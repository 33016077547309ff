
#include "base/base.h"
#include "io/number.h"

#include <math.h>
#include <time.h>

#define FIRST_YEAR 1000

static const char *read_time_of_day(const char *text, struct tm *date)
{
    static const char *const forms[] = {"%I:%M:%S %p", "%I:%M %p", "%H:%M:%S", "%H:%M"};
    size_t digits = strspn(text, "0123456789");
    const char *compact = digits == 6 ? "%H%M%S" : digits == 4 ? "%H%M" : NULL;
    for (size_t i = 0; i < CV_COUNT(forms); i++) {
        struct tm clock = *date;
        const char *rest = strptime_l(text, compact ? compact : forms[i], &clock, cv_c_locale());
        if (!rest)
            continue;
        *date = clock;
        return *rest == '.' ? rest + 1 + strspn(rest + 1, "0123456789") : rest;
    }
    return NULL;
}

static bool read_form(const char *text, const char *form, int64_t *value)
{
    struct tm date = {0};
    struct tm zone = {0};
    const char *rest = strptime_l(text, form, &date, cv_c_locale());
    if (rest && (*rest == 'T' || *rest == ' '))
        rest = read_time_of_day(rest + 1, &date);
    if (rest && *rest)
        rest = strcmp(rest, " UTC") == 0 || strcmp(rest, " GMT") == 0
                   ? ""
                   : strptime_l(rest, "%z", &zone, cv_c_locale());
    /* A year of two digits could be any of the three numbers. */
    if (!rest || *rest || date.tm_year + 1900 < FIRST_YEAR)
        return false;
    int day = date.tm_mday;
    *value = timegm(&date) - zone.tm_gmtoff;
    return date.tm_mday == day;
}

bool cv_parse_date(const char *text, cv_date_order order, int64_t *value)
{
    static const struct {
        const char *form;
        cv_date_order order;
    } forms[] = {{"%Y-%m-%d"},
                 {"%Y/%m/%d"},
                 {"%d/%m/%Y", CV_DAY_FIRST},
                 {"%m/%d/%Y", CV_MONTH_FIRST},
                 {"%d-%m-%Y", CV_DAY_FIRST},
                 {"%m-%d-%Y", CV_MONTH_FIRST},
                 {"%d.%m.%Y"},
                 {"%d %b %Y"},
                 {"%d-%b-%Y"},
                 {"%b %d, %Y"},
                 {"%b %d %Y"}};
    /* Eight digits alone are a number. */
    if (strspn(text, "0123456789") == 8)
        return text[8] == 'T' && read_form(text, "%Y%m%d", value);
    for (size_t i = 0; i < CV_COUNT(forms); i++)
        if ((!forms[i].order || forms[i].order == order) && read_form(text, forms[i].form, value))
            return true;
    return false;
}

bool cv_parse_time(const char *text, int64_t *value)
{
    double number;
    if (cv_parse_integer(text, value))
        return true;
    if (!cv_parse_number(text, '.', &number))
        return cv_parse_date(text, CV_ORDER_UNKNOWN, value);
    if (fabs(number) >= 0x1p53 || number != floor(number))
        return false;
    *value = (int64_t)number;
    return true;
}
