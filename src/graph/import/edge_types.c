/* Opens edge files, and finds their ends and types. */
#include "graph/import/importer.h"

#include <libgen.h>

#define SOURCE_NAMES                                                                               \
    "src", "source", "from", "src_id", "source_id", "from_id", "source_node", "from_node_id"
#define TARGET_NAMES                                                                               \
    "dst", "target", "to", "dest", "destination", "dst_id", "target_id", "to_id", "target_node",   \
        "to_node_id"
#define OTHER_NAMES                                                                                \
    "node_1", "node_2", "node_a", "node_b", "id_1", "id_2", "weight", "timestamp", "user_id",      \
        "item_id", "split"

size_t cv_import_edge_split_column(const cv_frame *frame)
{
    size_t column = cv_column_find(frame, CV_NAMES("split"));
    for (size_t row = 0; column != CV_NO_COLUMN && row < frame->early_count; row++)
        if (!cv_parse_split(cv_cell_text(cv_frame_early(frame, row, column)), &(uint8_t){0}))
            return CV_NO_COLUMN;
    return column;
}

static bool has_other_use(const cv_edge_import *import, size_t column)
{
    const cv_edge_file *file = import->file;
    const char *uses[] = {"timestamp",          "weight",          "edge_id",
                          column ? NULL : "id", file->time_column, file->weight_column,
                          file->split_column};
    if (file->split_column &&
        strcmp(file->split_column, cv_decimal_of((int64_t)column + 1).text) == 0)
        return true;
    for (size_t i = 0; i < CV_COUNT(uses); i++)
        if (cv_column_find(import->frame, CV_NAMES(uses[i])) == column)
            return true;
    return column == cv_import_edge_split_column(import->frame) ||
           cv_column_is_index(import->frame, column) || !cv_column_is_free(import->frame, column);
}

static covey_status choose_ends(cv_edge_import *import)
{
    const cv_frame *frame = import->frame;
    if (frame->columns.count < 2)
        return cv_frame_fail_at(
            frame, frame->early_locations[0],
            "an edge needs two node ids, parted by a comma, semicolon, tab, bar or blank");
    if (import->file->end_columns) {
        cv_uint32s picked = {0};
        covey_status status =
            cv_columns_pick(frame, "--edge-columns", import->file->end_columns, &picked);
        if (status == COVEY_OK && picked.count != 2)
            status = cv_fail(COVEY_ERR_ARGUMENT, "--edge-columns takes two columns: SOURCE,TARGET");
        for (size_t i = 0; status == COVEY_OK && i < 2; i++)
            import->ends[i] = picked.data[i];
        free(picked.data);
        return status;
    }
    import->ends[0] = cv_column_find(frame, CV_NAMES(SOURCE_NAMES));
    import->ends[1] = cv_column_find(frame, CV_NAMES(TARGET_NAMES));
    if (import->ends[0] != CV_NO_COLUMN && import->ends[1] != CV_NO_COLUMN)
        return COVEY_OK;
    size_t found = 0;
    for (size_t c = 0; c < frame->columns.count && found < 2; c++)
        if (frame->columns.count - c == 2 - found || !has_other_use(import, c))
            import->ends[found++] = c;
    return COVEY_OK;
}

covey_status cv_import_open_ends(cv_edge_import *import, const cv_reading *reading,
                                 const char *const types[2])
{
    static const char *const usual[] = {SOURCE_NAMES, TARGET_NAMES, OTHER_NAMES};
    _Static_assert(CV_COUNT(usual) + 2 < CV_COUNT(import->header_names), "there is room");
    const char **names = memcpy(import->header_names, usual, sizeof usual);
    memcpy(names + CV_COUNT(usual), types, 2 * sizeof *types);
    CV_TRY(cv_frame_open(import->file->path, reading,
                         (cv_expectation){.names = names, .has_edges = true}, &import->frame));
    CV_TRY(cv_columns_ignore(import->frame, import->file->ignored_columns));
    return choose_ends(import);
}

