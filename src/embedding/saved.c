/* A table in a state. Its checkpoints are a stack of segments over the initial values. Each adds a
 * segment with the rows that changed since the one before, as a piece from each worker, and now and
 * then replaces some or all of the stack. */
#include "elastic/elastic.h"
#include "embedding/internal.h"

typedef struct saved_table {
    cv_component component;
    covey_table *table;
    json_t *segments; /* on disk, oldest first */
    int64_t rows;     /* in the segment being written, over all workers */
} saved_table;

/* What a table's checkpoints are valid for. */
typedef struct table_shape {
    char text[256];
} table_shape;

static table_shape shape_of(const covey_table *table)
{
    static const char *const names[] = {"Adam", "Adagrad", "SGD"};
    const covey_table_options *options = &table->options;
    table_shape shape;
    char start[96] = "the caller's initial values";
    if (!options->initialize)
        snprintf(start, sizeof start, "seed %" PRIu64 " and deviation %.9g", options->seed,
                 options->deviation);
    snprintf(shape.text, sizeof shape.text, "%" PRId64 " rows of %d for %s%s, from %s",
             options->rows, options->width, names[options->optimizer],
             options->snapshots ? " with snapshots" : "", start);
    return shape;
}

static int64_t member_of(const saved_table *saved, int mark, const char *name)
{
    return json_integer_value(
        json_object_get(json_array_get(saved->segments, (size_t)mark - 1), name));
}

/* The lowest segment that the new one replaces, or the one above the stack. `live` counts the rows
 * by mark, over all workers. */
static int choose_mark(const saved_table *saved, const int64_t *live)
{
    int above = (int)json_array_size(saved->segments) + 1;
    int64_t fresh = 0;
    int64_t needed = 0;
    int64_t stored = 0;
    for (int mark = 1; mark <= CV_MAX_MARK; mark++) {
        needed += live[mark];
        fresh += mark >= above ? live[mark] : 0;
    }
    while (above > 1 && live[above - 1] == 0)
        above--;
    for (int mark = 1; mark < above; mark++)
        stored += member_of(saved, mark, "rows");
    /* Everything is written again once over half of what is stored is outdated. That costs less
     * than writing the changes did. */
    if (stored + fresh > 2 * needed)
        return 1;
    if (above <= CV_MAX_SEGMENTS)
        return above;
    /* Merging only segments of like size rewrites a row a logarithmic number of times. */
    do
        fresh += live[--above];
    while (above > 1 && live[above - 1] <= 2 * fresh);
    return above;
}

static void copy_rows(covey_table *table, uint8_t lowest, char *keyed)
{
    const cv_embedding_shard *shard = &table->shard;
    cv_embedding_swap_undo(table);
    for (int64_t local = 0; local < (int64_t)shard->rows; local++) {
        uint8_t changed = table->marks[local] & CV_MARK_CHANGED;
        if (table->marks[local] - changed < lowest)
            continue;
        cv_keyed_write(table, local * shard->owners + shard->owner, cv_record(table, shard, local),
                       keyed);
        keyed += cv_keyed_bytes(table);
        cv_embedding_mark(table, local, lowest);
        table->marks[local] |= changed;
    }
    cv_embedding_swap_undo(table);
}

static covey_status begin(cv_component *component, const char *folder, int64_t step)
{
    saved_table *saved = (saved_table *)component;
    covey_table *table = saved->table;
    int64_t live[CV_COUNT(table->marked)];
    memcpy(live, table->marked, sizeof live);
    CV_TRY(covey_group_allreduce(table->group, COVEY_SUM, COVEY_INT64, CV_COUNT(live), live));
    int lowest = choose_mark(saved, live);
    while (json_array_size(saved->segments) >= (size_t)lowest)
        json_array_remove(saved->segments, json_array_size(saved->segments) - 1);
    size_t bytes = 0;
    saved->rows = 0;
    for (int mark = lowest; mark <= CV_MAX_MARK; mark++) {
        bytes += (size_t)table->marked[mark] * cv_keyed_bytes(table);
        saved->rows += live[mark];
    }
    char *records = cv_allocate(bytes, 1);
    if (records)
        copy_rows(table, (uint8_t)lowest, records);
    table->next_mark = (uint8_t)(lowest + 1);
    cv_piece_writer_start(&component->writers[0], folder, step, records, bytes);
    return COVEY_OK;
}

static covey_status end(cv_component *component, json_t *pieces)
{
    saved_table *saved = (saved_table *)component;
    json_t *segment;
    CV_TRY(cv_segment_gather(saved->table->group, &component->writers[0], &segment));
    if (!saved->segments)
        saved->segments = json_array();
    int failed = json_object_set_new(segment, "rows", json_integer(saved->rows));
    failed |= json_array_append_new(saved->segments, segment);
    failed |= json_object_set_new(pieces, component->name,
                                  json_pack("{ss so}", "table", shape_of(saved->table).text,
                                            "layers", json_deep_copy(saved->segments)));
    return failed ? cv_fail(COVEY_ERR_MEMORY, "out of memory for a manifest") : COVEY_OK;
}

