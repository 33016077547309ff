#include "checkpoint/folder.h"

#include "checkpoint/piece.h"
#include "control/control.h"
#include "io/io.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define FORMAT "covey-checkpoint"
#define VERSION 1
#define PREFIX "step-"
#define BLOCK_BYTES ((size_t)4 << 20)

static covey_status manifest_path(char *path, const char *folder, int64_t step)
{
    return cv_path(path, "%s/" PREFIX "%012" PRId64 ".json", folder, step);
}

/* The checksum is in the name, so saving a step again never touches the file that the step's
 * present manifest points to. */
static covey_status data_path(char *path, const char *folder, int64_t step, const char *checksum)
{
    return cv_path(path, "%s/" PREFIX "%012" PRId64 "-%.16s.data", folder, step, checksum);
}

/* What follows the step in the name of one of the store's files, or NULL for any other name. */
static const char *parse_name(const char *name, const char *start, int64_t *step)
{
    size_t prefix = strlen(start);
    if (strncmp(name, start, prefix) != 0 || !isdigit((unsigned char)name[prefix]))
        return NULL;
    char *rest;
    *step = strtoll(name + prefix, &rest, 10);
    return rest;
}

static covey_status note_manifest(void *context, const char *name)
{
    cv_int64s *steps = context;
    int64_t step;
    const char *rest = parse_name(name, PREFIX, &step);
    return rest && strcmp(rest, ".json") == 0 ? CV_PUSH(*steps, step) : COVEY_OK;
}

static int newest_first(const void *a, const void *b)
{
    return cv_compare_uint64(b, a);
}

covey_status cv_checkpoint_list(const char *folder, cv_int64s *steps)
{
    char parent[CV_PATH_MAX];
    CV_TRY(cv_path_parent(folder, parent));
    cv_folder_refresh(parent);
    if (!cv_path_exists(folder))
        return COVEY_OK;
    CV_TRY(cv_folder_list(folder, note_manifest, steps));
    if (steps->count)
        qsort(steps->data, steps->count, sizeof *steps->data, newest_first);
    return COVEY_OK;
}

covey_status cv_checkpoint_discard_after(const char *folder, int64_t step)
{
    cv_int64s steps = {0};
    covey_status status = cv_checkpoint_list(folder, &steps);
    for (size_t i = 0; status == COVEY_OK && i < steps.count && steps.data[i] > step; i++) {
        char path[CV_PATH_MAX];
        status = manifest_path(path, folder, steps.data[i]);
        if (status == COVEY_OK && unlink(path) != 0)
            status = cv_fail_errno(COVEY_ERR_IO, "%s: cannot delete", path);
    }
    free(steps.data);
    return status;
}

typedef struct sweep {
    const char *folder;
    int64_t step;
    json_t *pieces; /* has the path of each that a manifest lists; NULL while that is unknown */
} sweep;

/* Pieces of later steps may belong to a checkpoint that is still being written. */
static covey_status remove_if_unlisted(const sweep *latest, const char *name)
{
    char path[CV_PATH_MAX];
    int64_t step;
    if (!latest->pieces || !parse_name(name, CV_PIECE_PREFIX, &step) || step >= latest->step)
        return COVEY_OK;
    CV_TRY(cv_path(path, "%s/%s", latest->folder, name));
    if (!json_object_get(latest->pieces, path))
        cv_fence_unlink(path);
    return COVEY_OK;
}

/* Removes what killed writers left, and the data of steps without a manifest. Workers that save one
 * step at once may have different bytes, and any of them may write the manifest last. */
static covey_status remove_if_orphan(void *context, const char *name)
{
    const sweep *latest = context;
    int64_t step;
    const char *rest = parse_name(name, PREFIX, &step);
    if (!rest)
        return remove_if_unlisted(latest, name);
    char path[CV_PATH_MAX];
    char manifest[CV_PATH_MAX];
    CV_TRY(cv_path(path, "%s/%s", latest->folder, name));
    CV_TRY(manifest_path(manifest, latest->folder, step));
    const char *ending = strrchr(rest, '.');
    bool is_data = ending && strcmp(ending, ".data") == 0;
    if (strstr(rest, CV_TEMPORARY_MARK) || (is_data && !cv_path_exists(manifest)))
        cv_fence_unlink(path);
    return COVEY_OK;
}

