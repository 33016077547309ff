/* Features are uniform from -1 to 1, in steps of 0.0001. A label follows from a score: a linear
 * term, plus products of neighbouring features, plus noise. */
#include "train/data/generate.h"

#include "io/io.h"

#include <math.h>
#include <stdarg.h>
#include <sys/statvfs.h>

#define FLUSH_BYTES ((size_t)1 << 20)
#define FIELD_BYTES 32

typedef enum format {
    CSV,
    LIBSVM,
    NPY
} format;

typedef struct generator {
    const cv_generate_rows_options *options;
    format kind;
    float *row; /* the features, and then the label */
    cv_bytes out;
    cv_new_file file;
} generator;

static void draw_row(const generator *self, int64_t number)
{
    const cv_generate_rows_options *options = self->options;
    uint64_t key = cv_draw(cv_key(options->seed, CV_STREAM_GENERATE), (uint64_t)number);
    size_t features = (size_t)options->features;
    double score = 0;
    double variance = 0;
    for (size_t i = 0; i < features; i++) {
        double weight = (i % 3 == 1 ? -1 : 1) / sqrt((double)i + 1);
        self->row[i] = (float)(((double)cv_below(cv_draw(key, i), 20001) - 10000) / 10000);
        score += weight * self->row[i] * (1 + (i % 2 ? 2 * self->row[i - 1] : 0));
        variance += weight * weight * (i % 2 ? 7.0 / 9 : 1.0 / 3);
    }
    score = score / sqrt(variance) + 0.6 * (cv_unit(cv_draw(key, features)) - 0.5);
    double rank = 1 / (1 + exp(-1.7 * score));
    self->row[features] =
        (float)(options->classes < 2 ? round(score * 10000) / 10000
                                     : floor(fmin(rank, 0.999) * (double)options->classes));
}

/* There is room for a field. */
CV_PRINTF(2, 3) static void put(generator *self, const char *format_text, ...)
{
    va_list arguments;
    va_start(arguments, format_text);
    self->out.count +=
        (size_t)vsnprintf(self->out.data + self->out.count, FIELD_BYTES, format_text, arguments);
    va_end(arguments);
}

static covey_status put_row(generator *self)
{
    size_t features = (size_t)self->options->features;
    if (self->kind == NPY)
        return cv_bytes_append(&self->out, self->row, (features + 1) * sizeof *self->row);
    if (self->kind == LIBSVM)
        put(self, "%g", (double)self->row[features]);
    for (size_t i = 0; i < features; i++) {
        int steps = (int)lroundf(fabsf(self->row[i]) * 10000);
        if (self->kind == LIBSVM)
            put(self, " %zu:", i + 1);
        put(self, self->kind == CSV ? "%s%d.%04d," : "%s%d.%04d", self->row[i] < 0 ? "-" : "",
            steps / 10000, steps % 10000);
    }
    if (self->kind == CSV)
        put(self, "%g", (double)self->row[features]);
    put(self, "\n");
    return COVEY_OK;
}

static covey_status write_rows(generator *self)
{
    const cv_generate_rows_options *options = self->options;
    size_t features = (size_t)options->features;
    CV_TRY(CV_NEW(self->row, features + 1));
    CV_TRY(CV_RESERVE(self->out, FLUSH_BYTES + (features + 2) * FIELD_BYTES));
    if (self->kind == NPY) {
        cv_npy_header('f', sizeof(float), (uint64_t)options->rows, features + 1, self->out.data);
        self->out.count = CV_NPY_HEADER_BYTES;
    }
    for (size_t i = 0; self->kind == CSV && i <= features; i++)
        put(self, i < features ? "x%zu," : "label\n", i);
    for (int64_t row = 0; row < options->rows; row++) {
        draw_row(self, row);
        CV_TRY(put_row(self));
        if (self->out.count < FLUSH_BYTES && row + 1 < options->rows)
            continue;
        if (options->is_stopped && options->is_stopped())
            return cv_fail(COVEY_STOPPED, "stopped; %s was not written", self->file.path);
        CV_TRY(cv_new_file_write(&self->file, self->out.data, self->out.count));
        self->out.count = 0;
    }
    return COVEY_OK;
}

covey_status cv_generate_rows(const cv_generate_rows_options *options, const char *path)
{
    const char *ending = strrchr(path, '.') ? strrchr(path, '.') : "";
    generator self = {.options = options, .kind = strcmp(ending, ".npy") == 0 ? NPY : CSV};
    char folder[CV_PATH_MAX];
    struct statvfs disk;
    if (strcmp(ending, ".svm") == 0 || strcmp(ending, ".libsvm") == 0)
        self.kind = LIBSVM;
    if (strcmp(ending, ".gz") == 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "%s: write the table without .gz, and then compress it",
                       path);
    CV_TRY(cv_path_parent(path, folder));
    CV_TRY(cv_folder_create(folder));
    double least = (double)options->rows * (double)options->features * (self.kind == NPY ? 4 : 7);
    if (statvfs(folder, &disk) == 0 && least > (double)disk.f_bavail * (double)disk.f_frsize)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "%s: the table needs over %.3g GB, which its disk does not have", path,
                       least / 1e9);
    CV_TRY(cv_new_file_open(&self.file, path));
    covey_status status = cv_new_file_close(&self.file, write_rows(&self));
    free(self.row);
    free(self.out.data);
    return status;
}
