/* Parquet files, through the plug-in that links DuckDB. */
#ifndef CV_INGEST_PARQUET_H
#define CV_INGEST_PARQUET_H

#include "base/base.h"
#include "ingest/duckdb_plugin.h"

typedef struct cv_parquet cv_parquet;

void cv_parquet_close(cv_parquet *parquet);

/* Writes the CSV file `from` into the new file, as cv_duckdb_calls.convert does. */
covey_status cv_parquet_write(int from, const cv_duckdb_type *types, size_t count, cv_new_file *to);

#endif