static covey_status list_segment(const sweep *latest, const json_t *segment)
{
    for (size_t i = 0; i < json_array_size(json_object_get(segment, "files")); i++) {
        char path[CV_PATH_MAX];
        CV_TRY(cv_segment_path(path, latest->folder, segment, i));
        if (json_object_set_new_nocheck(latest->pieces, path, json_true()) != 0)
            return COVEY_ERR_MEMORY;
    }
    return COVEY_OK;
}

/* A damaged manifest needs no pieces, but one that cannot be read just now may need any. */
static void list_pieces(sweep *latest, const char *manifest)
{
    json_t *body = NULL;
    const char *name;
    json_t *component;
    covey_status status = cv_manifest_read(manifest, FORMAT, VERSION, &body);
    json_object_foreach(json_object_get(body, "pieces"), name, component)
    {
        const json_t *segments = json_object_get(component, "layers");
        for (size_t i = 0; i < json_array_size(segments); i++)
            CV_THEN(status, list_segment(latest, json_array_get(segments, i)));
    }
    json_decref(body);
    if (status != COVEY_OK && status != COVEY_ERR_INPUT) {
        json_decref(latest->pieces);
        latest->pieces = NULL;
    }
}

/* Checkpoints of later steps are damaged ones that a load passed over, so they do not count. */
static covey_status prune(sweep *latest, int keep)
{
    cv_int64s steps = {0};
    covey_status status = cv_checkpoint_list(latest->folder, &steps);
    for (size_t i = 0; status == COVEY_OK && i < steps.count; i++) {
        char path[CV_PATH_MAX];
        status = manifest_path(path, latest->folder, steps.data[i]);
        if (status == COVEY_OK && steps.data[i] <= latest->step && keep-- <= 0)
            cv_fence_unlink(path);
        else if (status == COVEY_OK && latest->pieces)
            list_pieces(latest, path);
    }
    free(steps.data);
    CV_THEN(status, cv_folder_list(latest->folder, remove_if_orphan, latest));
    json_decref(latest->pieces);
    return status;
}

void cv_checkpoint_sweep(const char *folder)
{
    sweep all = {.folder = folder, .step = INT64_MAX, .pieces = json_object()};
    prune(&all, INT32_MAX);
}

static covey_status write_data(const char *folder, cv_snapshot *snapshot,
                               void (*give_back)(void *context), void *context)
{
    char path[CV_PATH_MAX];
    cv_mapping borrowed = snapshot->borrowed;
    cv_hasher hash;
    cv_hasher_begin(&hash);
    cv_hasher_add(&hash, snapshot->data.data, snapshot->data.count);
    cv_hasher_add(&hash, borrowed.data, borrowed.bytes);
    cv_hex checksum = cv_hex_of(cv_hasher_value(&hash));
    cv_new_file file;
    CV_TRY(data_path(path, folder, snapshot->step, checksum.text));
    CV_TRY(cv_new_file_open(&file, path));
    covey_status status = cv_new_file_write(&file, snapshot->data.data, snapshot->data.count);
    for (size_t at = 0; status == COVEY_OK && at < borrowed.bytes; at += BLOCK_BYTES) {
        size_t bytes = CV_MIN(borrowed.bytes - at, BLOCK_BYTES);
        status = cv_new_file_write(&file, borrowed.data + at, bytes);
        /* The next commit may be waiting for this. */
        cv_control_report_progress();
    }
    give_back(context);
    CV_TRY(cv_new_file_close(&file, status));
    snapshot->checksum = checksum;
    return COVEY_OK;
}