/* Forgets what is on disk, so that the next segment holds every updated row. */
static void forget(cv_component *component)
{
    saved_table *saved = (saved_table *)component;
    json_decref(saved->segments);
    saved->segments = NULL;
}

/* A segment's pieces are dealt to the workers, whose number may have changed. */
typedef struct reader {
    const covey_table *table;
    const char *folder;
    const json_t *segment;
    size_t file;
    cv_mapping piece;
    size_t at;
} reader;

static covey_status next_stored(void *context, size_t most, const char **records, size_t *count)
{
    reader *self = context;
    const json_t *files = json_object_get(self->segment, "files");
    size_t keyed_bytes = cv_keyed_bytes(self->table);
    cv_mapping_release(&self->piece);
    while (self->at == self->piece.bytes && self->file < json_array_size(files)) {
        self->at = 0;
        cv_mapping_close(&self->piece);
        CV_TRY(cv_segment_open(self->folder, self->segment, self->file, &self->piece));
        self->file += (size_t)covey_group_workers(self->table->group);
        if (self->piece.bytes % keyed_bytes)
            return cv_fail(COVEY_ERR_INPUT, "%s: damaged: a piece does not hold whole rows",
                           self->folder);
    }
    *count = CV_MIN((self->piece.bytes - self->at) / keyed_bytes, most);
    *records = *count ? self->piece.data + self->at : NULL;
    self->at += *count * keyed_bytes;
    return COVEY_OK;
}

static covey_status load_rows(saved_table *saved, const char *folder, const json_t *pieces)
{
    covey_table *table = saved->table;
    forget(&saved->component);
    CV_TRY(cv_group_share_failure(table->group, cv_embedding_reset(table)));
    if (!folder)
        return COVEY_OK;
    const json_t *stored = json_object_get(pieces, saved->component.name);
    const char *shape = json_string_value(json_object_get(stored, "table"));
    if (!shape || strcmp(shape, shape_of(table).text) != 0)
        return cv_fail(COVEY_ERR_MISMATCH,
                       "%s belongs to another run: \"%s\" was %s, and is now %s; go back to that, "
                       "or use a new folder",
                       folder, saved->component.name, shape ? shape : "no table",
                       shape_of(table).text);
    const json_t *list = json_object_get(stored, "layers");
    if (!json_is_array(list) || json_array_size(list) > CV_MAX_SEGMENTS)
        return cv_fail(COVEY_ERR_INPUT, "%s: damaged: \"%s\" has no list of up to %d layers",
                       folder, saved->component.name, CV_MAX_SEGMENTS);
    for (size_t i = 0; i < json_array_size(list); i++) {
        reader job = {.table = table,
                      .folder = folder,
                      .segment = json_array_get(list, i),
                      .file = (size_t)covey_group_rank(table->group)};
        covey_status status = cv_embedding_absorb(table, table->next_mark++, next_stored, &job);
        cv_mapping_close(&job.piece);
        CV_TRY(status == COVEY_ERR_RANGE
                   ? cv_fail(COVEY_ERR_INPUT, "%s: damaged: %s", folder, covey_last_error())
                   : status);
    }
    saved->segments = json_deep_copy(list);
    return saved->segments ? COVEY_OK : cv_fail(COVEY_ERR_MEMORY, "out of memory for a manifest");
}

static covey_table *table_of(cv_component *component)
{
    return ((saved_table *)component)->table;
}

static covey_status load(cv_component *component, const char *folder, const json_t *pieces)
{
    CV_TRY(load_rows((saved_table *)component, folder, pieces));
    return cv_embedding_replicate(table_of(component));
}

static covey_status stage(cv_component *component)
{
    return cv_embedding_stage(table_of(component));
}

static void commit(cv_component *component)
{
    cv_embedding_commit(table_of(component));
}

static void rollback(cv_component *component)
{
    cv_embedding_rollback(table_of(component));
}

static covey_status regroup(cv_component *component)
{
    forget(component);
    return cv_embedding_reshard(table_of(component));
}

covey_status covey_state_add_table(covey_state *state, const char *name, covey_table *table)
{
    static const cv_component_kind kind = {.stage = stage,
                                           .commit = commit,
                                           .rollback = rollback,
                                           .regroup = regroup,
                                           .begin = begin,
                                           .end = end,
                                           .load = load,
                                           .release = forget};
    if (!table || table->is_tracked || !table->is_pristine)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "\"%s\" must be a table that was never updated and is in no state", name);
    saved_table *saved;
    table_shape shape = shape_of(table);
    CV_TRY(CV_ARENA_NEW(&state->arena, saved, 1));
    saved->table = table;
    CV_TRY(cv_state_add_component(
        state, table->group, &kind, cv_hash(shape.text, strlen(shape.text)),
        (covey_item){.name = name, .data = &table->counts, .bytes = sizeof table->counts},
        &saved->component));
    table->is_tracked = true;
    return COVEY_OK;
}
