#include "graph/write/staging.h"

#include "io/io.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Whole, aligned huge pages, so that the page cache can hand them to a reader as such. */
#define BUFFER_BYTES ((size_t)2 << 20)

static covey_status refuse_foreign_file(void *context, const char *name)
{
    const char *folder = context;
    char manifest[CV_PATH_MAX];
    CV_TRY(cv_path(manifest, "%s/" CV_GRAPH_MANIFEST, folder));
    bool is_part =
        strncmp(name, "part-", 5) == 0 && strspn(name + 5, "0123456789") == 4 && !name[9];
    bool ours =
        is_part || strcmp(name, CV_GRAPH_MANIFEST) == 0 || strcmp(name, CV_GRAPH_COMMON) == 0;
    json_t *body = NULL;
    if (ours && strcmp(name, CV_GRAPH_MANIFEST) == 0 && cv_json_read(manifest, &body) == COVEY_OK) {
        ours = strcmp(cv_json_get_text(body, "format"), CV_GRAPH_FORMAT) == 0;
        json_decref(body);
    }
    if (ours && cv_path_exists(manifest))
        return COVEY_OK;
    return cv_fail(COVEY_ERR_ARGUMENT,
                   "%s: the folder holds \"%s\", which is no part of a graph; choose another, as "
                   "only an empty folder or a graph is replaced",
                   folder, name);
}

static covey_status check_target(const char *target)
{
    struct stat info;
    if (stat(target, &info) != 0)
        return COVEY_OK;
    if (!S_ISDIR(info.st_mode))
        return cv_fail(COVEY_ERR_ARGUMENT, "%s: is a file, and a graph is a folder", target);
    return cv_folder_list(target, refuse_foreign_file, (void *)target);
}

static covey_status clear_file(void *context, const char *name)
{
    char path[CV_PATH_MAX];
    CV_TRY(cv_path(path, "%s/%s", (const char *)context, name));
    cv_folder_remove(path);
    return COVEY_OK;
}

/* The staging folder's name follows from the target's, so that the next attempt clears up after
 * one that was killed. */
covey_status cv_staging_begin(const char *target, cv_staging *staging)
{
    char parent[CV_PATH_MAX];
    char copy[CV_PATH_MAX];
    CV_TRY(check_target(target));
    if (!realpath(target, copy))
        CV_TRY(cv_path(copy, "%s", target));
    CV_TRY(cv_path_parent(copy, parent));
    const char *name = basename(copy);
    CV_TRY(cv_path(staging->target, "%s/%s", parent, name));
    CV_TRY(cv_path(staging->folder, "%s/.%.200s.partial", parent, name));
    staging->made_folders = cv_folders_missing(staging->folder);
    CV_TRY(cv_folder_create(staging->folder));
    int lock = open(staging->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0)
        return cv_fail_errno(COVEY_ERR_IO, "%s", staging->folder);
    if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        close(lock);
        return cv_fail(COVEY_ERR_ARGUMENT, "%s: another command is writing this graph", target);
    }
    staging->lock = lock;
    staging->is_locked = true;
    staging->arrays = json_object();
    return cv_folder_list(staging->folder, clear_file, staging->folder);
}

void cv_staging_end(cv_staging *staging)
{
    if (staging->is_locked) {
        cv_folder_remove(staging->folder);
        close(staging->lock);
    }
    /* Only empty folders go, so a published graph keeps its parents. */
    cv_folders_undo(staging->folder, staging->made_folders);
    json_decref(staging->arrays);
}

static covey_status sync_file(void *context, const char *name)
{
    char path[CV_PATH_MAX];
    CV_TRY(cv_path(path, "%s/%s", (const char *)context, name));
    return cv_folder_sync(path);
}

/* Afterwards the staging folder holds the old graph, or is gone. */
static covey_status take_targets_place(const cv_staging *staging)
{
    if (rename(staging->folder, staging->target) == 0 ||
        renameat2(AT_FDCWD, staging->folder, AT_FDCWD, staging->target, RENAME_EXCHANGE) == 0)
        return COVEY_OK;
    /* Network file systems cannot swap two folders. */
    char old[CV_PATH_MAX];
    CV_TRY(cv_path(old, "%s-old", staging->folder));
    cv_folder_remove(old);
    if (rename(staging->target, old) != 0 || rename(staging->folder, staging->target) != 0) {
        cv_set_system_error("%s: cannot replace the folder", staging->target);
        rename(old, staging->target);
        return COVEY_ERR_IO;
    }
    cv_folder_remove(old);
    return COVEY_OK;
}

covey_status cv_staging_publish(cv_staging *staging, int version, json_t *manifest)
{
    char path[CV_PATH_MAX];
    CV_TRY(cv_folder_list(staging->folder, sync_file, staging->folder));
    CV_TRY(cv_path(path, "%s/" CV_GRAPH_MANIFEST, staging->folder));
    bool whole = json_object_set(manifest, "arrays", staging->arrays) == 0;
    CV_TRY(cv_manifest_write(path, CV_GRAPH_FORMAT, version, whole ? manifest : NULL));
    CV_TRY(check_target(staging->target));
    CV_TRY(take_targets_place(staging));
    CV_TRY(cv_path_parent(staging->target, path));
    return cv_folder_sync(path);
}