static covey_status write_manifest(const char *folder, json_t *settings,
                                   const cv_snapshot *snapshot, int keep)
{
    char manifest[CV_PATH_MAX];
    cv_hex checksum = snapshot->checksum;
    if (!checksum.text[0])
        return cv_fail(COVEY_ERR_IO, "%s: its data could not be written", folder);
    CV_TRY(manifest_path(manifest, folder, snapshot->step));
    json_t *body =
        json_pack("{sI sO sO ss sO*}", "step", (json_int_t)snapshot->step, "settings", settings,
                  "items", snapshot->items, "data", checksum.text, "pieces", snapshot->pieces);
    covey_status status = cv_manifest_write(manifest, FORMAT, VERSION, body);
    json_decref(body);
    if (status != COVEY_OK || snapshot->job == CV_WRITE_IF_MISSING)
        return status;
    json_t *listed = snapshot->pieces ? json_object() : NULL;
    return prune(&(sweep){.folder = folder, .step = snapshot->step, .pieces = listed}, keep);
}

static bool is_sound(const char *folder, json_t *settings, int64_t step)
{
    json_t *pieces = NULL;
    covey_status status = cv_checkpoint_read(folder, step, settings, NULL, 0, &pieces);
    json_decref(pieces);
    return status == COVEY_OK;
}

/* On a file system without locks, a writer can at worst prune away what another is writing. The
 * lock is released before the close, since a process that was forked meanwhile shares it. Under a
 * launcher it is on the control folder, so that no worker of an earlier start can hold it. On the
 * torch engine each worker has its own such folder, so there the workers do not take turns. */
covey_status cv_checkpoint_write(const char *folder, json_t *settings, cv_snapshot *snapshot,
                                 int keep, void (*give_back)(void *context), void *context)
{
    CV_TRY(cv_folder_create(folder));
    const char *control = getenv(CV_ENV_CONTROL);
    int lock = open(control ? control : folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0)
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot open the folder", folder);
    flock(lock, LOCK_EX);
    covey_status status = COVEY_OK;
    bool is_due =
        snapshot->job != CV_WRITE_IF_MISSING || !is_sound(folder, settings, snapshot->step);
    if (is_due && snapshot->job != CV_WRITE_MANIFEST)
        status = write_data(folder, snapshot, give_back, context);
    if (is_due && snapshot->job != CV_WRITE_DATA)
        CV_THEN(status, write_manifest(folder, settings, snapshot, keep));
    flock(lock, LOCK_UN);
    close(lock);
    return status;
}

json_t *cv_checkpoint_settings(const char *folder)
{
    cv_int64s steps = {0};
    json_t *settings = NULL;
    cv_checkpoint_list(folder, &steps);
    for (size_t i = 0; !settings && i < steps.count; i++) {
        char path[CV_PATH_MAX];
        json_t *body;
        if (manifest_path(path, folder, steps.data[i]) != COVEY_OK ||
            cv_manifest_read(path, FORMAT, VERSION, &body) != COVEY_OK)
            continue;
        settings = json_incref(json_object_get(body, "settings"));
        json_decref(body);
    }
    free(steps.data);
    return settings;
}

static void add_difference(char *text, const char *name, const json_t *stored, const json_t *given)
{
    size_t used = strlen(text);
    snprintf(text + used, CV_ERROR_MAX - used, "%s%s was %s and is now %s", used ? "; " : "", name,
             json_is_string(stored) ? json_string_value(stored) : "not set",
             json_is_string(given) ? json_string_value(given) : "not set");
}

covey_status cv_settings_compare(const char *folder, json_t *stored, json_t *given)
{
    char text[CV_ERROR_MAX] = "";
    const char *name;
    json_t *value;
    json_object_foreach(given, name, value)
    {
        if (!json_equal(value, json_object_get(stored, name)))
            add_difference(text, name, json_object_get(stored, name), value);
    }
    json_object_foreach(stored, name, value)
    {
        if (!json_object_get(given, name))
            add_difference(text, name, value, NULL);
    }
    if (!text[0])
        return COVEY_OK;
    return cv_fail(COVEY_ERR_MISMATCH,
                   "%s belongs to another run: %s; go back to those settings, or use a new folder",
                   folder, text);
}

