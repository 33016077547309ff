#include "rows.h"

#include "console.h"
#include "signals.h"

void row_flags(cv_read_options *options, flag *table)
{
    *options = (cv_read_options){.note = say_note, .is_stopped = stop_was_asked, .index_base = -1};
    const flag flags[ROW_FLAGS] = {
        {"--label-column", "NAME", FLAG_TEXT, &options->role_columns[CV_ROLE_LABEL],
         "(label, class, target or y, or else the last)"},
        {"--feature-columns", "LIST", FLAG_TEXT, &options->feature_columns, "(all the others)"},
        {"--text-columns", "LIST", FLAG_TEXT, &options->text_columns,
         "read these as categories even if they hold numbers"},
        {"--header", "auto|yes|no", FLAG_CHOICE, &options->header,
         "whether text has a header (auto)"},
        {"--index-base", "0|1", FLAG_INTEGER, &options->index_base,
         "the first LIBSVM index (1, unless the file uses 0)", 0, 1},
        {0}};
    memcpy(table, flags, sizeof flags);
}

void describe_rows(const char *path, const cv_schema *schema, size_t rows)
{
    char texts[64] = "";
    char labels[200] = "quantities as labels";
    size_t text_fields = 0;
    size_t classes = schema->classes.count;
    for (size_t i = 0; i < schema->fields.count; i++)
        text_fields += schema->fields.data[i].kind == CV_FIELD_TEXT;
    if (text_fields)
        snprintf(texts, sizeof texts, " (%zu of text)", text_fields);
    if (classes)
        snprintf(labels, sizeof labels, "%zu classes, \"%.40s\" %s \"%.40s\"", classes,
                 schema->classes.data[0], classes == 2 ? "and" : "to",
                 schema->classes.data[classes - 1]);
    say("%s: %zu rows, %zu features%s, %s", path, rows, schema->width - schema->index_base, texts,
        labels);
}