covey_status cv_staging_check_room(const cv_staging *staging, const char *what, uint64_t rows,
                                   uint64_t row_bytes)
{
    struct statvfs disk;
    if (statvfs(staging->folder, &disk) != 0)
        return COVEY_OK;
    double needed = (double)rows * (double)row_bytes;
    double room = (double)disk.f_bavail * (double)disk.f_frsize;
    if (needed <= room)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_INPUT, "%s would take %.3g GB, and the disk of %s has %.3g GB free",
                   what, needed / 1e9, staging->target, room / 1e9);
}

struct cv_array_file {
    cv_staging *staging;
    cv_array_kind kind;
    size_t piece;
    int fd;
    uint64_t rows;
    uint64_t flushed;
    size_t buffered;
    char *buffer;
    cv_hasher hash;
    char path[CV_PATH_MAX];
};

covey_status cv_array_file_open(cv_staging *staging, const cv_array_kind *kind, int part,
                                cv_array_file **result)
{
    char folder[CV_PATH_MAX];
    cv_array_file *file;
    CV_TRY(cv_array_path(folder, staging->folder, part, NULL));
    CV_TRY(cv_folder_create(folder));
    CV_TRY(CV_NEW(file, 1));
    file->staging = staging;
    file->kind = *kind;
    file->piece = (size_t)CV_MAX(part, 0);
    file->fd = -1;
    file->buffered = CV_NPY_HEADER_BYTES;
    file->buffer = malloc(BUFFER_BYTES);
    cv_hasher_begin(&file->hash);
    covey_status status = file->buffer ? COVEY_OK : cv_fail(COVEY_ERR_MEMORY, "out of memory");
    CV_THEN(status, cv_array_path(file->path, staging->folder, part, kind));
    if (status == COVEY_OK) {
        memset(file->buffer, 0, CV_NPY_HEADER_BYTES);
        file->fd = open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (file->fd < 0)
            status = cv_fail_errno(COVEY_ERR_IO, "%s: cannot create", file->path);
    }
    if (status != COVEY_OK)
        return cv_array_file_close(file, status);
    *result = file;
    return COVEY_OK;
}

static covey_status flush(cv_array_file *file)
{
    size_t header = file->flushed ? 0 : CV_NPY_HEADER_BYTES;
    cv_hasher_add(&file->hash, file->buffer + header, file->buffered - header);
    CV_TRY(cv_write_at(file->fd, file->path, file->buffer, file->buffered, file->flushed));
    /* The disk can work meanwhile, and the final sync has little left to wait for. */
    sync_file_range(file->fd, (off_t)file->flushed, (off_t)file->buffered, SYNC_FILE_RANGE_WRITE);
    file->flushed += file->buffered;
    file->buffered = 0;
    return COVEY_OK;
}

covey_status cv_array_file_append(cv_array_file *file, const void *rows, size_t count)
{
    size_t bytes = count * cv_row_bytes(&file->kind);
    file->rows += count;
    for (size_t done = 0; done < bytes;) {
        size_t take = CV_MIN(bytes - done, BUFFER_BYTES - file->buffered);
        memcpy(file->buffer + file->buffered, (const char *)rows + done, take);
        file->buffered += take;
        done += take;
        if (file->buffered == BUFFER_BYTES)
            CV_TRY(flush(file));
    }
    return COVEY_OK;
}

static int list_piece(const cv_array_file *file)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    json_t *arrays = file->staging->arrays;
    if (!json_object_get(arrays, file->kind.name))
        json_object_set_new(arrays, file->kind.name, json_array());
    json_t *pieces = json_object_get(arrays, file->kind.name);
    while (json_array_size(pieces) <= file->piece && json_array_append(pieces, json_null()) == 0)
        continue;
    cv_hex checksum = cv_hex_of(cv_hasher_value(&file->hash));
    int failed = json_array_set_new(pieces, file->piece,
                                    json_pack("[Is]", (json_int_t)file->rows, checksum.text));
    pthread_mutex_unlock(&lock);
    return failed;
}

static covey_status complete(cv_array_file *file)
{
    const cv_array_kind *kind = &file->kind;
    char header[CV_NPY_HEADER_BYTES];
    cv_npy_header(kind->kind, kind->item_bytes, file->rows, (uint64_t)kind->columns, header);
    CV_TRY(flush(file));
    CV_TRY(cv_write_at(file->fd, file->path, header, sizeof header, 0));
    if (fsync(file->fd) != 0)
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot sync", file->path);
    return list_piece(file) == 0 ? COVEY_OK
                                 : cv_fail(COVEY_ERR_MEMORY, "out of memory for a manifest");
}

covey_status cv_array_file_close(cv_array_file *file, covey_status status)
{
    if (!file)
        return status;
    CV_THEN(status, complete(file));
    cv_close(&file->fd);
    free(file->buffer);
    free(file);
    return status;
}

covey_status cv_array_write(cv_staging *staging, const cv_array_kind *kind, int part,
                            const void *rows, size_t count)
{
    cv_array_file *file = NULL;
    CV_TRY(cv_array_file_open(staging, kind, part, &file));
    return cv_array_file_close(file, cv_array_file_append(file, rows, count));
}