/* Finds where an item starts among `size` bytes of data. */
static covey_status find_item(const char *manifest, json_t *list, size_t size,
                              const covey_item *item, size_t *start, size_t *length)
{
    size_t at = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name;
        json_int_t bytes;
        if (json_unpack(json_array_get(list, i), "{ss sI}", "name", &name, "bytes", &bytes) != 0 ||
            bytes < 0 || (size_t)bytes > size - at)
            return cv_fail(COVEY_ERR_INPUT, "%s: damaged: item %zu is malformed", manifest, i);
        if (strcmp(name, item->name) != 0) {
            at += (size_t)bytes;
            continue;
        }
        if ((size_t)bytes != item->bytes && item->bytes != CV_ITEM_GROWS)
            return cv_fail(COVEY_ERR_MISMATCH, "%s: \"%s\" had %zu bytes and now has %zu", manifest,
                           name, (size_t)bytes, item->bytes);
        *start = at;
        *length = (size_t)bytes;
        return COVEY_OK;
    }
    return cv_fail(COVEY_ERR_MISMATCH, "%s: the checkpoint has no \"%s\"", manifest, item->name);
}

static covey_status copy_items(const char *manifest, json_t *list, cv_mapping data,
                               const covey_item *items, size_t count)
{
    size_t start;
    size_t length;
    for (size_t i = 0; i < count; i++) {
        CV_TRY(find_item(manifest, list, data.bytes, &items[i], &start, &length));
        if (items[i].bytes == CV_ITEM_GROWS)
            CV_TRY(CV_RESERVE(*(cv_bytes *)items[i].data, length));
    }
    for (size_t i = 0; i < count; i++) {
        char *to = items[i].data;
        CV_TRY(find_item(manifest, list, data.bytes, &items[i], &start, &length));
        if (items[i].bytes == CV_ITEM_GROWS) {
            cv_bytes *growing = items[i].data;
            growing->count = length;
            to = growing->data;
        }
        /* The file's pages would count as a second copy if they stayed mapped in. */
        for (size_t at = 0; at < length; at += BLOCK_BYTES) {
            memcpy(to + at, data.data + start + at, CV_MIN(length - at, BLOCK_BYTES));
            cv_mapping_release(&data);
        }
    }
    return COVEY_OK;
}

covey_status cv_checkpoint_read(const char *folder, int64_t step, json_t *settings,
                                const covey_item *items, size_t count, json_t **pieces)
{
    char manifest[CV_PATH_MAX];
    char path[CV_PATH_MAX];
    json_t *body;
    CV_TRY(manifest_path(manifest, folder, step));
    CV_TRY(cv_manifest_read(manifest, FORMAT, VERSION, &body));

    json_int_t stored_step;
    json_t *stored_settings = NULL;
    json_t *list = NULL;
    const char *checksum = "";
    cv_mapping data = {0};
    covey_status status = COVEY_OK;
    if (json_unpack(body, "{sI so so ss}", "step", &stored_step, "settings", &stored_settings,
                    "items", &list, "data", &checksum) != 0 ||
        stored_step != step || strspn(checksum, "0123456789abcdef") != 16)
        status = cv_fail(COVEY_ERR_INPUT, "%s: damaged: not the manifest of this step", manifest);
    CV_THEN(status, cv_settings_compare(folder, stored_settings, settings));
    CV_THEN(status, data_path(path, folder, step, checksum));
    CV_THEN(status, cv_checked_open(path, checksum, &data));
    CV_THEN(status, copy_items(manifest, list, data, items, count));
    cv_mapping_close(&data);
    if (status == COVEY_OK)
        *pieces = json_incref(json_object_get(body, "pieces"));
    json_decref(body);
    return status;
}
