/* The order of an import's stages. */
#include "graph/import/import.h"

#include "graph/import/importer.h"

/* With types, a node list that is given none goes to the type that its first column names. */
static covey_status type_of_files(cv_importer *importer, const cv_node_files *files,
                                  const cv_frame *frame, int *type)
{
    int known = importer->node_type_count;
    if (files->type || !importer->typed) {
        CV_TRY(cv_import_node_type(importer, files->type ? files->type : "node", type));
        if (*type == known)
            cv_import_note(
                importer,
                "no edge type has the node type \"%s\"; is --node-type spelt as in --edge-type?",
                importer->nodes[*type].type);
        return COVEY_OK;
    }
    for (*type = 0; frame && *type < known; ++*type)
        if (cv_import_type_column(frame, importer->nodes[*type].type) ==
            cv_column_is_index(frame, 0))
            return COVEY_OK;
    *type = 0;
    if (importer->node_type_count == 1)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_ARGUMENT,
                   "%s: the graph has several node types; name this file's with --node-type",
                   files->path ? files->path : files->features);
}

static covey_status attach_files(cv_importer *importer, const cv_node_files *files, cv_frame *frame)
{
    int type;
    CV_TRY(type_of_files(importer, files, frame, &type));
    cv_node_import *nodes = &importer->nodes[type];
    if (nodes->files->path || nodes->files->features)
        return cv_fail(
            COVEY_ERR_ARGUMENT,
            "node type \"%s\" is given files twice; give each --nodes its own --node-type",
            nodes->type);
    nodes->files = files;
    return frame ? cv_import_node_list(importer, nodes, frame) : COVEY_OK;
}

static covey_status read_node_files(cv_importer *importer, const cv_node_files *files)
{
    cv_frame *frame = NULL;
    covey_status status =
        files->path ? cv_import_open_nodes(importer, files, true, &frame) : COVEY_OK;
    CV_THEN(status, attach_files(importer, files, frame));
    cv_frame_close(frame);
    return status;
}

static void note_unused_label_kind(const cv_importer *importer)
{
    for (int type = 0; type < importer->node_type_count; type++)
        if (importer->nodes[type].labels.count)
            return;
    if (importer->options->label_kind != CV_LABELS_AUTO)
        cv_import_note(importer, "--label-kind is given, but no column is taken for labels; name "
                                 "one with --label-column");
}

static covey_status import(cv_importer *importer)
{
    const cv_import_options *options = importer->options;
    int edge_types = (int)options->edge_count;
    for (size_t i = 0; i < options->node_count; i++)
        importer->typed |= options->nodes[i].type != NULL;
    /* The edge files name the node types, and the node lists then give those types' nodes. */
    for (int type = 0; type < edge_types; type++)
        CV_TRY(cv_import_open_edges(importer, type));
    for (size_t i = 0; i < options->node_count; i++)
        CV_TRY(read_node_files(importer, &options->nodes[i]));
    for (int type = 0; type < edge_types; type++)
        CV_TRY(cv_import_edges(importer, type));
    for (int type = 0; type < importer->node_type_count; type++) {
        CV_TRY(cv_import_feature_file(importer, &importer->nodes[type]));
        CV_TRY(cv_import_settle_nodes(importer, type));
    }
    note_unused_label_kind(importer);
    for (int type = 0; type < edge_types; type++)
        CV_TRY(cv_import_renumber_edges(importer, type));
    cv_graph_source source = {.nodes = importer->node_sources,
                              .node_type_count = importer->node_type_count,
                              .edges = importer->edge_sources,
                              .edge_type_count = edge_types,
                              .parts = options->parts,
                              .seed = options->seed,
                              .threads = (int)importer->reading.threads};
    return cv_graph_build(&source, &importer->staging);
}

static void free_importer(cv_importer *importer)
{
    for (int type = 0; type < COVEY_MAX_TYPES; type++) {
        cv_node_import *nodes = &importer->nodes[type];
        cv_names_free(&nodes->names);
        free(nodes->labels.data);
        free(nodes->label_sets.data);
        free(nodes->splits.data);
        free(nodes->times.data);
        free(nodes->row_of.data);
        free(nodes->feature_row_of.data);
        cv_node_features_free(&nodes->features);
        free(importer->edges[type].feature_columns.data);
        cv_frame_close(importer->edges[type].frame);
        cv_scratch_destroy(importer->edges[type].rows);
        cv_scratch_destroy(importer->edges[type].features);
        cv_scratch_destroy(importer->edges[type].splits);
    }
    cv_staging_end(&importer->staging);
    cv_arena_free(&importer->arena);
    free(importer);
}

covey_status cv_graph_import(const cv_import_options *options, const char *folder)
{
    if (options->edge_count < 1 || options->edge_count > COVEY_MAX_TYPES)
        return cv_fail(COVEY_ERR_ARGUMENT, "a graph takes 1 to %d edge files", COVEY_MAX_TYPES);
    cv_importer *importer;
    CV_TRY(CV_NEW(importer, 1));
    importer->options = options;
    importer->reading = options->reading;
    importer->reading.scratch_folder = importer->staging.folder;
    importer->reading.threads =
        options->reading.threads ? options->reading.threads : cv_cpu_cores();
    covey_status status = cv_staging_begin(folder, &importer->staging);
    CV_THEN(status, import(importer));
    free_importer(importer);
    return status;
}
