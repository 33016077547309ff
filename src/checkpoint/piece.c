#include "checkpoint/piece.h"

#include "control/control.h"
#include "group/group.h"

#include <assert.h>
#include <stdatomic.h>
#include <unistd.h>

#define BLOCK_BYTES ((size_t)16 << 20)

static covey_status piece_path(char *path, const char *folder, int64_t step, const char *checksum)
{
    if (step < 0 || strspn(checksum, "0123456789abcdef") != 16)
        return cv_fail(COVEY_ERR_INPUT, "%s: damaged: a manifest names a piece wrongly", folder);
    return cv_path(path, "%s/" CV_PIECE_PREFIX "%012" PRId64 "-%.16s.data", folder, step, checksum);
}

/* A large checkpoint is read from disk here, so this reports progress and frees the pages that it
 * has read. */
covey_status cv_checked_open(const char *path, const char *checksum, cv_mapping *mapping)
{
    cv_mapping file;
    cv_hasher hash;
    CV_TRY(cv_mapping_open(path, &file));
    cv_hasher_begin(&hash);
    for (size_t at = 0; at < file.bytes; at += BLOCK_BYTES) {
        cv_hasher_add(&hash, file.data + at, CV_MIN(file.bytes - at, BLOCK_BYTES));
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

/* The thread and the writer each hold a job, and the last to release it frees it. */
struct cv_piece_job {
    char folder[CV_PATH_MAX];
    int64_t step;
    char *data;
    size_t bytes;
    uint64_t checksum;
    cv_failure outcome;
    atomic_bool is_abandoned;
    atomic_int holders;
};

static void release_job(struct cv_piece_job *job)
{
    if (atomic_fetch_sub(&job->holders, 1) == 1)
        free(job);
}

/* The data is freed before the sync, which is the part that can stall. */
static void *write_piece(void *context)
{
    struct cv_piece_job *job = context;
    char path[CV_PATH_MAX];
    cv_new_file file;
    job->checksum = cv_hash(job->data, job->bytes);
    covey_status status = piece_path(path, job->folder, job->step, cv_hex_of(job->checksum).text);
    CV_THEN(status, cv_folder_create(job->folder));
    CV_THEN(status, cv_new_file_open(&file, path));
    bool is_open = status == COVEY_OK;
    for (size_t at = 0; status == COVEY_OK && at < job->bytes; at += BLOCK_BYTES)
        status = job->is_abandoned ? COVEY_STOPPED
                                   : cv_new_file_write(&file, job->data + at,
                                                       CV_MIN(job->bytes - at, BLOCK_BYTES));
    free(job->data);
    cv_failure_keep(&job->outcome, is_open ? cv_new_file_close(&file, status) : status);
    release_job(job);
    return NULL;
}

void cv_piece_writer_start(cv_piece_writer *writer, const char *folder, int64_t step, void *data,
                           size_t bytes)
{
    struct cv_piece_job *job = NULL;
    covey_status status =
        data ? COVEY_OK : cv_fail(COVEY_ERR_MEMORY, "out of memory for a copy of it");
    assert(!writer->job);
    *writer = (cv_piece_writer){.step = step};
    if (bytes) {
        CV_THEN(status, CV_NEW(job, 1));
        if (job)
            *job = (struct cv_piece_job){.step = step, .data = data, .bytes = bytes, .holders = 2};
        CV_THEN(status, cv_path(job->folder, "%s", folder));
        CV_THEN(status, cv_thread_start(write_piece, job, &writer->thread));
    }
    cv_failure_keep(&writer->outcome, status);
    if (job && status == COVEY_OK) {
        writer->job = job;
        return;
    }
    free(job);
    free(data);
}

bool cv_piece_writer_is_busy(const cv_piece_writer *writer)
{
    return writer->job && writer->job->holders == 2;
}

covey_status cv_piece_writer_finish(cv_piece_writer *writer)
{
    if (writer->job) {
        pthread_join(writer->thread, NULL);
        writer->outcome = writer->job->outcome;
        writer->checksum = writer->job->checksum;
        writer->has_file = writer->outcome.status == COVEY_OK;
        release_job(writer->job);
        writer->job = NULL;
    }
    return cv_failure_raise(&writer->outcome);
}

void cv_piece_writer_abandon(cv_piece_writer *writer)
{
    if (!writer->job)
        return;
    writer->job->is_abandoned = true;
    cv_failure_keep(&writer->outcome, cv_fail(COVEY_ERR_IO, "%s: a piece took too long to write",
                                              writer->job->folder));
    pthread_detach(writer->thread);
    release_job(writer->job);
    writer->job = NULL;
}

void cv_piece_writer_remove(const cv_piece_writer *writer, const char *folder)
{
    char path[CV_PATH_MAX];
    if (writer->has_file &&
        piece_path(path, folder, writer->step, cv_hex_of(writer->checksum).text) == COVEY_OK)
        cv_fence_unlink(path);
}

covey_status cv_segment_gather(covey_group *group, const cv_piece_writer *writer, json_t **segment)
{
    assert(!writer->job);
    uint64_t mine[] = {writer->has_file, writer->checksum};
    uint64_t(*all)[2];
    CV_TRY(CV_NEW(all, (size_t)covey_group_workers(group)));
    covey_status status = covey_group_allgather(group, mine, sizeof mine, all);
    json_t *files = json_array();
    int failed = 0;
    for (int w = 0; status == COVEY_OK && w < covey_group_workers(group); w++)
        if (all[w][0])
            failed |= json_array_append_new(files, json_string(cv_hex_of(all[w][1]).text));
    free(all);
    json_t *made = json_pack("{sI so}", "step", (json_int_t)writer->step, "files", files);
    if (status == COVEY_OK && (failed || !made))
        status = cv_fail(COVEY_ERR_MEMORY, "out of memory for a manifest");
    if (status == COVEY_OK)
        *segment = made;
    else
        json_decref(made);
    return status;
}

static const char *checksum_of(const json_t *segment, size_t file)
{
    const char *checksum =
        json_string_value(json_array_get(json_object_get(segment, "files"), file));
    return checksum ? checksum : "";
}

covey_status cv_segment_path(char *path, const char *folder, const json_t *segment, size_t file)
{
    return piece_path(path, folder, json_integer_value(json_object_get(segment, "step")),
                      checksum_of(segment, file));
}

covey_status cv_segment_open(const char *folder, const json_t *segment, size_t file,
                             cv_mapping *piece)
{
    char path[CV_PATH_MAX];
    CV_TRY(cv_segment_path(path, folder, segment, file));
    return cv_checked_open(path, checksum_of(segment, file), piece);
}
