#include "graph/import/features.h"

#include "graph/import/scaling.h"

#include <math.h>

/* A column with more is likelier to hold names than categories, and would fill the disk. */
#define MOST_CATEGORIES 256

void cv_node_features_free(cv_node_features *self)
{
    cv_schema_free(&self->schema);
    cv_scratch_destroy(self->file);
    free(self->columns);
    free(self->row.data);
    free(self->ends.data);
    json_decref(self->description);
}

static covey_status check_size(const cv_staging *staging, const char *path, uint64_t rows,
                               uint64_t width)
{
    char what[CV_PATH_MAX + 64];
    if (width > COVEY_MAX_FEATURES || rows > COVEY_MAX_NODES)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: %" PRIu64 " rows of %" PRIu64 " features; the limits are %d and %d",
                       path, rows, width, COVEY_MAX_NODES, COVEY_MAX_FEATURES);
    snprintf(what, sizeof what, "%s: %" PRIu64 " rows of %" PRIu64 " features", path, rows, width);
    return cv_staging_check_room(staging, what, rows, 2 * width * sizeof(float));
}

covey_status cv_node_features_begin(cv_node_features *self, const cv_frame *frame,
                                    const cv_staging *staging)
{
    self->schema.is_libsvm = frame->format == &cv_libsvm_format;
    self->is_array = frame->format == &cv_npy_format;
    self->lowest = UINT32_MAX;
    CV_TRY(check_size(staging, frame->name, frame->npy.rows, self->schema.width));
    CV_TRY(CV_NEW(self->columns, self->schema.width));
    CV_TRY(CV_RESIZE(self->row, self->schema.width));
    return cv_scratch_create(staging->folder, &self->file);
}

static covey_status add_pairs(cv_node_features *self, const cv_frame *frame)
{
    const cv_row_nonzero *pairs = frame->pairs.nonzeros.data;
    size_t count = frame->pairs.nonzeros.count;
    if (count && pairs[count - 1].index > COVEY_MAX_FEATURES)
        return cv_frame_fail(frame, "index %" PRIu32 " is over the limit of %d features",
                             pairs[count - 1].index, COVEY_MAX_FEATURES);
    if (count) {
        self->lowest = CV_MIN(self->lowest, pairs[0].index);
        self->schema.width = CV_MAX(self->schema.width, pairs[count - 1].index + 1);
    }
    uint64_t end = count + (self->ends.count ? self->ends.data[self->ends.count - 1] : 0);
    CV_TRY(CV_PUSH(self->ends, end));
    return cv_scratch_append(self->file, pairs, count * sizeof *pairs);
}

covey_status cv_node_features_add(cv_node_features *self, cv_fields *fields)
{
    const cv_frame *frame = fields->frame;
    self->rows++;
    if (self->schema.is_libsvm)
        return add_pairs(self, frame);
    CV_TRY(cv_fields_read(fields));
    const cv_row_nonzero *value = fields->row.data;
    for (size_t i = 0; i < self->row.count; i++) {
        bool is_present = value < fields->row.data + fields->row.count && value->index == i;
        /* Programs take an array's columns as they are, so it gets no more of them. */
        if (!is_present && self->is_array)
            return cv_fail(COVEY_ERR_INPUT,
                           "%s: item [%" PRId64 ", %zu] is nan, and an array's features must be "
                           "finite",
                           frame->at.path, frame->at.number - 1, fields->bindings[i].column);
        self->row.data[i] = is_present ? value++->value : NAN;
        self->columns[i].sum += is_present ? self->row.data[i] : 0;
        self->columns[i].present += is_present;
    }
    return cv_scratch_append(self->file, self->row.data, self->row.count * sizeof(float));
}

static covey_status end_pairs(cv_node_features *self, const cv_frame *frame,
                              const cv_import_options *options)
{
    uint32_t base = options->index_base < 0 ? self->lowest > 0 : (uint32_t)options->index_base;
    size_t end = self->schema.width;
    self->schema.index_base = base;
    self->width = options->feature_count ? (size_t)options->feature_count : end - CV_MIN(base, end);
    if (self->lowest < base || end > base + self->width)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: index %zu is not among %zu features from %" PRIu32
                       "; see --index-base and --feature-count",
                       frame->name, self->lowest < base ? self->lowest : end - 1, self->width,
                       base);
    if (base == 0 && options->index_base < 0)
        cv_frame_note(frame, "the indices count from 0; pass --index-base 0 for other files that "
                             "the same model will read");
    return COVEY_OK;
}

static float mean_of(const cv_feature_column *column)
{
    return (float)(column->sum / (double)column->present);
}

