/* Line charts as SVG, whose size does not follow the number of points. */
#ifndef CV_CLI_INSPECT_CHART_H
#define CV_CLI_INSPECT_CHART_H

#include "inspect/series.h"

typedef struct chart {
    FILE *out;
    int width;
    int height;
    bool is_by_time; /* or else by step */
    double x_end;
    bool starts_at_zero;
    bool counts;          /* its values are whole, and it is filled */
    const series *target; /* optional: counts that are drawn dashed beside it */
    double y_low;
    double y_high;
} chart;

/* Draws the axes and the line, whose x rises from 0, and sets the range of y. */
void chart_begin(chart *self, const series *line);
/* A mark on the axis, or with a `title` a line across. `style` is a class of the page's. */
void chart_mark(const chart *self, double x, const char *style, const char *title);
void chart_end(const chart *self);

/* Writes a text so that it stays text in HTML. */
void write_html(FILE *out, const char *text);

#endif
