#include "inspect/series.h"

#include <math.h>

#define MOST_POINTS 65536
#define NEWEST_POINTS 8192 /* stay as they are, for the recent rate and the latest value */
#define CELLS 16384

covey_status series_add(series *line, double x, double y)
{
    return CV_PUSH(*line, ((point){.x = x, .y = y}));
}

/* A cell that has a break becomes a break, since NAN spreads to the mean. */
static void thin(series *line)
{
    const point *newest = line->data + line->count - NEWEST_POINTS;
    double width = (newest->x - line->data[0].x) / CELLS;
    point *kept = line->data;
    for (const point *at = line->data, *next; at < newest; at = next) {
        point mean = *at;
        for (next = at + 1; next < newest && next->x - at->x <= width; next++) {
            double count = (double)(next - at) + 1;
            mean.x += (next->x - mean.x) / count;
            mean.y += next->y / count - mean.y / count;
        }
        *kept++ = mean;
    }
    memmove(kept, newest, NEWEST_POINTS * sizeof *kept);
    line->count = (size_t)(kept - line->data) + NEWEST_POINTS;
}

covey_status series_add_thinned(series *line, double x, double y)
{
    if (line->count >= MOST_POINTS)
        thin(line);
    return series_add(line, x, y);
}

covey_status series_jump(series *line, double x, double y)
{
    CV_TRY(series_add(line, x, line->count ? line->data[line->count - 1].y : 0));
    return series_add(line, x, y);
}

void series_forget_after(series *line, double x)
{
    while (line->count && line->data[line->count - 1].x > x)
        line->count--;
}
