/* Pieces: files that any worker adds to a checkpoint folder, and that several checkpoints may
 * share. A piece is named by a step and its checksum, and stays while a manifest lists it. */
#ifndef CV_CHECKPOINT_PIECE_H
#define CV_CHECKPOINT_PIECE_H

#include "base/file.h"

#include <pthread.h>
#include <stdatomic.h>

#define CV_PIECE_PREFIX "piece-"

covey_status cv_piece_path(char *path, const char *folder, int64_t step, const char *checksum);

covey_status cv_piece_write(const char *folder, int64_t step, const void *data, size_t bytes,
                            uint64_t *checksum);

/* Maps a file. COVEY_ERR_INPUT means that it is missing, or that the checksum is not its own. */
covey_status cv_checked_open(const char *path, const char *checksum, cv_mapping *mapping);
covey_status cv_piece_open(const char *folder, int64_t step, const char *checksum,
                           cv_mapping *mapping);

/* Writes a piece in the background. It starts zeroed, and can be used again once finished. */
typedef struct cv_piece_writer {
    cv_bytes data; /* for the caller to fill; finishing frees it */
    const char *folder;
    int64_t step;
    uint64_t checksum;
    cv_failure outcome;
    pthread_t thread;
    bool has_thread;
    atomic_bool is_busy;
} cv_piece_writer;

/* `folder` must last until the finish. An empty piece makes no file. */
void cv_piece_writer_start(cv_piece_writer *writer, const char *folder, int64_t step);
/* Waits for the write, and returns how it went. */
covey_status cv_piece_writer_finish(cv_piece_writer *writer);

#endif
