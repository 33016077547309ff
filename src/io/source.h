/* A file to read once from start to end, gzipped or not. Pipes work too. */
#ifndef CV_IO_SOURCE_H
#define CV_IO_SOURCE_H

#include "base/base.h"

#define CV_SOURCE_PEEK 4096

typedef struct cv_source {
    char path[CV_PATH_MAX];
    unsigned char start[CV_SOURCE_PEEK]; /* the file's first bytes, which reading gives too */
    size_t peeked;                       /* how many of those there are */
    size_t served;
    struct gzFile_s *file;
} cv_source;

/* Fails for a missing or empty file, a folder, and archives that are not gzip. */
covey_status cv_source_open(const char *path, cv_source *source);
void cv_source_close(cv_source *source);

/* `got` falls short of `bytes` only at the end of the file. */
covey_status cv_source_read(cv_source *source, void *data, size_t bytes, size_t *got);

#endif
