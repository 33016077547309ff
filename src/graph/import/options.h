/* The files of an import, and how to read them. The caller owns all of it. */
#ifndef CV_GRAPH_IMPORT_OPTIONS_H
#define CV_GRAPH_IMPORT_OPTIONS_H

#include "ingest/ingest.h"

/* In these two, NULL leaves a choice to the importer. */

typedef struct cv_node_files {
    const char *path; /* of the node list */
    const char *features;
    const char *type;
    const char *id_column;
    const char *label_column;
    const char *time_column;
    const char *split_column;
    const char *feature_columns;
    const char *text_columns;
    const char *ignored_columns;
    const char *ignored_features; /* in the file of features */
} cv_node_files;

typedef struct cv_edge_file {
    const char *path;
    const char *type; /* SOURCE:NAME:TARGET */
    const char *end_columns;
    const char *time_column;
    const char *weight_column;
    const char *split_column;
    const char *feature_columns;
    const char *ignored_columns;
} cv_edge_file;

typedef struct cv_import_options {
    const cv_node_files *nodes;
    size_t node_count;
    const cv_edge_file *edges;
    size_t edge_count;
    bool undirected;
    bool add_missing_nodes;
    cv_reading reading;
    int label_kind;            /* a cv_label_kind */
    bool keeps_na;             /* as in cv_schema */
    const char *missing_label; /* the only word for no label; NULL for the usual ones */
    int64_t first_id;          /* of the first row of features; -1 to tell from the edges */
    int64_t index_base;        /* of LIBSVM files; -1 to tell from each */
    int64_t feature_count;     /* of LIBSVM files; 0 to tell from each */
    int parts;
    uint64_t seed;
} cv_import_options;

#endif
