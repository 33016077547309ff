/* A file's bytes, unpacked if they are gzip or zstd. A pipe works too, and "-" is standard input.
 */
#ifndef CV_INGEST_SOURCE_H
#define CV_INGEST_SOURCE_H

#include "io/io.h"

#define CV_SOURCE_PEEK CV_NPY_MOST_HEADER_BYTES

/* Starts zeroed, and needs closing even after a failure. */
typedef struct cv_source {
    const char *path;
    unsigned char start[CV_SOURCE_PEEK]; /* the first bytes, which reading gives too */
    size_t peeked;                       /* how many of those there are */
    size_t served;
    int fd;
    struct gzFile_s *file;
    struct cv_zstd *zstd;
    cv_scratch *copy;
} cv_source;

/* `path` must last. Other kinds of archive are refused by name. */
covey_status cv_source_open(const char *path, cv_source *source);
/* Leaves it zeroed. */
void cv_source_close(cv_source *source);

/* `got` falls short of `bytes` only at the end of the file. */
covey_status cv_source_read(cv_source *source, void *data, size_t bytes, size_t *got);

/* In place of reading: a regular file with all the bytes, which stays the source's. If the file
 * itself is not one, this is a copy in `folder`. */
covey_status cv_source_whole(cv_source *source, const char *folder, int *fd);

#endif
