#include "ingest/schema.h"

static const char *const kind_names[] = {"empty", "number", "time", "text"};
static const char *const role_names[] = {"label", "weight", "group"};

void cv_schema_free(cv_schema *schema)
{
    for (size_t i = 0; i < schema->fields.count; i++)
        cv_names_free(&schema->fields.data[i].categories);
    free(schema->fields.data);
    free(schema->classes.data);
    cv_arena_free(&schema->arena);
    *schema = (cv_schema){0};
}

static json_t *field_to_json(const cv_field *field, bool with_kind)
{
    json_t *categories = field->kind == CV_KIND_TEXT ? json_array() : NULL;
    for (size_t i = 0; categories && i < field->categories.offsets.count; i++)
        json_array_append_new(categories, json_string(cv_names_get(&field->categories, i)));
    return json_pack("{ss sI ss* so*}", "name", field->name, "column",
                     (json_int_t)field->position + 1, "kind",
                     with_kind ? kind_names[field->kind] : NULL, "categories", categories);
}

covey_status cv_schema_describe(cv_schema *schema, const char **text)
{
    json_t *json = schema->is_libsvm ? json_pack("{ss si sI}", "format", "libsvm", "index_base",
                                                 (int)schema->index_base, "highest_index",
                                                 (json_int_t)schema->width - 1)
                                     : json_pack("{ss sI s[]}", "format", "columns", "columns",
                                                 (json_int_t)schema->file_columns, "features");
    int failed = json_object_set_new(json, "classes", json_array());
    if (schema->keeps_na)
        failed |= json_object_set_new(json, "keep_na", json_true());
    for (size_t i = 0; i < schema->fields.count; i++)
        failed |= json_array_append_new(json_object_get(json, "features"),
                                        field_to_json(&schema->fields.data[i], true));
    for (int role = 0; !schema->is_libsvm && role < CV_ROLES; role++)
        if (schema->roles[role].position != CV_NO_COLUMN)
            failed |= json_object_set_new(json, role_names[role],
                                          field_to_json(&schema->roles[role], false));
    for (size_t i = 0; i < schema->classes.count; i++)
        failed |= json_array_append_new(json_object_get(json, "classes"),
                                        json_string(schema->classes.data[i]));
    char *dumped = failed ? NULL : json_dumps(json, JSON_COMPACT);
    covey_status status =
        dumped ? CV_ARENA_COPY(&schema->arena, *text, dumped)
               : cv_fail(COVEY_ERR_MEMORY, "out of memory for the description of the data");
    free(dumped);
    json_decref(json);
    return status;
}

/* These two fail with COVEY_ERR_INPUT and no text. */
static covey_status read_field(json_t *json, cv_schema *schema, cv_field *field)
{
    const char *name;
    const char *kind = kind_names[CV_KIND_EMPTY];
    json_int_t column;
    json_t *categories = NULL;
    if (json_unpack(json, "{ss sI s?s s?o}", "name", &name, "column", &column, "kind", &kind,
                    "categories", &categories) != 0 ||
        column < 1 || (size_t)column > schema->file_columns)
        return COVEY_ERR_INPUT;
    field->position = (size_t)column - 1;
    for (field->kind = CV_KIND_EMPTY; strcmp(kind, kind_names[field->kind]) != 0; field->kind++)
        if (field->kind == CV_KIND_TEXT)
            return COVEY_ERR_INPUT;
    for (size_t i = 0; i < json_array_size(categories); i++) {
        const char *category = json_string_value(json_array_get(categories, i));
        uint32_t number;
        CV_TRY(category ? cv_names_add(&field->categories, category, &number) : COVEY_ERR_INPUT);
        if (number != i)
            return COVEY_ERR_INPUT;
    }
    cv_bytes copy = {.count = strlen(name)};
    CV_TRY(CV_ARENA_COPY(&schema->arena, copy.data, name));
    cv_drop_padding(&copy, 0);
    field->name = copy.data;
    return COVEY_OK;
}

static covey_status read_schema(json_t *json, cv_schema *schema)
{
    const char *format;
    json_t *classes;
    json_t *features = NULL;
    int base = 0;
    json_int_t highest = 0;
    json_int_t columns = 0;
    if (json_unpack(json, "{ss so s?o s?i s?I s?I}", "format", &format, "classes", &classes,
                    "features", &features, "index_base", &base, "highest_index", &highest,
                    "columns", &columns) != 0 ||
        (unsigned)base > 1 || highest < base || (size_t)highest >= CV_MAX_ROW_WIDTH ||
        (size_t)columns > CV_MAX_ROW_WIDTH)
        return COVEY_ERR_INPUT;
    schema->keeps_na = json_is_true(json_object_get(json, "keep_na"));
    schema->is_libsvm = strcmp(format, "libsvm") == 0;
    schema->index_base = (uint32_t)base;
    schema->width = schema->is_libsvm ? (size_t)highest + 1 : json_array_size(features);
    schema->file_columns = (size_t)columns;
    for (size_t i = 0; i < json_array_size(features); i++) {
        CV_TRY(CV_PUSH(schema->fields, (cv_field){0}));
        CV_TRY(read_field(json_array_get(features, i), schema, &schema->fields.data[i]));
    }
    for (int role = 0; role < CV_ROLES; role++) {
        schema->roles[role] = (cv_field){.name = "", .position = CV_NO_COLUMN};
        if (json_object_get(json, role_names[role]))
            CV_TRY(
                read_field(json_object_get(json, role_names[role]), schema, &schema->roles[role]));
    }
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const char *name = json_string_value(json_array_get(classes, i));
        const char *copy;
        CV_TRY(name ? CV_ARENA_COPY(&schema->arena, copy, name) : COVEY_ERR_INPUT);
        CV_TRY(CV_PUSH(schema->classes, copy));
    }
    return COVEY_OK;
}

covey_status cv_schema_parse(const char *text, const char *path, cv_schema *schema)
{
    json_t *json = json_loads(text, 0, NULL);
    covey_status status = read_schema(json, schema);
    json_decref(json);
    if (status == COVEY_ERR_INPUT)
        return cv_fail(status, "%s: damaged: the description of the data is malformed", path);
    return status;
}

bool cv_schema_has_padding(const cv_schema *schema)
{
    for (size_t f = 0; f < schema->fields.count; f++) {
        const cv_names *categories = &schema->fields.data[f].categories;
        for (size_t i = 0; i < categories->offsets.count; i++) {
            const char *name = cv_names_get(categories, i);
            if (name[0] && (strchr(" \t", name[0]) || strchr(" \t", name[strlen(name) - 1])))
                return true;
        }
    }
    return false;
}
