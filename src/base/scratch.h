/* A temporary file, for data that need not fit in memory. */
#ifndef CV_BASE_SCRATCH_H
#define CV_BASE_SCRATCH_H

#include "base/file.h"

typedef struct cv_scratch cv_scratch;

/* The file lies on `folder`'s file system, and vanishes with the process. */
covey_status cv_scratch_create(const char *folder, cv_scratch **scratch);
/* This file keeps its name and stays. Other processes may read it after cv_scratch_map. */
covey_status cv_scratch_create_named(const char *path, cv_scratch **scratch);
void cv_scratch_destroy(cv_scratch *scratch);

covey_status cv_scratch_append(cv_scratch *scratch, const void *data, size_t bytes);
/* Puts what was appended into the file. After that, any threads may write and read at once. */
covey_status cv_scratch_flush(cv_scratch *scratch);
int cv_scratch_fd(const cv_scratch *scratch);
covey_status cv_scratch_write(cv_scratch *scratch, const void *data, size_t bytes, uint64_t offset);
covey_status cv_scratch_read(cv_scratch *scratch, void *data, size_t bytes, uint64_t offset);
/* Ends the writing. The view lasts as long as the scratch file. */
covey_status cv_scratch_map(cv_scratch *scratch, const void **data);

#endif
