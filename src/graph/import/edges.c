/* Reads edge files into scratch files. */
#include "graph/import/importer.h"

#define SOURCE_NAMES                                                                               \
    "src", "source", "from", "src_id", "source_id", "from_id", "source_node", "from_node_id"
#define TARGET_NAMES                                                                               \
    "dst", "target", "to", "dest", "destination", "dst_id", "target_id", "to_id", "target_node",   \
        "to_node_id"
#define OTHER_NAMES                                                                                \
    "node_1", "node_2", "node_a", "node_b", "id_1", "id_2", "weight", "timestamp", "user_id",      \
        "item_id"

/* An edge waits in its scratch file as two node numbers, then its time and weight if it has them.
 */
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
        uint32_t numbers[2];
        memcpy(numbers, row, sizeof numbers);
        edges[i].source = import->nodes[0]->ids[numbers[0]];
        edges[i].target = import->nodes[1]->ids[numbers[1]];
        if (source->has_times)
            memcpy(&edges[i].time, row + 8, 8);
        if (source->has_weights)
            memcpy(&edges[i].weight, row + bytes - 4, 4);
    }
    return COVEY_OK;
}

static bool has_other_use(const cv_edge_import *import, size_t column)
{
    const cv_edge_file *file = import->file;
    const char *uses[] = {"timestamp",          "weight",          "edge_id",
                          column ? NULL : "id", file->time_column, file->weight_column};
    for (size_t i = 0; i < CV_COUNT(uses); i++)
        if (cv_csv_find(import->csv, CV_NAMES(uses[i])) == column)
            return true;
    return cv_csv_is_index(import->csv, column);
}

static covey_status choose_ends(cv_edge_import *import)
{
    const cv_csv *csv = import->csv;
    if (csv->layout.width < 2)
        return cv_fail_at(
            import->file->path, csv->first_line,
            "an edge needs two node ids, parted by a comma, semicolon, tab, bar or blank");
    if (import->file->end_columns) {
        cv_uint32s picked = {0};
        covey_status status =
            cv_csv_pick_list(csv, "--edge-columns", import->file->end_columns, &picked);
        if (status == COVEY_OK && picked.count != 2)
            status = cv_fail(COVEY_ERR_ARGUMENT, "--edge-columns takes two columns: SOURCE,TARGET");
        for (size_t i = 0; status == COVEY_OK && i < 2; i++)
            import->ends[i] = picked.data[i];
        free(picked.data);
        return status;
    }
    import->ends[0] = cv_csv_find(csv, CV_NAMES(SOURCE_NAMES));
    import->ends[1] = cv_csv_find(csv, CV_NAMES(TARGET_NAMES));
    if (import->ends[0] != CV_NO_COLUMN && import->ends[1] != CV_NO_COLUMN)
        return COVEY_OK;
    size_t found = 0;
    for (size_t c = 0; c < csv->layout.width && found < 2; c++)
        if (csv->layout.width - c == 2 - found || !has_other_use(import, c))
            import->ends[found++] = c;
    return COVEY_OK;
}

covey_status cv_import_open_ends(cv_edge_import *import, cv_header header)
{
    cv_header_hints hints = {.header = header,
                             .names = CV_NAMES(SOURCE_NAMES, TARGET_NAMES, OTHER_NAMES)};
    CV_TRY(cv_csv_open_path(import->file->path, &hints, &import->csv));
    return choose_ends(import);
}

/* Columns named for the two types, as userId and movie are, are the ends wherever they stand. */
static void follow_type_names(cv_edge_import *import, const char *source, const char *target)
{
    size_t ends[] = {cv_import_type_column(import->csv, source),
                     cv_import_type_column(import->csv, target)};
    if (!import->file->end_columns && ends[0] != CV_NO_COLUMN && ends[1] != CV_NO_COLUMN &&
        ends[0] != ends[1])
        memcpy(import->ends, ends, sizeof ends);
}

