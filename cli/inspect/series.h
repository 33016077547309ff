/* The points of a line, in the order of x. */
#ifndef CV_CLI_INSPECT_SERIES_H
#define CV_CLI_INSPECT_SERIES_H

#include "base/base.h"

/* A `y` of NAN breaks a line. */
typedef struct point {
    double x;
    double y;
} point;

typedef CV_VECTOR(point) series;

covey_status series_add(series *line, double x, double y);
/* Adds a point to a line that must stay small however long the log is. Once the line is long, close
 * neighbours among its older points become their mean, far below the width of a pixel. */
covey_status series_add_thinned(series *line, double x, double y);
/* Makes a line of whole levels, which starts at 0, go on to `x` and jump to `y` there. */
covey_status series_jump(series *line, double x, double y);
void series_forget_after(series *line, double x);

#endif
