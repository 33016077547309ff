/* A file to read once from start to end, gzipped or not. Pipes work too. */
#ifndef CV_IO_SOURCE_H
#define CV_IO_SOURCE_H

#include "base/base.h"

typedef struct cv_source cv_source;

#define CV_SOURCE_PEEK 4096

/* Fails for a missing or empty file, a folder, and archives that are not gzip. */
covey_status cv_source_open(const char *path, cv_source **source);
void cv_source_close(cv_source *source);
const char *cv_source_path(const cv_source *source);

/* The file's first bytes, at most CV_SOURCE_PEEK of them. */
size_t cv_source_peek(const cv_source *source, const unsigned char **start);

/* `got` falls short of `bytes` only at the end of the file. */
covey_status cv_source_read(cv_source *source, void *data, size_t bytes, size_t *got);

#endif