void cv_import_follow_type_names(cv_edge_import *import, const char *source, const char *target)
{
    size_t ends[] = {cv_import_type_column(import->frame, source),
                     cv_import_type_column(import->frame, target)};
    if (!import->file->end_columns && ends[0] != CV_NO_COLUMN && ends[1] != CV_NO_COLUMN &&
        ends[0] != ends[1])
        memcpy(import->ends, ends, sizeof ends);
}

/* The kind of thing that a column such as userId or movie_id names, if it is a well-known one. */
static const char *entity_of(const char *column, const char *ending)
{
    static const char *const entities[] = {"user", "customer", "movie",  "item",  "product",
                                           "book", "song",     "author", "paper", "business"};
    for (size_t i = 0; i < CV_COUNT(entities); i++) {
        char name[32];
        snprintf(name, sizeof name, "%s%s", entities[i], ending);
        if (cv_names_match(column, name))
            return entities[i];
    }
    return NULL;
}

/* These two set the source's, the edge's and the target's type names. */
static covey_status parse_type(cv_importer *importer, const char *given, const char **names)
{
    char *text;
    CV_TRY(CV_ARENA_COPY(&importer->arena, text, given));
    for (int i = 0; i < 3; i++)
        names[i] = strsep(&text, ":");
    if (text || !names[2] || !names[0][0] || !names[1][0] || !names[2][0])
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "--edge-type is \"%s\"; write SOURCE:NAME:TARGET, as in user:rates:movie",
                       given);
    importer->typed |= strcmp(names[0], names[2]) != 0;
    return COVEY_OK;
}

static covey_status guess_types(cv_importer *importer, const cv_edge_import *import,
                                const char **names)
{
    char *text;
    names[0] = entity_of(cv_column_name(import->frame, import->ends[0]), "id");
    names[2] = entity_of(cv_column_name(import->frame, import->ends[1]), "id");
    bool two_types = names[0] && names[2] && names[0] != names[2];
    const cv_import_options *options = importer->options;
    const char *only = options->node_count == 1 ? options->nodes[0].type : NULL;
    if (!two_types && options->node_count > 1)
        return cv_fail(COVEY_ERR_ARGUMENT, "%s: the graph has several node types; add --edge-type",
                       import->file->path);
    if (!two_types)
        names[0] = names[2] = only ? only : "node";
    const char *words[] = {entity_of(cv_column_name(import->frame, import->ends[0]), ""),
                           entity_of(cv_column_name(import->frame, import->ends[1]), "")};
    if (words[0] && words[1] && words[0] != words[1])
        cv_frame_note(import->frame,
                      "taking both ends as one type of node; for two, pass --edge-type %s:edge:%s",
                      words[0], words[1]);
    names[1] = "edge";
    if (two_types || options->edge_count > 1) {
        CV_TRY(CV_ARENA_COPY(&importer->arena, text, import->frame->name));
        /* Part files that a pattern matches go by their folder. */
        text = strpbrk(text, "*?") && strchr(text, '/') ? dirname(text) : text;
        text = basename(text);
        names[1] = strsep(&text, ".");
        cv_import_note(importer, "%s: taking the edges as %s:%s:%s; --edge-type changes that",
                       import->frame->name, names[0], names[1], names[2]);
    }
    importer->typed |= two_types;
    return COVEY_OK;
}

covey_status cv_import_open_edges(cv_importer *importer, int type)
{
    cv_edge_import *import = &importer->edges[type];
    cv_edge_source *source = &importer->edge_sources[type];
    const char *names[3] = {"user", NULL, "item"};
    import->file = &importer->options->edges[type];
    import->source = source;
    if (import->file->type)
        CV_TRY(parse_type(importer, import->file->type, names));
    CV_TRY(cv_import_open_ends(import, &importer->reading, (const char *[]){names[0], names[2]}));
    if (!import->file->type)
        CV_TRY(guess_types(importer, import, names));
    cv_import_follow_type_names(import, names[0], names[2]);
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
                           import->frame->name, names[0], names[1], names[2]);
    return COVEY_OK;
}
