#include "inspect/chart.h"

#include <math.h>

#define LEFT 56
#define RIGHT 24
#define TOP 12
#define BOTTOM 28
#define LARGEST 1e100

void write_html(FILE *out, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        fprintf(out, strchr("&<>\"'", *at) ? "&#%d;" : "%c", *at < 0x20 ? ' ' : *at);
}

static double left_of(const chart *self, double x)
{
    return LEFT + fmin(fmax(x / self->x_end, 0), 1) * (self->width - LEFT - RIGHT);
}

static double top_of(const chart *self, double y)
{
    double share = (y - self->y_low) / (self->y_high - self->y_low);
    return TOP + (1 - fmin(fmax(share, 0), 1)) * (self->height - TOP - BOTTOM);
}

/* 1, 2 or 5 times a power of ten, which cuts a span into at most so many parts. */
static double tick_for(double span, double parts)
{
    double power = pow(10, floor(log10(span / parts)));
    double times = span / parts / power;
    return power * (times <= 1 ? 1 : times <= 2 ? 2 : times <= 5 ? 5 : 10);
}

static void write_number(FILE *out, double value, double end)
{
    static const char *const suffixes[] = {"", "k", "M", "G"};
    int thousands = end >= 1e12 || value == 0 ? 0 : (end >= 1e4) + (end >= 1e6) + (end >= 1e9);
    fprintf(out, "%.7g%s", value / pow(1000, thousands), suffixes[thousands]);
}

static void draw_y_axis(chart *self, const series *line)
{
    double low = self->starts_at_zero ? 0 : LARGEST;
    double high = -LARGEST;
    for (const point *at = line->data; at < line->data + line->count; at++) {
        low = fmax(fmin(low, at->y), -LARGEST);
        high = fmin(fmax(high, at->y), LARGEST);
    }
    for (size_t i = 0; self->target && i < self->target->count; i++)
        high = fmax(high, self->target->data[i].y);
    low = fmin(low, high);
    double span = fmax(high - low, fmax(fabs(high) * 1e-3, 1e-9));
    double tick = fmax(tick_for(span, 5), self->counts ? 1 : 0);
    double first = floor(low / tick);
    int parts = (int)fmax(ceil(high / tick) - first, 1);
    self->y_low = first * tick;
    self->y_high = (first + parts) * tick;
    for (int i = 0; i <= parts; i++) {
        double top = top_of(self, (first + i) * tick);
        fprintf(self->out,
                "<path class=\"grid\" d=\"M%d %.1fH%d\"/><text x=\"%d\" y=\"%.1f\" "
                "text-anchor=\"end\">",
                LEFT, top, self->width - RIGHT, LEFT - 8, top + 4);
        write_number(self->out, (first + i) * tick, self->y_high);
        fputs("</text>\n", self->out);
    }
}

static void draw_x_axis(const chart *self)
{
    double unit = !self->is_by_time || self->x_end < 300 ? 1 : self->x_end < 5 * 3600 ? 60 : 3600;
    double end = self->x_end / unit;
    double tick = fmax(tick_for(end, self->width / 70.0), self->is_by_time ? 0 : 1);
    for (int i = 0; i * tick <= end; i++) {
        fprintf(self->out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">",
                left_of(self, i * tick * unit), self->height - 6);
        write_number(self->out, i * tick, end);
        fprintf(self->out, "%s</text>\n",
                !self->is_by_time ? ""
                : unit == 1       ? " s"
                : unit == 60      ? " min"
                                  : " h");
    }
}

/* The points of one column of pixels become their mean, or for counts their least and their last.
 */
static void draw_line(const chart *self, const series *line, const char *style)
{
    const point *end = line->data + line->count;
    char pen = self->counts ? 'L' : 'M';
    fprintf(self->out, "<path class=\"%s\" d=\"", style);
    if (self->counts)
        fprintf(self->out, "M%d %.1f", LEFT, top_of(self, 0));
    for (const point *at = line->data, *next; at < end; at = next) {
        double left = left_of(self, at->x);
        double sum = 0;
        double least = at->y;
        for (next = at; next < end && !isnan(next->y) && left_of(self, next->x) < left + 1;
             next++) {
            sum += next->y;
            least = fmin(least, next->y);
        }
        if (next == at) {
            pen = 'M';
            next++;
        } else if (self->counts) {
            fprintf(self->out, "L%.1f %.1fV%.1fV%.1f", left, top_of(self, at->y),
                    top_of(self, least), top_of(self, next[-1].y));
        } else {
            fprintf(self->out, "%c%.1f %.1f%s", pen, left, top_of(self, sum / (double)(next - at)),
                    pen == 'M' ? "h0" : "");
            pen = 'L';
        }
    }
    if (self->counts && line != self->target)
        fprintf(self->out, "V%.1fZ", top_of(self, 0));
    fputs("\"/>\n", self->out);
}

void chart_begin(chart *self, const series *line)
{
    self->x_end = fmax(self->x_end, self->is_by_time ? 1e-3 : 1);
    fprintf(self->out, "<svg viewBox=\"0 0 %d %d\" role=\"img\">\n", self->width, self->height);
    draw_y_axis(self, line);
    draw_x_axis(self);
    draw_line(self, line, self->counts ? "area" : "line");
    if (self->target)
        draw_line(self, self->target, "target");
}

void chart_mark(const chart *self, double x, const char *style, const char *title)
{
    fprintf(self->out, "<path class=\"%s\" d=\"M%.1f %dV%d\">", style, left_of(self, x),
            self->height - BOTTOM + (title ? 0 : 8), title ? TOP : self->height - BOTTOM + 2);
    if (title) {
        fputs("<title>", self->out);
        write_html(self->out, title);
        fputs("</title>", self->out);
    }
    fputs("</path>\n", self->out);
}

void chart_end(const chart *self)
{
    fputs("</svg>\n", self->out);
}
