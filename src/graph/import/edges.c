/* Reads edge files into scratch files. */
#include "graph/import/importer.h"

#define AHEAD 16

/* An edge waits in its scratch file as two node numbers, which later become ids, and then its time
 * and weight if it has them. */
#define MAX_ROW_BYTES 20

static size_t row_bytes(bool has_times, bool has_weights)
{
    return 8 + (has_times ? 8 : 0) + (has_weights ? 4 : 0);
}

static covey_status read_back(void *context, uint64_t first, size_t count, cv_edge *edges)
{
    const cv_edge_import *import = context;
    const cv_edge_source *source = import->source;
    size_t bytes = row_bytes(source->has_times, source->has_weights);
    char rows[CV_EDGE_BLOCK * MAX_ROW_BYTES];
    CV_TRY(cv_scratch_read(import->rows, rows, count * bytes, first * bytes));
    for (size_t i = 0; i < count; i++) {
        const char *row = rows + i * bytes;
        memcpy(&edges[i].source, row, 4);
        memcpy(&edges[i].target, row + 4, 4);
        if (source->has_times)
            memcpy(&edges[i].time, row + 8, 8);
        if (source->has_weights)
            memcpy(&edges[i].weight, row + bytes - 4, 4);
    }
    return COVEY_OK;
}

static covey_status renumber_block(void *context, size_t block, int thread)
{
    (void)thread;
    const cv_edge_import *import = context;
    size_t bytes = row_bytes(import->source->has_times, import->source->has_weights);
    uint64_t first = (uint64_t)block * CV_EDGE_BLOCK;
    size_t count = (size_t)CV_MIN(import->source->count - first, CV_EDGE_BLOCK);
    uint32_t words[CV_EDGE_BLOCK * MAX_ROW_BYTES / 4];
    CV_TRY(cv_scratch_read(import->rows, words, count * bytes, first * bytes));
    for (size_t at = 0; at < count * bytes / 4; at += bytes / 4)
        for (size_t end = 0; end < 2; end++)
            words[at + end] = import->nodes[end]->ids[words[at + end]];
    return cv_scratch_write(import->rows, words, count * bytes, first * bytes);
}

covey_status cv_import_renumber_edges(cv_importer *importer, int type)
{
    cv_edge_import *import = &importer->edges[type];
    cv_pool *pool;
    CV_TRY(cv_pool_create((int)importer->reading.threads, &pool));
    covey_status status = cv_pool_run(
        pool, (import->source->count + CV_EDGE_BLOCK - 1) / CV_EDGE_BLOCK, renumber_block, import);
    cv_pool_destroy(pool);
    return status;
}

static covey_status choose_split_column(cv_edge_import *import)
{
    cv_frame *frame = import->frame;
    if (import->file->split_column)
        return cv_column_choose(frame, "--edge-split-column", import->file->split_column,
                                CV_NAMES(NULL), &import->split_column);
    import->split_column = cv_column_take(frame, cv_import_edge_split_column(frame));
    size_t unfit = cv_column_find(frame, CV_NAMES("split"));
    if (unfit != CV_NO_COLUMN) {
        cv_frame_note(frame, "not using %s, which holds other things than train, val and test",
                      cv_column_title(frame, unfit).text);
        frame->columns.data[unfit].use = CV_COLUMN_IGNORED;
    }
    return COVEY_OK;
}

static covey_status choose_columns(cv_edge_import *import)
{
    cv_frame *frame = import->frame;
    const cv_edge_file *file = import->file;
    CV_TRY(cv_column_locate(frame, "--time-column", file->time_column, CV_NAMES("timestamp"),
                            &import->time_column));
    CV_TRY(cv_column_locate(frame, "--weight-column", file->weight_column, CV_NAMES("weight"),
                            &import->weight_column));
    size_t used[] = {import->ends[0], import->ends[1], import->time_column, import->weight_column};
    for (size_t i = 0; i < CV_COUNT(used); i++)
        cv_column_take(frame, used[i]);
    CV_TRY(cv_columns_take(frame, "--edge-feature-columns", file->feature_columns, CV_COLUMN_READ,
                           &import->feature_columns));
    CV_TRY(choose_split_column(import));
    cv_import_note_unused(frame, "see --time-column, --weight-column and --edge-feature-columns");
    return COVEY_OK;
}

