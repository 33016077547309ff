/* CSV on standard output. */
#ifndef CV_CLI_CSV_H
#define CV_CLI_CSV_H

#include <stdbool.h>
#include <stddef.h>

/* Starts zeroed but for `raw`. */
typedef struct csv_output {
    bool raw;
    bool in_row;
    size_t guarded;
} csv_output;

/* Text that a spreadsheet would run as a formula gets a leading apostrophe, unless `raw`. */
void csv_text(csv_output *out, const char *text);
void csv_number(csv_output *out, int digits, double value);
void csv_end_row(csv_output *out);
/* Says how many fields got an apostrophe. */
void csv_end(const csv_output *out);

#endif