static json_t *describe(const cv_field *field, const cv_feature_column *column)
{
    json_t *categories = field->kind == CV_KIND_TEXT ? json_array() : NULL;
    for (size_t i = 0; categories && i < column->width; i++)
        json_array_append_new(categories, json_string(cv_names_get(&field->categories, i)));
    json_t *fill = !categories && column->width == 2 ? json_real(mean_of(column)) : NULL;
    return json_pack("{ss so* so*}", "name", field->name, "categories", categories, "fill", fill);
}

covey_status cv_node_features_end(cv_node_features *self, const cv_fields *fields,
                                  const cv_import_options *options, bool are_chosen)
{
    const cv_frame *frame = fields->frame;
    if (self->schema.is_libsvm)
        return end_pairs(self, frame, options);
    self->is_described = frame->has_header;
    self->description = json_array();
    for (size_t i = 0; i < self->schema.width; i++) {
        const cv_field *field = &self->schema.fields.data[i];
        cv_feature_column *column = &self->columns[i];
        size_t categories = field->categories.offsets.count;
        bool has_names =
            categories > MOST_CATEGORIES || (categories > 2 && 2 * categories > self->rows);
        if (!column->present || (has_names && !are_chosen)) {
            cv_frame_note(
                frame, "not using %s, which %s", cv_column_title(frame, field->position).text,
                categories ? "has too many different values; --feature-columns picks features"
                           : "is empty");
            continue;
        }
        column->width = categories ? categories : column->present < self->rows ? 2 : 1;
        if (!categories && column->width == 2)
            cv_frame_note(frame, "%s has %zu missing values; each becomes the mean, and is marked",
                          cv_column_title(frame, field->position).text,
                          self->rows - column->present);
        cv_fields_note(fields, i);
        self->width += column->width;
        self->is_described |= categories || column->width == 2;
        if (json_array_append_new(self->description, describe(field, column)) != 0)
            return cv_fail(COVEY_ERR_MEMORY, "out of memory for a manifest");
    }
    return COVEY_OK;
}

/* `to` is zeroed. */
static void expand(const cv_node_features *self, const void *file, size_t row, float *to)
{
    const cv_row_nonzero *pairs = file;
    if (self->schema.is_libsvm)
        for (size_t i = row ? self->ends.data[row - 1] : 0; i < self->ends.data[row]; i++)
            to[pairs[i].index - self->schema.index_base] = pairs[i].value;
    for (size_t i = 0; i < self->schema.fields.count; to += self->columns[i++].width) {
        float value = ((const float *)file)[row * self->schema.fields.count + i];
        if (!self->columns[i].width)
            continue;
        if (self->schema.fields.data[i].kind == CV_KIND_TEXT) {
            if (!isnan(value))
                to[(size_t)value] = 1;
        } else if (isnan(value)) {
            to[0] = mean_of(&self->columns[i]);
            to[1] = 1;
        } else {
            to[0] = value;
        }
    }
}

static covey_status write_in_order(cv_node_features *self, const uint32_t *rows, size_t count,
                                   cv_scratch *from)
{
    const void *file;
    CV_TRY(cv_scratch_map(from, &file));
    CV_TRY(CV_RESIZE(self->row, self->width));
    for (size_t id = 0; id < count; id++) {
        memset(self->row.data, 0, self->width * sizeof(float));
        if (rows[id] != CV_NO_ROW)
            expand(self, file, rows[id], self->row.data);
        CV_TRY(cv_scratch_append(self->file, self->row.data, self->width * sizeof(float)));
    }
    return COVEY_OK;
}

covey_status cv_node_features_settle(cv_node_features *self, const char *path, const uint32_t *rows,
                                     const cv_staging *staging, cv_node_source *source)
{
    const void *features;
    bool is_ready = !self->schema.is_libsvm;
    for (size_t i = 0; i < self->schema.fields.count; i++)
        is_ready &= self->columns[i].width == 1 && self->schema.fields.data[i].kind != CV_KIND_TEXT;
    for (size_t id = 0; id < source->count; id++)
        is_ready &= rows[id] == id;
    if (!is_ready) {
        cv_scratch *from = self->file;
        CV_TRY(check_size(staging, path, source->count, self->width));
        CV_TRY(cv_scratch_create(staging->folder, &self->file));
        covey_status status = write_in_order(self, rows, source->count, from);
        cv_scratch_destroy(from);
        CV_TRY(status);
    }
    CV_TRY(cv_scratch_map(self->file, &features));
    source->features = features;
    source->feature_count = (int)self->width;
    if (self->description && !self->is_array)
        CV_TRY(cv_describe_scaling(source, self->description, &self->is_described));
    source->columns = self->is_described ? self->description : NULL;
    return COVEY_OK;
}
