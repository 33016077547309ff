#include "elastic/layers.h"

#include "base/hash.h"

cv_embedding_shape cv_embedding_shape_of(const covey_table *table)
{
    static const char *const names[] = {"Adam", "Adagrad", "SGD"};
    const covey_table_options *options = &table->options;
    cv_embedding_shape shape;
    char start[96] = "the caller's initial values";
    if (!options->initialize)
        snprintf(start, sizeof start, "seed %" PRIu64 " and deviation %.9g", options->seed,
                 options->deviation);
    snprintf(shape.text, sizeof shape.text, "%" PRId64 " rows of %d for %s%s, from %s",
             options->rows, options->width, names[options->optimizer],
             options->snapshots ? " with snapshots" : "", start);
    return shape;
}

static int64_t member_of(const cv_layers *layers, int mark, const char *name)
{
    return json_integer_value(
        json_object_get(json_array_get(layers->list, (size_t)mark - 1), name));
}

/* The lowest layer that the new one replaces, or the one above the stack. `live` counts the rows by
 * mark, over all workers. */
static int choose_mark(const cv_layers *layers, const int64_t *live)
{
    int above = (int)json_array_size(layers->list) + 1;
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
        stored += member_of(layers, mark, "rows");
    /* Once over half of what is stored is outdated, writing it all again costs less than the
     * changes that outdated it did. */
    if (stored + fresh > 2 * needed)
        return 1;
    if (above <= CV_MAX_LAYERS)
        return above;
    /* Merging only layers of like size rewrites a row a logarithmic number of times. */
    do
        fresh += live[--above];
    while (above > 1 && live[above - 1] <= 2 * fresh);
    return above;
}

static void copy_rows(covey_table *table, uint8_t lowest, char *entry)
{
    const cv_embedding_shard *shard = &table->shard;
    cv_embedding_swap_undo(table);
    for (int64_t local = 0; local < (int64_t)shard->rows; local++) {
        uint8_t changed = table->marks[local] & CV_MARK_CHANGED;
        if (table->marks[local] - changed < lowest)
            continue;
        cv_entry_write(table, local * shard->owners + shard->owner, cv_record(table, shard, local),
                       entry);
        entry += cv_entry_bytes(table);
        cv_embedding_mark(table, local, lowest);
        table->marks[local] |= changed;
    }
    cv_embedding_swap_undo(table);
}

covey_status cv_layers_begin(cv_layers *layers, const char *folder, int64_t step)
{
    covey_table *table = layers->table;
    int64_t live[CV_COUNT(table->marked)];
    memcpy(live, table->marked, sizeof live);
    CV_TRY(covey_group_allreduce(table->group, COVEY_SUM, COVEY_INT64, CV_COUNT(live), live));
    int lowest = choose_mark(layers, live);
    while (json_array_size(layers->list) >= (size_t)lowest)
        json_array_remove(layers->list, json_array_size(layers->list) - 1);
    layers->piece_rows = 0;
    for (int mark = lowest; mark <= CV_MAX_MARK; mark++)
        layers->piece_rows += table->marked[mark];

    size_t bytes = (size_t)layers->piece_rows * cv_entry_bytes(table);
    char *entries = cv_allocate(bytes, 1);
    if (entries)
        copy_rows(table, (uint8_t)lowest, entries);
    table->next_mark = (uint8_t)(lowest + 1);
    cv_piece_writer_start(&layers->writer, folder, step, entries, bytes);
    return COVEY_OK;
}

typedef struct receipt {
    int64_t rows;
    uint64_t checksum;
} receipt;

static covey_status add_layer(cv_layers *layers, const receipt *receipts, json_t *pieces)
{
    json_t *files = json_array();
    json_int_t rows = 0;
    int failed = 0;
    for (int w = 0; w < layers->table->group->workers; w++) {
        rows += receipts[w].rows;
        if (receipts[w].rows)
            failed |=
                json_array_append_new(files, json_string(cv_hex_of(receipts[w].checksum).text));
    }
    if (!layers->list)
        layers->list = json_array();
    failed |= json_array_append_new(layers->list,
                                    json_pack("{sI sI so}", "step", (json_int_t)layers->writer.step,
                                              "rows", rows, "files", files));
    failed |=
        json_object_set_new(pieces, layers->name,
                            json_pack("{ss so}", "table", cv_embedding_shape_of(layers->table).text,
                                      "layers", json_deep_copy(layers->list)));
    return failed ? cv_fail(COVEY_ERR_MEMORY, "out of memory for a manifest") : COVEY_OK;
}

