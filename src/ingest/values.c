#include "ingest/values.h"

#include "ingest/columns.h"

#include <float.h>
#include <math.h>
#include <strings.h>

#define MICROSECONDS 1000000

covey_status cv_frame_refuse(const cv_frame *frame, size_t column, const char *problem)
{
    return cv_frame_fail(frame, "\"%.60s\" in %s %s", cv_cell_text(&frame->cells[column]),
                         cv_column_title(frame, column).text, problem);
}

/* A number such as 0,5 in the first rows shows what one such as 1,250 before it means. */
static void seek_decimal_comma(cv_frame *frame)
{
    frame->habits.has_sought_point = true;
    for (size_t i = 0; i < frame->early.count && !frame->habits.point; i++) {
        const cv_cell *cell = &frame->early.data[i];
        size_t column = i % frame->columns.count;
        if (cell->type == CV_CELL_TEXT && strchr(cell->text, ',') &&
            cv_parse_number(cell->text, ',', &(double){0}) && !cv_is_ambiguous(cell->text) &&
            frame->columns.data[column].use == CV_COLUMN_READ &&
            cv_column_is_numeric(frame, column))
            frame->habits.point = ',';
    }
}

/* Returns what is wrong with the text, or NULL. */
static const char *parse_float(cv_frame *frame, const char *text, double *value)
{
    const char *mark = strpbrk(text, ".,");
    if (!frame->habits.has_sought_point)
        seek_decimal_comma(frame);
    char point = frame->habits.point;
    if (!cv_parse_number(text, (char)(mark ? *mark : '.'), value)) {
        *value = cv_parse_truth(text, value) ? *value : NAN;
        return NULL;
    }
    if (mark && point && *mark != point)
        return "has another decimal mark than the file's other numbers; use one throughout";
    if (mark && !point && frame->layout.separator != ';' && cv_is_ambiguous(text))
        return "could hold thousands or decimals; save the numbers with a decimal point alone";
    if (mark)
        frame->habits.point = *mark;
    return NULL;
}

covey_status cv_frame_float(cv_frame *frame, size_t column, float *result)
{
    const cv_cell *cell = &frame->cells[column];
    double value = cell->type == CV_CELL_REAL      ? cell->real
                   : cell->type == CV_CELL_INTEGER ? (double)cell->integer
                                                   : NAN;
    const char *problem =
        cell->type == CV_CELL_TEXT ? parse_float(frame, cell->text, &value) : NULL;
    if (!(fabs(value) <= FLT_MAX))
        problem = cv_cell_is_missing(cell)
                      ? "is a missing value; fill it in, or leave the column out"
                  : isfinite(value) ? "is too large for a 32-bit number"
                                    : "is not a finite number";
    if (problem)
        return cv_frame_refuse(frame, column, problem);
    *result = (float)value;
    return COVEY_OK;
}

static cv_date_order order_shown(const char *text)
{
    bool day_first = cv_parse_date(text, CV_DAY_FIRST, &(int64_t){0});
    bool month_first = cv_parse_date(text, CV_MONTH_FIRST, &(int64_t){0});
    return day_first == month_first ? CV_ORDER_UNKNOWN : day_first ? CV_DAY_FIRST : CV_MONTH_FIRST;
}

covey_status cv_frame_date(cv_frame *frame, size_t column, int64_t *value)
{
    const cv_cell *cell = &frame->cells[column];
    if (cell->type == CV_CELL_TIME) {
        *value = cell->integer / MICROSECONDS - (cell->integer % MICROSECONDS < 0);
        return COVEY_OK;
    }
    if (!frame->date_orders)
        CV_TRY(CV_NEW(frame->date_orders, frame->columns.count));
    uint8_t *order = &frame->date_orders[column];
    if (cell->type == CV_CELL_TEXT && cv_parse_date(cell->text, *order, value))
        return COVEY_OK;
    if (cv_cell_kind(cell) != CV_KIND_TIME)
        return cv_frame_refuse(frame, column,
                               "is not a date with the whole year, such as 2024-01-31 or "
                               "2024-01-31T12:00:00Z");
    for (size_t row = 0; !*order && row < frame->early_count; row++)
        *order = (uint8_t)order_shown(cv_cell_text(cv_frame_early(frame, row, column)));
    if (cv_parse_date(cell->text, *order, value))
        return COVEY_OK;
    return cv_frame_refuse(frame, column,
                           *order ? "has its day and month the other way round than the first "
                                    "rows; write the dates as 2024-01-31"
                                  : "may have the day or the month first, and the first rows do "
                                    "not tell; write the dates as 2024-01-31");
}

static bool has_fraction(const cv_cell *cell)
{
    if (cell->type == CV_CELL_TIME)
        return cell->integer % MICROSECONDS != 0;
    const char *clock = strpbrk(cell->text, ":T");
    const char *point = clock ? strchr(clock, '.') : NULL;
    return point && strspn(point + 1, "0123456789") > strspn(point + 1, "0");
}

covey_status cv_frame_time(cv_frame *frame, size_t column, int64_t *value)
{
    const cv_cell *cell = &frame->cells[column];
    bool is_number = cell->type == CV_CELL_INTEGER;
    if (is_number) {
        *value = cell->integer;
    } else if (cell->type != CV_CELL_TIME) {
        const char *text = cv_cell_text(cell);
        is_number = cv_parse_number(text, '.', &(double){0});
        if (cv_is_rounded(text))
            return cv_frame_refuse(frame, column, CV_ROUNDED_ADVICE);
        if (is_number && !cv_parse_time(text, value))
            return cv_frame_refuse(frame, column, "is not a time; give whole numbers, or dates");
    }
    if (!is_number) {
        CV_TRY(cv_frame_date(frame, column, value));
        frame->habits.drops_fractions |= has_fraction(cell);
    }
    frame->habits.has_time[is_number] = true;
    if (frame->habits.has_time[!is_number])
        return cv_frame_refuse(frame, column, "mixes numbers and dates; use one kind");
    return COVEY_OK;
}

void cv_frame_note_times(const cv_frame *frame, size_t column)
{
    if (frame->habits.drops_fractions)
        cv_frame_note(frame,
                      "dropping the fractions of seconds in %s; give times as whole milliseconds "
                      "to keep them",
                      cv_column_title(frame, column).text);
}

bool cv_parse_split(const char *text, uint8_t *split)
{
    static const char *const spellings[][5] = {{"none", "unlabeled", "unlabelled", "unused"},
                                               {"train", "training"},
                                               {"val", "valid", "validation", "dev"},
                                               {"test", "testing"}};
    for (*split = 0; *split < CV_COUNT(spellings); ++*split)
        for (const char *const *word = spellings[*split]; *word; word++)
            if (strcasecmp(text, *word) == 0)
                return true;
    *split = 0;
    return cv_is_missing(text);
}

covey_status cv_frame_split(const cv_frame *frame, size_t column, uint8_t *split)
{
    if (cv_parse_split(cv_cell_text(&frame->cells[column]), split))
        return COVEY_OK;
    return cv_frame_refuse(frame, column, "is no split; write train, val, test or nothing");
}