/* An edge whose ends have yet to get their numbers. */
typedef struct parsed_edge {
    uint64_t keys[2]; /* as from cv_name_key */
    int64_t time;
    float weight;
    cv_location at;
} parsed_edge;

/* What one thread has read. */
typedef struct piece {
    _Alignas(64) CV_VECTOR(parsed_edge) edges;
    cv_bytes names; /* those with hashed keys, end to end */
    cv_floats features;
    CV_VECTOR(uint8_t) splits;
    cv_bytes rows;
} piece;

typedef struct edge_reader {
    const cv_importer *importer;
    cv_edge_import *import;
    piece *pieces;
} edge_reader;

static covey_status take_key(const cv_cell *cell, cv_bytes *names, uint64_t *key)
{
    if (cell->type == CV_CELL_INTEGER && cell->integer >= 0 &&
        cell->integer <= CV_MOST_NUMBER_KEY) {
        *key = (uint64_t)cell->integer;
        return COVEY_OK;
    }
    const char *name = cv_cell_text(cell);
    *key = cv_name_key(name);
    return *key & CV_HASHED_KEY ? cv_bytes_append(names, name, strlen(name) + 1) : COVEY_OK;
}

static covey_status take_edge(void *context, size_t index, cv_frame *frame)
{
    const edge_reader *self = context;
    const cv_edge_import *import = self->import;
    piece *own = &self->pieces[index];
    parsed_edge edge = {.at = frame->at};
    for (int end = 0; end < 2; end++)
        CV_TRY(take_key(&frame->cells[import->ends[end]], &own->names, &edge.keys[end]));
    if (import->time_column != CV_NO_COLUMN)
        CV_TRY(cv_frame_time(frame, import->time_column, &edge.time));
    if (import->weight_column != CV_NO_COLUMN)
        CV_TRY(cv_frame_float(frame, import->weight_column, &edge.weight));
    if (edge.weight < 0)
        return cv_frame_refuse(frame, import->weight_column,
                               "is a negative weight; to import without weights, pass "
                               "--weight-column none");
    for (size_t i = 0; i < import->feature_columns.count; i++) {
        float value;
        CV_TRY(cv_frame_float(frame, import->feature_columns.data[i], &value));
        CV_TRY(CV_PUSH(own->features, value));
    }
    if (import->split_column != CV_NO_COLUMN) {
        uint8_t split;
        if (!cv_parse_split(cv_cell_text(&frame->cells[import->split_column]), &split))
            return cv_frame_refuse(frame, import->split_column,
                                   "is no split; write train, val, test or nothing, or pass "
                                   "--edge-split-column none");
        CV_TRY(CV_PUSH(own->splits, split));
    }
    return CV_PUSH(own->edges, edge);
}

/* Nodes are numbered in order of first appearance, so this is done in the order of the file. */
static covey_status number_edges(const edge_reader *self, piece *own, int64_t lines_before)
{
    cv_edge_import *import = self->import;
    cv_edge_source *source = import->source;
    size_t bytes = row_bytes(source->has_times, source->has_weights);
    const char *next_name = own->names.data;
    CV_TRY(CV_RESIZE(own->rows, own->edges.count * bytes));
    for (size_t i = 0; i < own->edges.count; i++) {
        const parsed_edge *edge = &own->edges.data[i];
        const parsed_edge *ahead = &own->edges.data[CV_MIN(i + AHEAD, own->edges.count - 1)];
        char *row = own->rows.data + i * bytes;
        for (size_t end = 0; end < 2; end++) {
            cv_node_import *nodes = import->nodes[end];
            const char *name = edge->keys[end] & CV_HASHED_KEY ? next_name : NULL;
            if (name)
                next_name += strlen(name) + 1;
            if (nodes->names.numbers.slots)
                cv_idmap_prefetch(&nodes->names.numbers, ahead->keys[end]);
            uint32_t number = cv_names_find_key(&nodes->names, edge->keys[end], name);
            if (number == CV_NO_NAME)
                CV_TRY(cv_import_node(
                    nodes, import->frame,
                    (cv_location){edge->at.path, edge->at.number + lines_before}, import->ends[end],
                    name ? name : cv_decimal_of((int64_t)edge->keys[end]).text,
                    !nodes->list_path || self->importer->options->add_missing_nodes, &number));
            memcpy(row + 4 * end, &number, 4);
        }
        if (source->has_times)
            memcpy(row + 8, &edge->time, 8);
        if (source->has_weights)
            memcpy(row + bytes - 4, &edge->weight, 4);
    }
    source->count += own->edges.count;
    if (import->features)
        CV_TRY(cv_scratch_append(import->features, own->features.data,
                                 own->features.count * sizeof(float)));
    for (size_t i = 0; i < own->splits.count; i++)
        import->has_split_edge |= own->splits.data[i] != COVEY_SPLIT_NONE;
    if (own->splits.count)
        CV_TRY(cv_scratch_append(import->splits, own->splits.data, own->splits.count));
    return cv_scratch_append(import->rows, own->rows.data, own->rows.count);
}