covey_status cv_layers_end(cv_layers *layers, json_t *pieces)
{
    covey_group *group = layers->table->group;

    receipt mine = {layers->piece_rows, layers->writer.checksum};
    receipt *receipts = NULL;
    covey_status status = CV_NEW(receipts, (size_t)group->workers);
    CV_THEN(status, covey_group_allgather(group, &mine, sizeof mine, receipts));
    CV_THEN(status, add_layer(layers, receipts, pieces));
    free(receipts);
    return status;
}

void cv_layers_forget(cv_layers *layers)
{
    json_decref(layers->list);
    layers->list = NULL;
}

/* A layer's pieces are dealt to the workers, whose number may have changed. */
typedef struct reader {
    const covey_table *table;
    const char *folder;
    const json_t *layer;
    size_t file;
    cv_mapping piece;
    size_t at;
} reader;

static covey_status next_stored(void *context, size_t most, const char **entries, size_t *count)
{
    reader *self = context;
    const json_t *files = json_object_get(self->layer, "files");
    size_t entry_bytes = cv_entry_bytes(self->table);
    cv_mapping_release(&self->piece);
    while (self->at == self->piece.bytes && self->file < json_array_size(files)) {
        const char *checksum = json_string_value(json_array_get(files, self->file));
        self->file += (size_t)self->table->group->workers;
        self->at = 0;
        cv_mapping_close(&self->piece);
        CV_TRY(cv_piece_open(self->folder, json_integer_value(json_object_get(self->layer, "step")),
                             checksum ? checksum : "", &self->piece));
        if (self->piece.bytes % entry_bytes)
            return cv_fail(COVEY_ERR_INPUT, "%s: damaged: piece %s does not hold whole rows",
                           self->folder, checksum);
    }
    *count = CV_MIN((self->piece.bytes - self->at) / entry_bytes, most);
    *entries = *count ? self->piece.data + self->at : NULL;
    self->at += *count * entry_bytes;
    return COVEY_OK;
}

covey_status cv_layers_load(cv_layers *layers, const char *folder, const json_t *pieces)
{
    covey_table *table = layers->table;
    cv_layers_forget(layers);
    CV_TRY(cv_group_share_failure(table->group, cv_embedding_reset(table)));
    if (!folder)
        return COVEY_OK;
    const json_t *stored = json_object_get(pieces, layers->name);
    const char *shape = json_string_value(json_object_get(stored, "table"));
    if (!shape || strcmp(shape, cv_embedding_shape_of(table).text) != 0)
        return cv_fail(COVEY_ERR_MISMATCH,
                       "%s belongs to another run: \"%s\" was %s, and is now %s; go back to that, "
                       "or use a new folder",
                       folder, layers->name, shape ? shape : "no table",
                       cv_embedding_shape_of(table).text);
    const json_t *list = json_object_get(stored, "layers");
    if (!json_is_array(list) || json_array_size(list) > CV_MAX_LAYERS)
        return cv_fail(COVEY_ERR_INPUT, "%s: damaged: \"%s\" has no list of up to %d layers",
                       folder, layers->name, CV_MAX_LAYERS);
    for (size_t i = 0; i < json_array_size(list); i++) {
        reader job = {table, folder, json_array_get(list, i), (size_t)table->group->rank};
        covey_status status = cv_embedding_absorb(table, table->next_mark++, next_stored, &job);
        cv_mapping_close(&job.piece);
        CV_TRY(status == COVEY_ERR_RANGE
                   ? cv_fail(COVEY_ERR_INPUT, "%s: damaged: %s", folder, covey_last_error())
                   : status);
    }
    layers->list = json_deep_copy(list);
    return layers->list ? COVEY_OK : cv_fail(COVEY_ERR_MEMORY, "out of memory for a manifest");
}
