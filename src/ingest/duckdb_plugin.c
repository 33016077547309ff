#include "ingest/duckdb_plugin.h"

#include "ingest/duckdb_api.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NO_MEMORY "out of memory"

struct cv_duckdb {
    duckdb_handle database;
    duckdb_handle connection;
    duckdb_result result;
    duckdb_handle block;
    cv_duckdb_column *columns;
    size_t count;
    char *pandas;
    char error[512];
};

static const char *fail(cv_duckdb *self, const char *text)
{
    snprintf(self->error, sizeof self->error, "%.*s", (int)strcspn(text, "\n"), text);
    return self->error;
}

static void end_query(cv_duckdb *self)
{
    duckdb_destroy_data_chunk(&self->block);
    duckdb_destroy_result(&self->result);
}

static void drop_columns(cv_duckdb *self)
{
    for (size_t c = 0; c < self->count; c++) {
        free(self->columns[c].name);
        free(self->columns[c].type_name);
    }
    free(self->columns);
    free(self->pandas);
    self->columns = NULL;
    self->pandas = NULL;
    self->count = 0;
}

static const char *open_database(int threads, cv_duckdb **result)
{
    char count[16];
    duckdb_handle config;
    cv_duckdb *self = *result = calloc(1, sizeof *self);
    if (!self || duckdb_create_config(&config) != 0)
        return NO_MEMORY;
    snprintf(count, sizeof count, "%d", threads);
    const char *settings[][2] = {{"autoinstall_known_extensions", "false"},
                                 {"autoload_known_extensions", "false"},
                                 {"enable_external_file_cache", "false"},
                                 {"temp_directory", ""},
                                 {"threads", count}};
    bool is_open = true;
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        is_open &= duckdb_set_config(config, settings[i][0], settings[i][1]) == 0;
    is_open = is_open && duckdb_open_ext(NULL, &self->database, config, NULL) == 0 &&
              duckdb_connect(self->database, &self->connection) == 0;
    duckdb_destroy_config(&config);
    return is_open ? NULL : "DuckDB does not start";
}

static void close_database(cv_duckdb *self)
{
    if (!self)
        return;
    end_query(self);
    drop_columns(self);
    duckdb_disconnect(&self->connection);
    duckdb_close(&self->database);
    free(self);
}

/* Starts a query whose rows are fetched as they are needed. Its parameter is the file `fd`, by a
 * name that DuckDB cannot take for a pattern or an address. */
__attribute__((format(printf, 3, 4))) static const char *run(cv_duckdb *self, int fd,
                                                             const char *format, ...)
{
    char path[32];
    char *query;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&query, format, arguments);
    va_end(arguments);
    if (length < 0)
        return NO_MEMORY;
    end_query(self);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    duckdb_handle statement = NULL;
    const char *error = NULL;
    if (duckdb_prepare(self->connection, query, &statement) != 0 ||
        duckdb_bind_varchar(statement, 1, path) != 0)
        error = fail(self, duckdb_prepare_error(statement));
    else if (duckdb_execute_prepared_streaming(statement, &self->result) != 0)
        error = fail(self, duckdb_result_error(&self->result));
    duckdb_destroy_prepare(&statement);
    free(query);
    return error;
}

static const char *fetch(cv_duckdb *self, size_t *rows)
{
    duckdb_destroy_data_chunk(&self->block);
    self->block = duckdb_fetch_chunk(self->result);
    *rows = self->block ? duckdb_data_chunk_get_size(self->block) : 0;
    const char *error = duckdb_result_error(&self->result);
    return error ? fail(self, error) : NULL;
}

static void *values_of(const cv_duckdb *self, size_t column)
{
    return duckdb_vector_get_data(duckdb_data_chunk_get_vector(self->block, column));
}

static const char *text_at(const cv_duckdb_column *column, size_t row, size_t *length)
{
    duckdb_string_t *text = (duckdb_string_t *)column->values + row;
    *length = duckdb_string_t_length(*text);
    return duckdb_string_t_data(text);
}

static char *copy_text(const cv_duckdb *self, size_t column, size_t row)
{
    size_t length;
    const char *text =
        text_at(&(cv_duckdb_column){.values = values_of(self, column)}, row, &length);
    return strndup(text, length);
}

/* Decimals and the widest integers go as text, which keeps all their digits. */
static cv_duckdb_type type_of(const char *name)
{
    static const char *const names[][10] = {
        [CV_DUCKDB_TEXT] = {"VARCHAR", "BLOB", "UUID", "TIME", "JSON", "\"NULL\"", "BOOLEAN",
                            "DECIMAL", "UBIGINT"},
        [CV_DUCKDB_INTEGER] = {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT",
                               "UINTEGER"},
        [CV_DUCKDB_REAL] = {"FLOAT", "DOUBLE"},
        [CV_DUCKDB_TIME] = {"DATE", "TIMESTAMP"}};
    size_t word = strcspn(name, " ([_");
    const char *list = strchr(name, '[');
    for (cv_duckdb_type type = 0; type <= CV_DUCKDB_TIME; type++) {
        for (size_t i = 0; names[type][i]; i++) {
            if (strlen(names[type][i]) != word || strncmp(name, names[type][i], word) != 0)
                continue;
            bool is_number = type == CV_DUCKDB_TEXT ? i >= 6 : type != CV_DUCKDB_TIME;
            return !list                                 ? type
                   : is_number && !strchr(list + 1, '[') ? CV_DUCKDB_LIST
                                                         : CV_DUCKDB_OTHER;
        }
    }
    return CV_DUCKDB_OTHER;
}

