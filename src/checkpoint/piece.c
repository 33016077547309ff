#include "checkpoint/piece.h"

#include "base/control.h"
#include "base/hash.h"
#include "base/pool.h"

#define READ_BLOCK ((size_t)16 << 20)

covey_status cv_piece_path(char *path, const char *folder, int64_t step, const char *checksum)
{
    if (step < 0 || strspn(checksum, "0123456789abcdef") != 16)
        return cv_fail(COVEY_ERR_INPUT, "%s: damaged: a manifest names a piece wrongly", folder);
    return cv_path(path, "%s/" CV_PIECE_PREFIX "%012" PRId64 "-%.16s.data", folder, step, checksum);
}

covey_status cv_piece_write(const char *folder, int64_t step, const void *data, size_t bytes,
                            uint64_t *checksum)
{
    char path[CV_PATH_MAX];
    *checksum = cv_hash(data, bytes);
    CV_TRY(cv_piece_path(path, folder, step, cv_hex_of(*checksum).text));
    CV_TRY(cv_folder_create(folder));
    return cv_file_replace(path, data, bytes);
}

/* This is what reads a large checkpoint from disk, so it reports progress and lets go of what it
 * has read. */
covey_status cv_checked_open(const char *path, const char *checksum, cv_mapping *mapping)
{
    cv_mapping file;
    cv_hasher hash;
    CV_TRY(cv_mapping_open(path, &file));
    cv_hasher_begin(&hash);
    for (size_t at = 0; at < file.bytes; at += READ_BLOCK) {
        cv_hasher_add(&hash, file.data + at, CV_MIN(file.bytes - at, READ_BLOCK));
        cv_mapping_release(&file);
        cv_control_report_progress();
    }
    if (strcmp(cv_hex_of(cv_hasher_value(&hash)).text, checksum) != 0) {
        cv_mapping_close(&file);
        return cv_fail(COVEY_ERR_INPUT, "%s: damaged: the checksum does not match", path);
    }
    *mapping = file;
    return COVEY_OK;
}

covey_status cv_piece_open(const char *folder, int64_t step, const char *checksum,
                           cv_mapping *mapping)
{
    char path[CV_PATH_MAX];
    CV_TRY(cv_piece_path(path, folder, step, checksum));
    return cv_checked_open(path, checksum, mapping);
}

static void drop_data(cv_piece_writer *writer)
{
    free(writer->data.data);
    writer->data = (cv_bytes){0};
}

static void *write_piece(void *context)
{
    cv_piece_writer *writer = context;
    cv_failure_keep(&writer->outcome,
                    cv_piece_write(writer->folder, writer->step, writer->data.data,
                                   writer->data.count, &writer->checksum));
    drop_data(writer);
    writer->is_busy = false;
    return NULL;
}

void cv_piece_writer_start(cv_piece_writer *writer, const char *folder, int64_t step)
{
    writer->folder = folder;
    writer->step = step;
    if (writer->data.count == 0)
        return;
    writer->is_busy = true;
    writer->has_thread = cv_thread_start(write_piece, writer, &writer->thread) == COVEY_OK;
    if (!writer->has_thread)
        write_piece(writer);
}

covey_status cv_piece_writer_finish(cv_piece_writer *writer)
{
    if (writer->has_thread)
        pthread_join(writer->thread, NULL);
    writer->has_thread = false;
    drop_data(writer);
    covey_status status = cv_failure_raise(&writer->outcome);
    writer->outcome.status = COVEY_OK;
    return status;
}
