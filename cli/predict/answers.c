#include "predict/answers.h"

#include "console.h"

#include <math.h>
#include <strings.h>
#include <unistd.h>

covey_status answers_begin(answers *out)
{
    char folder[CV_PATH_MAX];
    if (!out->path || strcmp(out->path, "-") == 0) {
        out->path = NULL;
        out->stream = stdout;
        return COVEY_OK;
    }
    const char *ending = strrchr(out->path, '.');
    if (ending && (strcmp(ending, ".gz") == 0 || strcmp(ending, ".zst") == 0))
        return cv_fail(COVEY_ERR_ARGUMENT, "--out %s: write .parquet, or CSV and then compress it",
                       out->path);
    CV_TRY(cv_path_parent(out->path, folder));
    CV_TRY(cv_folder_create(folder));
    if (ending && strcasecmp(ending, ".parquet") == 0) {
        CV_TRY(cv_scratch_create(folder, &out->draft));
        out->raw = true;
    }
    CV_TRY(cv_new_file_open(&out->file, out->path));
    out->stream = fdopen(dup(out->draft ? cv_scratch_fd(out->draft) : out->file.fd), "w");
    if (!out->stream)
        return cv_new_file_close(&out->file, cv_fail_errno(COVEY_ERR_IO, "%s", out->path));
    return COVEY_OK;
}

covey_status answers_end(answers *out, covey_status status)
{
    if (out->has_failed)
        CV_THEN(status, COVEY_ERR_MEMORY);
    if (out->path && out->stream) {
        if (ferror(out->stream) | fclose(out->stream))
            CV_THEN(status, cv_fail_errno(COVEY_ERR_IO, "%s: cannot write", out->path));
        if (out->draft)
            CV_THEN(status, cv_parquet_write(cv_scratch_fd(out->draft), out->types.data,
                                             out->types.count, &out->file));
        status = cv_new_file_close(&out->file, status);
    }
    if (out->guarded)
        say("note: %zu fields that a spreadsheet would run as formulas got a leading apostrophe; "
            "--raw leaves them as they are",
            out->guarded);
    cv_scratch_destroy(out->draft);
    free(out->types.data);
    return status;
}

static void begin_field(answers *out)
{
    if (out->column++)
        putc(',', out->stream);
}

void answers_text(answers *out, const char *text)
{
    int64_t whole;
    bool formula = !out->raw && text[0] && strchr("=+-@\t\r", text[0]) &&
                   !cv_parse_number(text, '.', &(double){0});
    bool quoted =
        strpbrk(text, ",\"\r\n") || text[0] == ' ' || (text[0] && text[strlen(text) - 1] == ' ');
    if (out->draft && out->column < out->types.count && text[0] &&
        !(cv_parse_integer(text, &whole) && strcmp(cv_decimal_of(whole).text, text) == 0))
        out->types.data[out->column] = CV_DUCKDB_TEXT;
    out->guarded += formula;
    begin_field(out);
    fputs(quoted ? "\"" : "", out->stream);
    fputs(formula ? "'" : "", out->stream);
    for (; *text; text++) {
        if (*text == '"')
            putc('"', out->stream);
        putc(*text, out->stream);
    }
    fputs(quoted ? "\"" : "", out->stream);
}

void answers_column(answers *out, cv_duckdb_type type, const char *format, ...)
{
    char name[CV_ERROR_MAX];
    CV_FORMAT(name, format);
    answers_text(out, name);
    out->has_failed |= CV_PUSH(out->types, type) != COVEY_OK;
}

void answers_number(answers *out, int digits, double value)
{
    begin_field(out);
    fprintf(out->stream, "%.*g", digits, value);
}

void answers_end_row(answers *out)
{
    putc('\n', out->stream);
    out->column = 0;
}

void answers_class_columns(answers *out, const class_columns *classes)
{
    const char *word = classes->has_scores ? "score" : "probability";
    answers_column(out, CV_DUCKDB_TEXT, "label");
    answers_column(out, CV_DUCKDB_REAL, "%s", word);
    if (classes->count == 2)
        answers_column(out, CV_DUCKDB_REAL, "positive_%s", word);
    for (size_t k = 0; out->has_all_classes && k < classes->count; k++)
        answers_column(out, CV_DUCKDB_REAL, "%s_%s", word, classes->names[k]);
}

void answers_label_set_columns(answers *out, const class_columns *labels)
{
    answers_column(out, CV_DUCKDB_TEXT, "labels");
    for (size_t k = 0; out->has_all_classes && k < labels->count; k++)
        answers_column(out, CV_DUCKDB_REAL, "probability_%s", labels->names[k]);
}

void answers_class(answers *out, const class_columns *classes, size_t best, const double *values)
{
    answers_text(out, best < classes->count ? classes->names[best] : "");
    answers_number(out, classes->digits, values[best]);
    if (classes->count == 2)
        answers_number(out, classes->digits, values[1]);
    for (size_t k = 0; out->has_all_classes && k < classes->count; k++)
        answers_number(out, classes->digits, values[k]);
}

void answers_margins(answers *out, const class_columns *classes, double *margins, size_t count)
{
    if (count == 1) {
        margins[count++] = margins[0];
        margins[0] = classes->has_scores ? -margins[1] : 0;
    }
    size_t best = 0;
    double sum = 0;
    for (size_t k = 1; k < count; k++)
        best = margins[k] > margins[best] ? k : best;
    double top = margins[best];
    for (size_t k = 0; k < count; k++)
        sum += exp(margins[k] - top);
    for (size_t k = 0; k < CV_MAX(count, classes->count); k++) {
        double margin = k < count ? margins[k] : -INFINITY;
        margins[k] = classes->has_scores ? margin + 0.0 : exp(margin - top) / sum;
    }
    answers_class(out, classes, best, margins);
}