static const char *describe(cv_duckdb *self, int fd)
{
    size_t rows = 1;
    const char *error = run(self, fd, "DESCRIBE SELECT * FROM read_parquet($1)");
    while (!error && !(error = fetch(self, &rows)) && rows) {
        cv_duckdb_column *grown = reallocarray(self->columns, self->count + rows, sizeof *grown);
        if (!grown)
            return NO_MEMORY;
        self->columns = grown;
        for (size_t row = 0; row < rows; row++) {
            cv_duckdb_column *column = &grown[self->count++];
            *column = (cv_duckdb_column){copy_text(self, 0, row), copy_text(self, 1, row)};
            if (!column->name || !column->type_name)
                return NO_MEMORY;
            column->type = type_of(column->type_name);
        }
    }
    if (!error)
        error =
            run(self, fd,
                "SELECT value FROM parquet_kv_metadata($1) WHERE key = 'pandas' AND value NOTNULL");
    if (!error && !(error = fetch(self, &rows)) && rows)
        self->pandas = copy_text(self, 0, 0);
    for (size_t c = 0; !error && c < self->count; c++) {
        if (self->columns[c].type != CV_DUCKDB_LIST)
            continue;
        error = run(self, fd, "SELECT len(#%zu) FROM read_parquet($1) WHERE len(#%zu) > 0 LIMIT 1",
                    c + 1, c + 1);
        if (!error && !(error = fetch(self, &rows)) && rows)
            self->columns[c].length = (size_t) * (int64_t *)values_of(self, 0);
    }
    return error;
}

static const char *read_file(cv_duckdb *self, int fd, cv_duckdb_column **columns, size_t *count)
{
    /* Bytes that are not UTF-8 become a zero byte, which no text may have. */
    static const char blob[] =
        ",CASE WHEN #%1$zu NOTNULL THEN ifnull(try(decode(#%1$zu)), chr(0)) END";
    static const char *const casts[] = {",#%zu::VARCHAR",  ",#%zu::BIGINT",   ",#%zu::DOUBLE",
                                        ",epoch_us(#%zu)", ",#%zu::DOUBLE[]", ",NULL"};
    char *list = NULL;
    size_t length;
    drop_columns(self);
    const char *error = describe(self, fd);
    FILE *text = error ? NULL : open_memstream(&list, &length);
    if (!text)
        return error ? error : NO_MEMORY;
    for (size_t c = 0; c < self->count; c++) {
        const cv_duckdb_column *column = &self->columns[c];
        fprintf(text, strcmp(column->type_name, "BLOB") == 0 ? blob : casts[column->type], c + 1);
    }
    error = fclose(text) == 0 ? run(self, fd, "SELECT %s FROM read_parquet($1)", list + !!length)
                              : NO_MEMORY;
    free(list);
    *columns = self->columns;
    *count = self->count;
    return error;
}

static const char *pandas_of(const cv_duckdb *self)
{
    return self->pandas;
}

static const char *next_block(cv_duckdb *self, size_t *rows)
{
    const char *error = fetch(self, rows);
    for (size_t c = 0; !error && *rows && c < self->count; c++) {
        cv_duckdb_column *column = &self->columns[c];
        duckdb_handle vector = duckdb_data_chunk_get_vector(self->block, c);
        column->values = duckdb_vector_get_data(vector);
        column->present = duckdb_vector_get_validity(vector);
        if (column->type != CV_DUCKDB_LIST)
            continue;
        column->items = duckdb_vector_get_data(duckdb_list_vector_get_child(vector));
        column->items_present = duckdb_vector_get_validity(duckdb_list_vector_get_child(vector));
    }
    return error;
}

static const char *convert(cv_duckdb *self, int from, const cv_duckdb_type *types, size_t count,
                           int to)
{
    static const char *const names[] = {"VARCHAR", "BIGINT", "DOUBLE"};
    char *list = NULL;
    size_t length;
    FILE *text = open_memstream(&list, &length);
    if (!text)
        return NO_MEMORY;
    for (size_t c = 0; c < count; c++)
        fprintf(text, "%s'%s'", c ? "," : "", names[types[c]]);
    const char *error =
        fclose(text) != 0
            ? NO_MEMORY
            : run(self, from,
                  "COPY (FROM read_csv($1, header = true, skip = 0, delim = ',', quote = '\"', "
                  "escape = '\"', comment = '', max_line_size = 40000000, types = [%s])) "
                  "TO '/proc/self/fd/%d' (FORMAT parquet, USE_TMP_FILE false)",
                  list, to);
    free(list);
    return error;
}

__attribute__((visibility("default"))) const cv_duckdb_calls covey_duckdb_calls = {
    open_database, close_database, read_file, pandas_of, next_block, text_at, convert};
