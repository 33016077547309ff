/* The part of DuckDB's C API that Covey calls. It is declared here because DuckDB's header is
 * packaged apart from its library, and not for every version. */
#ifndef CV_INGEST_DUCKDB_API_H
#define CV_INGEST_DUCKDB_API_H

#include <stdint.h>

typedef struct duckdb_handle *duckdb_handle;

/* These two are opaque, but the caller provides their memory. */
typedef struct duckdb_result {
    uint64_t words[6];
} duckdb_result;

typedef struct duckdb_string_t {
    uint64_t words[2];
} duckdb_string_t;

/* Those that return an int return 0 for success. */
int duckdb_create_config(duckdb_handle *config);
int duckdb_set_config(duckdb_handle config, const char *name, const char *value);
void duckdb_destroy_config(duckdb_handle *config);
int duckdb_open_ext(const char *path, duckdb_handle *database, duckdb_handle config, char **error);
void duckdb_close(duckdb_handle *database);
int duckdb_connect(duckdb_handle database, duckdb_handle *connection);
void duckdb_disconnect(duckdb_handle *connection);

int duckdb_prepare(duckdb_handle connection, const char *query, duckdb_handle *statement);
const char *duckdb_prepare_error(duckdb_handle statement);
int duckdb_bind_varchar(duckdb_handle statement, uint64_t number, const char *text);
int duckdb_execute_prepared_streaming(duckdb_handle statement, duckdb_result *result);
void duckdb_destroy_prepare(duckdb_handle *statement);
const char *duckdb_result_error(duckdb_result *result);
void duckdb_destroy_result(duckdb_result *result);

duckdb_handle duckdb_fetch_chunk(duckdb_result result);
uint64_t duckdb_data_chunk_get_size(duckdb_handle chunk);
duckdb_handle duckdb_data_chunk_get_vector(duckdb_handle chunk, uint64_t column);
void duckdb_destroy_data_chunk(duckdb_handle *chunk);
void *duckdb_vector_get_data(duckdb_handle vector);
uint64_t *duckdb_vector_get_validity(duckdb_handle vector);
duckdb_handle duckdb_list_vector_get_child(duckdb_handle vector);
uint32_t duckdb_string_t_length(duckdb_string_t text);
const char *duckdb_string_t_data(duckdb_string_t *text);

#endif
