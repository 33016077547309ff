#include "csv.h"

#include "console.h"

#include "io/io.h"

static void begin_field(csv_output *out)
{
    if (out->in_row)
        putchar(',');
    out->in_row = true;
}

void csv_text(csv_output *out, const char *text)
{
    double number;
    bool formula =
        !out->raw && text[0] && strchr("=+-@\t\r", text[0]) && !cv_parse_number(text, '.', &number);
    bool quoted =
        strpbrk(text, ",\"\r\n") || text[0] == ' ' || (text[0] && text[strlen(text) - 1] == ' ');
    out->guarded += formula;
    begin_field(out);
    fputs(quoted ? "\"" : "", stdout);
    fputs(formula ? "'" : "", stdout);
    for (; *text; text++) {
        if (*text == '"')
            putchar('"');
        putchar(*text);
    }
    fputs(quoted ? "\"" : "", stdout);
}

void csv_number(csv_output *out, int digits, double value)
{
    begin_field(out);
    printf("%.*g", digits, value);
}

void csv_end_row(csv_output *out)
{
    putchar('\n');
    out->in_row = false;
}

void csv_end(const csv_output *out)
{
    if (out->guarded)
        say("note: %zu fields that a spreadsheet would run as formulas got a leading apostrophe; "
            "--raw leaves them as they are",
            out->guarded);
}
