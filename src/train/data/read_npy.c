/* An array reads like delimited text without a header, with NaN as the missing value. In messages,
 * a row's number from 1 stands for the line. */
#include "train/data/reader.h"

#include <float.h>
#include <math.h>

typedef struct array {
    cv_npy npy;
    const char *items;
} array;

/* The file may be gzipped or a pipe, and its rows need not lie in order. */
static covey_status copy_items(cv_source *source, cv_scratch *copy, array *self)
{
    char block[65536];
    uint64_t bytes = 0;
    for (size_t got = 1; got; bytes += got) {
        CV_TRY(cv_source_read(source, block, sizeof block, &got));
        CV_TRY(cv_scratch_append(copy, block, got));
    }
    __uint128_t declared =
        (__uint128_t)self->npy.rows * self->npy.columns * (uint64_t)self->npy.item_bytes;
    if (declared + self->npy.header_bytes != bytes)
        return cv_fail(
            COVEY_ERR_INPUT, "%s: %s: the header declares %" PRIu64 " rows of %" PRIu64 " values",
            source->path,
            declared + self->npy.header_bytes > bytes ? "truncated" : "more data follows the array",
            self->npy.rows, self->npy.columns);
    const void *data;
    CV_TRY(cv_scratch_map(copy, &data));
    self->items = (const char *)data + self->npy.header_bytes;
    return COVEY_OK;
}

static covey_status learn_fields(cv_reader *reader, size_t columns)
{
    const cv_read_options *options = reader->options;
    if (options->feature_columns || options->text_columns)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "%s: --feature-columns and --text-columns are for text files", reader->path);
    reader->role_positions[CV_ROLE_LABEL] = columns - 1;
    for (int role = 0; role < CV_ROLES; role++) {
        int64_t number;
        if (!options->role_columns[role])
            continue;
        if (!cv_parse_integer(options->role_columns[role], &number) || number < 1 ||
            (size_t)number > columns)
            return cv_fail(COVEY_ERR_INPUT,
                           "%s: there is no column \"%s\"; give a number from 1 to %zu",
                           reader->path, options->role_columns[role], columns);
        reader->role_positions[role] = (size_t)number - 1;
    }
    if (!options->role_columns[CV_ROLE_LABEL])
        cv_reader_note(reader, "%s: taking the labels from column %zu; --label-column changes that",
                       reader->path, columns);
    CV_TRY(cv_reader_choose_fields(reader, columns, NULL));
    for (size_t i = 0; i < reader->schema->width; i++)
        reader->learned->fields.data[i].kind = CV_FIELD_NUMBER;
    return COVEY_OK;
}

static covey_status match_fields(cv_reader *reader, size_t columns)
{
    for (size_t i = 0; i < reader->schema->width; i++)
        if (reader->schema->fields.data[i].kind == CV_FIELD_TEXT)
            return cv_fail(COVEY_ERR_MISMATCH,
                           "%s holds numbers alone, and the training file had text", reader->path);
    return cv_reader_match_positions(reader, columns);
}

static double item(const array *self, uint64_t row, size_t column)
{
    const cv_npy *npy = &self->npy;
    uint64_t at = npy->column_major ? column * npy->rows + row : row * npy->columns + column;
    return cv_npy_value(npy, self->items + at * (uint64_t)npy->item_bytes);
}

static const char *spell(double value, char *text, size_t room)
{
    snprintf(text, room, value == floor(value) ? "%.17g" : "%.9g", value);
    return isnan(value) ? "" : text;
}

static covey_status read_row(cv_reader *reader, const array *self, uint64_t row)
{
    const size_t *roles = reader->role_positions;
    int64_t line = (int64_t)row + 1;
    char text[32];
    double label = reader->labelled ? item(self, row, roles[CV_ROLE_LABEL]) : 0;
    if (isnan(label)) {
        cv_occurs(&reader->unlabelled, line);
        return COVEY_OK;
    }
    if (reader->labelled)
        CV_TRY(cv_labels_add(reader, line, spell(label, text, sizeof text), label));
    if (roles[CV_ROLE_WEIGHT] != CV_NO_COLUMN) {
        double weight = item(self, row, roles[CV_ROLE_WEIGHT]);
        CV_TRY(cv_reader_add_weight(reader, line, fabs(weight) <= FLT_MAX ? (float)weight : NAN));
    }
    if (roles[CV_ROLE_GROUP] != CV_NO_COLUMN)
        CV_TRY(cv_reader_add_group(
            reader, line, spell(item(self, row, roles[CV_ROLE_GROUP]), text, sizeof text)));
    reader->nonzeros.count = 0;
    for (size_t i = 0; i < reader->schema->width; i++) {
        double value = item(self, row, reader->positions[i]);
        if (fabs(value) > FLT_MAX)
            return cv_fail(COVEY_ERR_INPUT,
                           "%s: item [%" PRIu64 ", %zu] is %g, which is no finite 32-bit number",
                           reader->path, row, reader->positions[i], value);
        if (!isnan(value))
            CV_TRY(CV_PUSH(reader->nonzeros, ((cv_row_nonzero){(uint32_t)i, (float)value})));
    }
    return cv_reader_add_row(reader, reader->nonzeros.data, reader->nonzeros.count);
}

covey_status cv_read_npy(cv_reader *reader, cv_source *source)
{
    array self = {0};
    cv_scratch *copy;
    CV_TRY(cv_npy_parse(reader->path, source->start, source->peeked, &self.npy));
    if (self.npy.columns < 1 || self.npy.columns > CV_MAX_ROW_WIDTH)
        return cv_fail(COVEY_ERR_INPUT, "%s: %" PRIu64 " columns; there may be 1 to %zu",
                       reader->path, self.npy.columns, CV_MAX_ROW_WIDTH);
    CV_TRY(cv_scratch_create(reader->options->scratch_folder, &copy));
    covey_status status = copy_items(source, copy, &self);
    if (self.npy.rows)
        CV_THEN(status, (reader->learned ? learn_fields : match_fields)(reader, self.npy.columns));
    for (uint64_t row = 0; status == COVEY_OK && row < self.npy.rows; row++)
        status = read_row(reader, &self, row);
    cv_scratch_destroy(copy);
    return status;
}
