/* Pieces: files that any worker adds to a checkpoint folder, and that several checkpoints may
 * share. A piece is named by a step and its checksum, and stays while a manifest lists it. */
#ifndef CV_CHECKPOINT_PIECE_H
#define CV_CHECKPOINT_PIECE_H

#include "base/base.h"

#include <covey/group.h>
#include <jansson.h>

#define CV_PIECE_PREFIX "piece-"

/* Maps a file. COVEY_ERR_INPUT means that it is missing, or that the checksum is not its own. */
covey_status cv_checked_open(const char *path, const char *checksum, cv_mapping *mapping);

/* Writes a piece in the background. It starts zeroed, and can start again once finished or
 * abandoned. */
typedef struct cv_piece_writer {
    struct cv_piece_job *job;
    pthread_t thread;
    int64_t step;
    bool has_file;
    uint64_t checksum;
    cv_failure outcome;
} cv_piece_writer;

/* Takes over `data`, where NULL stands for a failed allocation. An empty piece makes no file. */
void cv_piece_writer_start(cv_piece_writer *writer, const char *folder, int64_t step, void *data,
                           size_t bytes);
bool cv_piece_writer_is_busy(const cv_piece_writer *writer);
/* Waits for the write, and returns how it went. */
covey_status cv_piece_writer_finish(cv_piece_writer *writer);
/* Counts the write as failed, and leaves it to end by itself. */
void cv_piece_writer_abandon(cv_piece_writer *writer);
/* Deletes the finished piece. */
void cv_piece_writer_remove(const cv_piece_writer *writer, const char *folder);

/* A segment is the pieces that all workers wrote for one purpose at one step. In a manifest it is
 * an object with that "step" and the pieces' checksums as "files". */

/* Collective: describes the pieces of all workers' finished writers, as a new reference. */
covey_status cv_segment_gather(covey_group *group, const cv_piece_writer *writer, json_t **segment);
/* These fail with COVEY_ERR_INPUT if the segment or its piece is missing or damaged. */
covey_status cv_segment_path(char *path, const char *folder, const json_t *segment, size_t file);
covey_status cv_segment_open(const char *folder, const json_t *segment, size_t file,
                             cv_mapping *piece);

#endif
