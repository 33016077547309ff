/* What a training file showed about its columns and labels. It is stored with the model, so that
 * other files are read the same way. */
#ifndef CV_TRAIN_DATA_SCHEMA_H
#define CV_TRAIN_DATA_SCHEMA_H

#include "ingest/ingest.h"
#include "io/io.h"

#define CV_MAX_ROW_WIDTH ((size_t)1 << 25)
#define CV_MAX_CATEGORIES ((size_t)1 << 24) /* so that a float holds their numbers */
#define CV_MAX_LABELS ((size_t)1 << 16)

typedef enum cv_field_kind {
    CV_FIELD_EMPTY, /* no row had a value */
    CV_FIELD_NUMBER,
    CV_FIELD_TIME, /* dates, as Unix seconds */
    CV_FIELD_TEXT  /* as the number of a category */
} cv_field_kind;

typedef struct cv_field {
    const char *name; /* empty without a header */
    size_t position;  /* in the training file, or CV_NO_COLUMN */
    cv_field_kind kind;
    cv_names categories;
} cv_field;

typedef enum cv_role {
    CV_ROLE_LABEL,
    CV_ROLE_WEIGHT,
    CV_ROLE_GROUP,
    CV_ROLES
} cv_role;

/* Starts zeroed. A row's nonzeros have the indices of a LIBSVM file as written, and otherwise the
 * numbers of the fields. A field that is missing has no nonzero. */
typedef struct cv_schema {
    bool is_libsvm;
    uint32_t index_base;
    size_t width; /* the indices are below this */

    size_t file_columns;
    CV_VECTOR(cv_field) fields;
    cv_field roles[CV_ROLES];

    /* In rising order, as numbers if all are. There are none if the labels are quantities. */
    CV_VECTOR(const char *) classes;
    cv_arena arena;
} cv_schema;

void cv_schema_free(cv_schema *schema);

/* The schema as JSON, in a text that lasts as long as the schema does. */
covey_status cv_schema_describe(cv_schema *schema, const char **text);
/* Fails with COVEY_ERR_INPUT, naming `path`, if the text is malformed. */
covey_status cv_schema_parse(const char *text, const char *path, cv_schema *schema);

typedef enum cv_label_use {
    CV_LABELS_AUTO,
    CV_LABELS_CLASSES,
    CV_LABELS_NUMBERS
} cv_label_use;

/* How to read a file of rows. */
typedef struct cv_read_options {
    int header; /* a cv_header */
    const char *scratch_folder;
    covey_warn_fn *note; /* told of each guess, and of whatever is left out */
    bool (*is_stopped)(void);

    /* For a training file. NULL leaves a choice to the reader. */
    const char *role_columns[CV_ROLES];
    const char *feature_columns;
    const char *text_columns;
    int64_t index_base; /* -1 to tell from the file */
    cv_label_use labels;
    size_t most_numeric_classes; /* with more different numbers, automatic labels are quantities */
} cv_read_options;

#endif
