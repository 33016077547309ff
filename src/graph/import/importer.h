/* What the stages of an import share. */
#ifndef CV_GRAPH_IMPORT_IMPORTER_H
#define CV_GRAPH_IMPORT_IMPORTER_H

#include "graph/import/features.h"
#include "graph/import/options.h"
#include "graph/write/build.h"

/* While files are read, a node goes by its number: its order of first appearance. */
typedef struct cv_node_import {
    const char *type;
    const cv_node_files *files; /* never NULL */
    const char *list_path;      /* NULL unless there is a node list */
    const char *id_name;        /* that node list's names for its columns */
    const char *label_name;
    size_t listed; /* the nodes that it lists */
    cv_names names;
    uint32_t *ids; /* by number, once the ids are settled */

    /* The node list's rows. The arrays after `row_of` are by row, and any of them may be empty. */
    cv_uint32s row_of; /* by number */
    CV_VECTOR(uint8_t) splits;
    cv_int64s times;
    cv_floats labels;      /* as in cv_labels; LIBSVM's are by row of features */
    cv_uint32s label_sets; /* as in cv_label_sets; `labels` then only tells who has any */
    bool are_labels_libsvms;
    bool are_labels_quantities;

    cv_node_features features; /* its schema also has the classes */
    cv_uint32s feature_row_of; /* by number; empty unless a file of features has ids */
    bool features_by_position; /* they come from a file of their own, without ids */
} cv_node_import;

typedef struct cv_edge_import {
    const cv_edge_file *file;
    const char *header_names[32];
    cv_frame *frame;
    size_t ends[2]; /* the source's and the target's columns */
    size_t time_column;
    size_t weight_column;
    size_t split_column;
    cv_uint32s feature_columns;
    cv_node_import *nodes[2];
    cv_edge_source *source;
    cv_scratch *rows;
    cv_scratch *features;
    cv_scratch *splits;
    bool has_split_edge; /* some edge is in a split */
} cv_edge_import;

typedef struct cv_importer {
    const cv_import_options *options;
    cv_staging staging;
    cv_reading reading;
    cv_arena arena;
    bool typed;
    int node_type_count;
    cv_node_import nodes[COVEY_MAX_TYPES];
    cv_node_source node_sources[COVEY_MAX_TYPES];
    cv_edge_import edges[COVEY_MAX_TYPES];
    cv_edge_source edge_sources[COVEY_MAX_TYPES];
} cv_importer;

#define CV_ID_NAMES "id", "node_id", "node", "vertex_id", "vertex", "nid"

#define cv_import_note(importer, ...) cv_note((importer)->reading.note, NULL, __VA_ARGS__)
/* Notes the columns that are still free. */
void cv_import_note_unused(const cv_frame *frame, const char *advice);
/* The column named for a node type, as movieId or movie is, or CV_NO_COLUMN. */
size_t cv_import_type_column(const cv_frame *frame, const char *type);
/* Finds the node type of this name, or adds it. */
covey_status cv_import_node_type(cv_importer *importer, const char *name, int *type);
/* The number of the node that the row at `at` names in `column`, which is added if `may_add`. */
covey_status cv_import_node(cv_node_import *nodes, const cv_frame *frame, cv_location at,
                            size_t column, const char *name, bool may_add, uint32_t *number);

/* Opens one of the two files of `files`. */
covey_status cv_import_open_nodes(const cv_importer *importer, const cv_node_files *files,
                                  bool is_list, cv_frame **frame);
covey_status cv_import_node_list(cv_importer *importer, cv_node_import *nodes, cv_frame *frame);
covey_status cv_import_feature_file(cv_importer *importer, cv_node_import *nodes);
/* Opens an edge file and settles its types; then reads it. */
covey_status cv_import_open_edges(cv_importer *importer, int type);
covey_status cv_import_edges(cv_importer *importer, int type);
/* Once the nodes are settled. */
covey_status cv_import_renumber_edges(cv_importer *importer, int type);
/* Opens `import->file`, and chooses the columns of the two ends. A row that has the names
 * of their types is a header. */
covey_status cv_import_open_ends(cv_edge_import *import, const cv_reading *reading,
                                 const char *const types[2]);
/* Columns named for the two types, as userId and movie are, are the ends wherever they stand. */
void cv_import_follow_type_names(cv_edge_import *import, const char *source, const char *target);
/* The free column named "split" if its first rows hold only splits, or CV_NO_COLUMN. */
size_t cv_import_edge_split_column(const cv_frame *frame);
/* Settles a type's ids and fills its entry of node_sources. */
covey_status cv_import_settle_nodes(cv_importer *importer, int type);

#endif