/* The kind of thing that a column such as userId or movie_id names, if it is a well-known one. */
static const char *entity_of(const char *column)
{
    static const char *const entities[] = {"user", "customer", "movie",  "item",  "product",
                                           "book", "song",     "author", "paper", "business"};
    for (size_t i = 0; i < CV_COUNT(entities); i++) {
        char name[32];
        snprintf(name, sizeof name, "%sid", entities[i]);
        if (cv_names_match(column, name))
            return entities[i];
    }
    return NULL;
}

/* Sets the source's, the edge's and the target's type names. */
static covey_status name_types(cv_importer *importer, const cv_edge_import *import,
                               const char **names)
{
    const char *given = import->file->type;
    char *text;
    if (given) {
        CV_TRY(CV_ARENA_COPY(&importer->arena, text, given));
        for (int i = 0; i < 3; i++)
            names[i] = strsep(&text, ":");
        if (text || !names[2] || !names[0][0] || !names[1][0] || !names[2][0])
            return cv_fail(
                COVEY_ERR_ARGUMENT,
                "--edge-type is \"%s\"; write SOURCE:NAME:TARGET, as in user:rates:movie", given);
        importer->typed |= strcmp(names[0], names[2]) != 0;
        return COVEY_OK;
    }
    names[0] = entity_of(cv_csv_name(import->csv, import->ends[0]));
    names[2] = entity_of(cv_csv_name(import->csv, import->ends[1]));
    bool two_types = names[0] && names[2] && names[0] != names[2];
    const cv_import_options *options = importer->options;
    const char *only = options->node_count == 1 ? options->nodes[0].type : NULL;
    if (!two_types && options->node_count > 1)
        return cv_fail(COVEY_ERR_ARGUMENT, "%s: the graph has several node types; add --edge-type",
                       import->file->path);
    if (!two_types)
        names[0] = names[2] = only ? only : "node";
    names[1] = "edge";
    if (two_types || options->edge_count > 1) {
        const char *slash = strrchr(import->file->path, '/');
        CV_TRY(CV_ARENA_COPY(&importer->arena, text, slash ? slash + 1 : import->file->path));
        names[1] = strsep(&text, ".");
        cv_import_note(importer, "%s: taking the edges as %s:%s:%s; --edge-type changes that",
                       import->file->path, names[0], names[1], names[2]);
    }
    importer->typed |= two_types;
    return COVEY_OK;
}

covey_status cv_import_open_edges(cv_importer *importer, int type)
{
    cv_edge_import *import = &importer->edges[type];
    cv_edge_source *source = &importer->edge_sources[type];
    const char *names[3];
    import->file = &importer->options->edges[type];
    import->source = source;
    CV_TRY(cv_import_open_ends(import, importer->options->header));
    CV_TRY(name_types(importer, import, names));
    follow_type_names(import, names[0], names[2]);
    source->name = names[1];
    CV_TRY(cv_import_node_type(importer, names[0], &source->source));
    CV_TRY(cv_import_node_type(importer, names[2], &source->target));
    import->nodes[0] = &importer->nodes[source->source];
    import->nodes[1] = &importer->nodes[source->target];
    for (const cv_edge_source *other = importer->edge_sources; other < source; other++)
        if (strcmp(other->name, source->name) == 0 && other->source == source->source &&
            other->target == source->target)
            return cv_fail(COVEY_ERR_ARGUMENT,
                           "%s: edge type %s:%s:%s is given twice; join the files, or name another "
                           "with --edge-type",
                           import->file->path, names[0], names[1], names[2]);
    return COVEY_OK;
}

static covey_status choose_column(const cv_csv *csv, const char *flag, const char *given,
                                  const char *usual_name, size_t *column)
{
    *column = given ? CV_NO_COLUMN : cv_csv_find(csv, CV_NAMES(usual_name));
    return given && strcmp(given, "none") != 0 ? cv_csv_pick(csv, flag, given, column) : COVEY_OK;
}

