/* What a training file showed about its columns and labels. It is stored with the model, so that
 * other files are read the same way. */
#ifndef CV_INGEST_SCHEMA_H
#define CV_INGEST_SCHEMA_H

#include "ingest/columns.h"

#define CV_MAX_CATEGORIES ((size_t)1 << 24) /* so that a float holds their numbers */
#define CV_MAX_LABELS ((size_t)1 << 16)

typedef struct cv_field {
    const char *name; /* empty without a header */
    size_t position;  /* in the training file, or CV_NO_COLUMN */
    cv_kind kind;     /* a time is read as Unix seconds, and text as its category's number */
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

    bool keeps_na; /* words such as NA are categories like any other */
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

/* Earlier releases kept the blanks inside quotes. A model whose categories show that goes on so. */
bool cv_schema_has_padding(const cv_schema *schema);

#endif
