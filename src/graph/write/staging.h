/* A graph folder in the making, which takes its final name only once it is whole. */
#ifndef CV_GRAPH_WRITE_STAGING_H
#define CV_GRAPH_WRITE_STAGING_H

#include "graph/store/format.h"

#include <jansson.h>

/* Starts zeroed, and needs ending even after a failure. */
typedef struct cv_staging {
    char target[CV_PATH_MAX];
    char folder[CV_PATH_MAX];
    int made_folders; /* itself and the parents that it lacked */
    bool is_locked;
    int lock;
    json_t *arrays; /* the manifest's list of them */
} cv_staging;

/* Refuses a target that holds anything but a graph. */
covey_status cv_staging_begin(const char *target, cv_staging *staging);
/* Adds the list of arrays to `manifest`, writes it, and puts the folder in the target's place. */
covey_status cv_staging_publish(cv_staging *staging, int version, json_t *manifest);
/* Removes whatever was not published. */
void cv_staging_end(cv_staging *staging);

/* Fails unless the staging folder's disk has room for `rows` rows. `what` begins the error. */
covey_status cv_staging_check_room(const cv_staging *staging, const char *what, uint64_t rows,
                                   uint64_t row_bytes);

/* One piece of an array, written front to back. Threads may write different pieces at once. */
typedef struct cv_array_file cv_array_file;

covey_status cv_array_file_open(cv_staging *staging, const cv_array_kind *kind, int part,
                                cv_array_file **file);
covey_status cv_array_file_append(cv_array_file *file, const void *rows, size_t count);
/* Frees the file, which may be NULL, and completes it unless `status` is a failure. */
covey_status cv_array_file_close(cv_array_file *file, covey_status status);

covey_status cv_array_write(cv_staging *staging, const cv_array_kind *kind, int part,
                            const void *rows, size_t count);

#endif
