#include "ingest/cell.h"

#include <float.h>
#include <math.h>
#include <time.h>

bool cv_cell_is_missing(const cv_cell *cell)
{
    return cell->type == CV_CELL_TEXT ? cv_is_missing(cell->text)
                                      : cell->type == CV_CELL_REAL && isnan(cell->real);
}

cv_kind cv_cell_kind(const cv_cell *cell)
{
    if (cv_cell_is_missing(cell))
        return CV_KIND_EMPTY;
    if (cell->type == CV_CELL_INTEGER || cell->type == CV_CELL_REAL)
        return CV_KIND_NUMBER;
    if (cell->type == CV_CELL_TIME || cv_parse_date(cell->text, CV_DAY_FIRST, &(int64_t){0}) ||
        cv_parse_date(cell->text, CV_MONTH_FIRST, &(int64_t){0}))
        return CV_KIND_TIME;
    return cv_is_number(cell->text) ? CV_KIND_NUMBER : CV_KIND_TEXT;
}

/* In as few digits as read back to the same value, which may have been a 32-bit one. */
static void spell_real(double value, char *room)
{
    bool is_whole = value == floor(value);
    bool is_single = !is_whole && fabs(value) <= FLT_MAX && (float)value == value;
    for (int digits = is_whole ? 17 : is_single ? 6 : 15; digits <= 17; digits++) {
        snprintf(room, CV_SPELLED_BYTES, "%.*g", digits, value);
        double back = strtod(room, NULL);
        if ((is_single ? (float)back : back) == value)
            return;
    }
}

const char *cv_cell_spell(const cv_cell *cell, char *room)
{
    struct tm date;
    if (cell->type == CV_CELL_TEXT || cell->type == CV_CELL_UNFIT)
        return cell->text;
    if (cell->type == CV_CELL_INTEGER)
        snprintf(room, CV_SPELLED_BYTES, "%" PRId64, cell->integer);
    if (cell->type == CV_CELL_REAL && !isnan(cell->real))
        spell_real(cell->real, room);
    if (cell->type == CV_CELL_TIME && gmtime_r(&(time_t){cell->integer / 1000000}, &date))
        strftime(room, CV_SPELLED_BYTES, cell->integer % 86400000000 ? "%F %T" : "%F", &date);
    return room;
}