static covey_status end_piece(void *context, size_t index, bool is_kept, int64_t lines_before)
{
    const edge_reader *self = context;
    piece *own = &self->pieces[index];
    CV_TRY(is_kept ? number_edges(self, own, lines_before) : COVEY_OK);
    own->edges.count = own->names.count = own->features.count = own->splits.count = 0;
    return COVEY_OK;
}

/* A first row of text that might be a header is one if the node lists know neither name. */
static covey_status pass_unnamed_header(cv_edge_import *import)
{
    cv_frame *frame = import->frame;
    if (!frame->layout.header_guessed)
        return COVEY_OK;
    bool unknown = true;
    for (int end = 0; end < 2; end++)
        unknown &= import->nodes[end]->list_path &&
                   cv_names_find(&import->nodes[end]->names,
                                 cv_frame_early(frame, 0, import->ends[end])->text) == CV_NO_NAME;
    if (unknown || !import->nodes[0]->list_path)
        cv_frame_note(frame, "taking the first row as %s; --header changes that",
                      unknown ? "a header" : "an edge");
    return unknown ? cv_frame_next(frame, &(bool){false}) : COVEY_OK;
}

static covey_status read_edges(const cv_importer *importer, cv_edge_import *import)
{
    size_t threads = (size_t)importer->reading.threads;
    edge_reader self = {importer, import};
    CV_TRY(pass_unnamed_header(import));
    CV_TRY(CV_NEW(self.pieces, threads));
    covey_status status =
        cv_frame_scan(import->frame, &(cv_scan){&self, threads, take_edge, end_piece});
    for (piece *own = self.pieces; own < self.pieces + threads; own++) {
        free(own->edges.data);
        free(own->names.data);
        free(own->features.data);
        free(own->splits.data);
        free(own->rows.data);
    }
    free(self.pieces);
    return status;
}

static covey_status keep_splits(cv_edge_import *import)
{
    const void *splits = NULL;
    if (import->has_split_edge)
        CV_TRY(cv_scratch_map(import->splits, &splits));
    else if (import->splits)
        cv_frame_note(import->frame, "not using %s, which puts no edge in a split",
                      cv_column_title(import->frame, import->split_column).text);
    import->source->splits = splits;
    return COVEY_OK;
}

covey_status cv_import_edges(cv_importer *importer, int type)
{
    cv_edge_import *import = &importer->edges[type];
    cv_edge_source *source = import->source;
    const void *features = NULL;
    CV_TRY(choose_columns(import));
    source->has_times = import->time_column != CV_NO_COLUMN;
    source->has_weights = import->weight_column != CV_NO_COLUMN;
    CV_TRY(cv_scratch_create(importer->staging.folder, &import->rows));
    if (import->feature_columns.count)
        CV_TRY(cv_scratch_create(importer->staging.folder, &import->features));
    if (import->split_column != CV_NO_COLUMN)
        CV_TRY(cv_scratch_create(importer->staging.folder, &import->splits));
    CV_TRY(read_edges(importer, import));
    CV_TRY(keep_splits(import));
    cv_frame_note_times(import->frame, import->time_column);
    cv_frame_close(import->frame);
    import->frame = NULL;
    if (import->features)
        CV_TRY(cv_scratch_map(import->features, &features));
    source->features = features;
    source->feature_count = (int)import->feature_columns.count;
    source->undirected = importer->options->undirected;
    source->drop_repeats = source->undirected && !source->has_times && !source->has_weights &&
                           !features && !source->splits;
    source->read = read_back;
    source->context = import;
    return cv_scratch_flush(import->rows);
}