static covey_status choose_columns(cv_importer *importer, cv_edge_import *import)
{
    const cv_csv *csv = import->csv;
    const cv_edge_file *file = import->file;
    CV_TRY(
        choose_column(csv, "--time-column", file->time_column, "timestamp", &import->time_column));
    CV_TRY(choose_column(csv, "--weight-column", file->weight_column, "weight",
                         &import->weight_column));
    if (file->feature_columns)
        CV_TRY(cv_csv_pick_list(csv, "--edge-feature-columns", file->feature_columns,
                                &import->feature_columns));
    bool *used;
    CV_TRY(CV_ARENA_NEW(&importer->arena, used, csv->layout.width));
    for (size_t c = 0; c < csv->layout.width; c++)
        used[c] = c == import->ends[0] || c == import->ends[1] || c == import->time_column ||
                  c == import->weight_column;
    for (size_t i = 0; i < import->feature_columns.count; i++)
        used[import->feature_columns.data[i]] = true;
    cv_import_note_unused(importer, csv, used,
                          "see --time-column, --weight-column and --edge-feature-columns");
    return COVEY_OK;
}

static covey_status read_row(const cv_importer *importer, cv_edge_import *import)
{
    cv_csv *csv = import->csv;
    uint32_t numbers[2];
    for (int end = 0; end < 2; end++) {
        cv_node_import *nodes = import->nodes[end];
        bool may_add = !nodes->list_path || importer->options->add_missing_nodes;
        CV_TRY(cv_import_node(nodes, csv, import->ends[end], may_add, &numbers[end]));
    }
    CV_TRY(cv_scratch_append(import->rows, numbers, sizeof numbers));
    if (import->time_column != CV_NO_COLUMN) {
        int64_t time;
        CV_TRY(cv_csv_time(csv, import->time_column, &time));
        CV_TRY(cv_scratch_append(import->rows, &time, sizeof time));
    }
    if (import->weight_column != CV_NO_COLUMN) {
        float weight;
        CV_TRY(cv_csv_float(csv, import->weight_column, &weight));
        if (weight < 0)
            return cv_csv_fail(csv,
                               "the weight %g is negative; to import without weights, pass "
                               "--weight-column none",
                               (double)weight);
        CV_TRY(cv_scratch_append(import->rows, &weight, sizeof weight));
    }
    return cv_import_floats(csv, &import->feature_columns, import->features);
}

/* A first row of text that might be a header is one if the node lists know neither name. */
static bool is_unnamed_header(const cv_importer *importer, const cv_edge_import *import)
{
    const cv_csv *csv = import->csv;
    if (!csv->layout.header_guessed || csv->row.line != csv->first_line)
        return false;
    bool unknown = true;
    for (int end = 0; end < 2; end++)
        unknown &= import->nodes[end]->list_path &&
                   cv_names_find(&import->nodes[end]->names, cv_csv_text(csv, import->ends[end])) ==
                       CV_NO_NAME;
    if (unknown || !import->nodes[0]->list_path)
        cv_import_note(importer, "%s: taking the first row as %s; --header changes that",
                       import->file->path, unknown ? "a header" : "an edge");
    return unknown;
}

covey_status cv_import_edges(cv_importer *importer, int type)
{
    cv_edge_import *import = &importer->edges[type];
    cv_edge_source *source = &importer->edge_sources[type];
    CV_TRY(choose_columns(importer, import));
    CV_TRY(cv_scratch_create(importer->staging.folder, &import->rows));
    if (import->feature_columns.count)
        CV_TRY(cv_scratch_create(importer->staging.folder, &import->features));
    for (;;) {
        bool found;
        CV_TRY(cv_csv_next(import->csv, &found));
        if (!found)
            break;
        if (source->count == 0 && is_unnamed_header(importer, import))
            continue;
        CV_TRY(read_row(importer, import));
        source->count++;
    }
    cv_csv_note(import->csv, importer->options->note);
    const void *features = NULL;
    if (import->features)
        CV_TRY(cv_scratch_map(import->features, &features));
    source->features = features;
    source->feature_count = (int)import->feature_columns.count;
    source->has_times = import->time_column != CV_NO_COLUMN;
    source->has_weights = import->weight_column != CV_NO_COLUMN;
    source->undirected = importer->options->undirected;
    source->drop_repeats =
        source->undirected && !source->has_times && !source->has_weights && !features;
    source->read = read_back;
    source->context = import;
    return COVEY_OK;
}
