/* A column of lists of numbers becomes a column for each item. What pandas has saved reads like its
 * CSV files, with the index first and with True and False. */
#include "ingest/parquet.h"

#include "ingest/structs.h"

#define PANDAS_INDEX "__index_level_"

struct cv_parquet {
    const cv_duckdb_calls *calls;
    cv_duckdb *database;
    cv_duckdb_column *columns; /* of the present part */
    size_t count;
    size_t row; /* in the block */
    size_t rows;
    cv_bytes texts; /* of the present row */
    bool is_of_pandas;
    bool has_range;      /* an index that pandas has only described, which is column 0 */
    json_int_t range[2]; /* its start in this part, and its step */

    /* By column of the file: its name, and where its cells begin and end. */
    const char **names;
    size_t (*spans)[2];
};

static covey_status start(int64_t threads, const char *path, cv_parquet **result)
{
    CV_TRY(CV_NEW(*result, 1));
    cv_parquet *self = *result;
    if (cv_plugin_load(CV_DUCKDB_PLUGIN, CV_DUCKDB_SYMBOL,
                       "build it with DuckDB, as docs/how-to/install.md says",
                       &self->calls) != COVEY_OK)
        return cv_fail(COVEY_ERR_INPUT, "%s is Parquet, and %s", path, covey_last_error());
    const char *error = self->calls->open(threads ? (int)threads : cv_cpu_cores(), &self->database);
    return error ? cv_fail(COVEY_ERR_IO, "%s: %s", path, error) : COVEY_OK;
}

void cv_parquet_close(cv_parquet *self)
{
    if (!self)
        return;
    if (self->calls)
        self->calls->close(self->database);
    free(self->texts.data);
    free(self);
}

static covey_status check(const cv_frame *frame, const char *error)
{
    return error ? cv_fail(COVEY_ERR_INPUT, "%s: the Parquet file is damaged or truncated (%s)",
                           frame->source.path, error)
                 : COVEY_OK;
}

/* `indices` counts the last columns, which hold the index. */
static covey_status read_pandas(cv_frame *frame, cv_parquet *self, size_t *indices)
{
    const char *text = self->calls->pandas(self->database);
    const char *name = NULL;
    json_t *pandas = text ? json_loads(text, 0, NULL) : NULL;
    json_t *index = json_object_get(pandas, "index_columns");
    bool has_range = json_unpack(index, "[{ss sI sI}]", "name", &name, "start", &self->range[0],
                                 "step", &self->range[1]) == 0;
    for (size_t i = json_array_size(index); i-- > 0 && *indices < self->count; ++*indices)
        if (!json_is_string(json_array_get(index, i)) ||
            strcmp(json_string_value(json_array_get(index, i)),
                   self->columns[self->count - 1 - *indices].name) != 0)
            break;
    covey_status status = COVEY_OK;
    if (!self->names && has_range)
        status = cv_frame_add_column(frame, name, NULL);
    else if (self->names && has_range != self->has_range)
        status = cv_frame_refuse_part(frame, "their indices");
    self->has_range = has_range;
    self->is_of_pandas = pandas;
    json_decref(pandas);
    return status;
}

static covey_status add_columns(cv_frame *frame, cv_parquet *self, size_t indices)
{
    CV_TRY(CV_ARENA_NEW(&frame->arena, self->names, self->count + 1));
    CV_TRY(CV_ARENA_NEW(&frame->arena, self->spans, self->count));
    frame->has_header = true;
    for (size_t i = 0; i < self->count; i++) {
        size_t c = (i + self->count - indices) % self->count;
        const cv_duckdb_column *column = &self->columns[c];
        CV_TRY(CV_ARENA_COPY(&frame->arena, self->names[c], column->name));
        self->texts.count = 0;
        CV_TRY(cv_bytes_append(&self->texts, column->name, strlen(column->name) + 1));
        self->texts.count--;
        cv_drop_padding(&self->texts, 0);
        self->spans[c][0] = frame->columns.count;
        bool is_unnamed = strncmp(column->name, PANDAS_INDEX, strlen(PANDAS_INDEX)) == 0;
        if (!column->length)
            CV_TRY(cv_frame_add_column(frame, is_unnamed && !i ? "" : self->texts.data, NULL));
        if (!column->length && is_unnamed && i)
            frame->columns.data[self->spans[c][0]].use = CV_COLUMN_IGNORED;
        for (size_t item = 0; item < column->length; item++) {
            char name[256];
            snprintf(name, sizeof name, "%.200s_%zu", self->texts.data, item);
            CV_TRY(cv_frame_add_column(frame, name, self->names[c]));
        }
        self->spans[c][1] = frame->columns.count;
    }
    return COVEY_OK;
}

static covey_status open_parquet(cv_frame *frame)
{
    int fd;
    size_t indices = 0;
    if (!frame->parquet)
        CV_TRY(start(frame->reading.threads, frame->source.path, &frame->parquet));
    cv_parquet *self = frame->parquet;
    CV_TRY(cv_source_whole(&frame->source, frame->reading.scratch_folder, &fd));
    CV_TRY(check(frame, self->calls->read(self->database, fd, &self->columns, &self->count)));
    self->row = self->rows = 0;
    CV_TRY(read_pandas(frame, self, &indices));
    if (!self->names)
        return add_columns(frame, self, indices);
    size_t same = 0;
    while (same < self->count && self->names[same] &&
           strcmp(self->names[same], self->columns[same].name) == 0)
        same++;
    return same == self->count && !self->names[same] ? COVEY_OK
                                                     : cv_frame_refuse_part(frame, "their columns");
}

static bool is_present(const uint64_t *bits, size_t at)
{
    return !bits || bits[at / 64] >> at % 64 & 1;
}

static cv_cell unfit(cv_frame *frame, const char *what)
{
    frame->has_unfit = true;
    return (cv_cell){CV_CELL_UNFIT, .text = what};
}

static void fill_list(cv_frame *frame, const cv_duckdb_column *column, size_t row, cv_cell *cells,
                      size_t count)
{
    const uint64_t *list = (const uint64_t *)column->values + 2 * row;
    for (size_t i = 0; list[1] && i < count; i++) {
        if (list[1] != count)
            cells[i] = unfit(frame, "lists of different lengths");
        else if (is_present(column->items_present, list[0] + i))
            cells[i] = (cv_cell){CV_CELL_REAL, .real = column->items[list[0] + i]};
    }
}

/* Text is left in `texts`, and its cell has no pointer yet. */
static covey_status fill_cells(cv_frame *frame, cv_parquet *self, size_t c)
{
    const cv_duckdb_column *column = &self->columns[c];
    cv_cell *cells = frame->filled + self->spans[c][0];
    size_t count = self->spans[c][1] - self->spans[c][0];
    size_t length;
    for (size_t i = 0; i < count; i++)
        cells[i] = (cv_cell){CV_CELL_TEXT, .text = ""};
    if (column->type == CV_DUCKDB_OTHER) {
        *cells = unfit(frame, strpbrk(column->type_name, "([") ? "nested values or lists of text"
                                                               : "values of a rare type");
    } else if (!is_present(column->present, self->row)) {
        return COVEY_OK;
    } else if (column->type == CV_DUCKDB_LIST) {
        fill_list(frame, column, self->row, cells, count);
    } else if (column->type == CV_DUCKDB_REAL) {
        *cells = (cv_cell){CV_CELL_REAL, .real = ((const double *)column->values)[self->row]};
    } else if (column->type != CV_DUCKDB_TEXT) {
        *cells = (cv_cell){column->type == CV_DUCKDB_TIME ? CV_CELL_TIME : CV_CELL_INTEGER,
                           .integer = ((const int64_t *)column->values)[self->row]};
    } else {
        const char *text = self->calls->text(column, self->row, &length);
        size_t first = self->texts.count;
        *cells = memchr(text, 0, length) ? unfit(frame, "bytes that are not text") : (cv_cell){0};
        if (cells->text)
            return COVEY_OK;
        CV_TRY(CV_RESERVE(self->texts, first + length + 1));
        CV_TRY(cv_bytes_append(&self->texts, text, length));
        self->texts.data[self->texts.count] = '\0';
        if (self->is_of_pandas && strcmp(column->type_name, "BOOLEAN") == 0)
            self->texts.data[first] = text[0] == 't' ? 'T' : 'F';
        cv_drop_padding(&self->texts, first);
        self->texts.count++;
    }
    return COVEY_OK;
}

static covey_status next_in_parquet(cv_frame *frame, bool *found)
{
    cv_parquet *self = frame->parquet;
    if (self->row == self->rows && (self->rows || !frame->at.number)) {
        self->row = 0;
        CV_TRY(check(frame, self->calls->next(self->database, &self->rows)));
    }
    *found = self->rows > 0;
    if (!*found)
        return COVEY_OK;
    self->texts.count = 0;
    for (size_t c = 0; c < self->count; c++)
        CV_TRY(fill_cells(frame, self, c));
    for (size_t c = 0, at = 0; at < self->texts.count; c++) {
        cv_cell *cell = &frame->filled[self->spans[c][0]];
        if (cell->type != CV_CELL_TEXT || cell->text)
            continue;
        cell->text = self->texts.data + at;
        at += strlen(cell->text) + 1;
    }
    if (self->has_range)
        frame->filled[0] =
            (cv_cell){CV_CELL_INTEGER,
                      .integer = (int64_t)((uint64_t)self->range[0] +
                                           (uint64_t)self->range[1] * (uint64_t)frame->at.number)};
    self->row++;
    frame->at.number++;
    return COVEY_OK;
}

const cv_format cv_parquet_format = {open_parquet, next_in_parquet};

covey_status cv_parquet_write(int from, const cv_duckdb_type *types, size_t count, cv_new_file *to)
{
    cv_parquet *self = NULL;
    covey_status status = start(0, to->path, &self);
    const char *error = status == COVEY_OK
                            ? self->calls->convert(self->database, from, types, count, to->fd)
                            : NULL;
    if (error)
        status = cv_fail(COVEY_ERR_IO, "%s: cannot write: %s", to->path, error);
    cv_parquet_close(self);
    return status;
}
