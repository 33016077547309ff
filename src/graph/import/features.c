/* Reads a file of node features: .npy, LIBSVM or delimited text. */
#include "graph/import/importer.h"

#include <float.h>
#include <math.h>

#define COPY_BYTES 65536

static covey_status begin_rows(cv_importer *importer, cv_node_import *nodes, uint64_t rows,
                               uint64_t width)
{
    char what[CV_PATH_MAX + 64];
    const char *path = nodes->files->features;
    if (width < 1 || width > COVEY_MAX_FEATURES)
        return cv_fail(COVEY_ERR_INPUT, "%s: %" PRIu64 " features per node; there may be 1 to %d",
                       path, width, COVEY_MAX_FEATURES);
    if (rows > COVEY_MAX_NODES)
        return cv_fail(COVEY_ERR_INPUT, "%s: %" PRIu64 " rows; there may be at most %d", path, rows,
                       COVEY_MAX_NODES);
    snprintf(what, sizeof what, "%s: %" PRIu64 " rows of %" PRIu64 " features", path, rows, width);
    CV_TRY(cv_staging_check_room(&importer->staging, what, rows, 2 * width * sizeof(float)));
    nodes->feature_count = width;
    nodes->feature_rows = rows;
    return cv_scratch_create(importer->staging.folder, &nodes->features);
}

/* For the formats that have no columns to name. */
static covey_status begin_by_position(cv_node_import *nodes)
{
    const cv_node_files *files = nodes->files;
    bool names_labels = files->label_column && strcmp(files->label_column, "none") != 0;
    nodes->features_by_position = true;
    if (files->feature_columns ||
        (!files->path && (files->id_column || files->time_column || names_labels)))
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "%s: LIBSVM and .npy files have no columns for a flag to name",
                       files->features);
    return COVEY_OK;
}

static covey_status read_exactly(cv_source *source, const cv_npy *npy, void *data, size_t bytes)
{
    size_t got;
    CV_TRY(cv_source_read(source, data, bytes, &got));
    if (got == bytes)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_INPUT,
                   "%s: truncated: the header declares %" PRIu64 " rows of %" PRIu64 " values",
                   source->path, npy->rows, npy->columns);
}

/* Converts the array's items in the order they are stored. */
static covey_status convert_items(cv_source *source, const cv_npy *npy, cv_scratch *to)
{
    char block[COPY_BYTES];
    float values[COPY_BYTES / 8];
    size_t item_bytes = (size_t)npy->item_bytes;
    uint64_t total = npy->rows * npy->columns;
    CV_TRY(read_exactly(source, npy, block, npy->header_bytes));
    for (uint64_t first = 0; first < total; first += CV_COUNT(values)) {
        size_t count = (size_t)CV_MIN(total - first, CV_COUNT(values));
        CV_TRY(read_exactly(source, npy, block, count * item_bytes));
        for (size_t i = 0; i < count; i++) {
            double value = cv_npy_value(npy, block + i * item_bytes);
            uint64_t at = first + i;
            if (!(fabs(value) <= FLT_MAX))
                return cv_fail(COVEY_ERR_INPUT,
                               "%s: item [%" PRIu64 ", %" PRIu64 "] is %g, and features must be "
                               "finite 32-bit numbers",
                               source->path, npy->column_major ? at % npy->rows : at / npy->columns,
                               npy->column_major ? at / npy->rows : at % npy->columns, value);
            values[i] = (float)value;
        }
        CV_TRY(cv_scratch_append(to, values, count * sizeof *values));
    }
    size_t extra;
    CV_TRY(cv_source_read(source, block, 1, &extra));
    return extra ? cv_fail(COVEY_ERR_INPUT, "%s: more data follows the array", source->path)
                 : COVEY_OK;
}

static covey_status transpose(cv_scratch *from, const cv_npy *npy, cv_scratch *to)
{
    const void *data;
    CV_TRY(cv_scratch_map(from, &data));
    for (uint64_t row = 0; row < npy->rows; row++)
        for (uint64_t c = 0; c < npy->columns; c++)
            CV_TRY(cv_scratch_append(to, (const float *)data + c * npy->rows + row, sizeof(float)));
    return COVEY_OK;
}

static covey_status read_npy(cv_importer *importer, cv_node_import *nodes, cv_source *source)
{
    cv_npy npy;
    CV_TRY(cv_npy_parse(source->path, source->start, source->peeked, &npy));
    CV_TRY(begin_rows(importer, nodes, npy.rows, npy.columns));
    CV_TRY(begin_by_position(nodes));
    if (!npy.column_major)
        return convert_items(source, &npy, nodes->features);
    cv_scratch *columns;
    CV_TRY(cv_scratch_create(importer->staging.folder, &columns));
    covey_status status = convert_items(source, &npy, columns);
    CV_THEN(status, transpose(columns, &npy, nodes->features));
    cv_scratch_destroy(columns);
    return status;
}

/* LIBSVM rows wait here, each as its length and then its nonzeros, until the width is known. */
typedef struct sparse_rows {
    cv_scratch *file;
    cv_libsvm_row row;
    size_t count;
    uint32_t lowest;
    uint32_t highest;
} sparse_rows;

static covey_status collect_sparse(const cv_importer *importer, cv_node_import *nodes,
                                   cv_lines *lines, sparse_rows *rows)
{
    const cv_libsvm_row *row = &rows->row;
    bool wants_labels = nodes->labels.count == 0 && !nodes->files->label_column;
    for (;; rows->count++) {
        bool found;
        CV_TRY(cv_libsvm_next(lines, &rows->row, &found));
        if (!found)
            return COVEY_OK;
        uint32_t length = (uint32_t)row->nonzeros.count;
        if (length) {
            rows->lowest = CV_MIN(rows->lowest, row->nonzeros.data[0].index);
            rows->highest = CV_MAX(rows->highest, row->nonzeros.data[length - 1].index);
        }
        if (rows->highest > COVEY_MAX_FEATURES)
            return cv_lines_fail(lines, "index %" PRIu32 " is over the limit of %d features",
                                 rows->highest, COVEY_MAX_FEATURES);
        CV_TRY(cv_scratch_append(rows->file, &length, sizeof length));
        CV_TRY(
            cv_scratch_append(rows->file, row->nonzeros.data, length * sizeof *row->nonzeros.data));
        if (wants_labels) {
            int32_t label;
            CV_TRY(cv_import_label(importer, nodes, lines, row->label, &label));
            CV_TRY(CV_PUSH(nodes->feature_labels, label));
        }
    }
}

static covey_status spread_sparse(cv_importer *importer, cv_node_import *nodes, sparse_rows *rows)
{
    const cv_import_options *options = importer->options;
    uint32_t base = options->index_base < 0 ? rows->lowest > 0 : (uint32_t)options->index_base;
    size_t width =
        options->feature_count ? (size_t)options->feature_count : rows->highest + 1 - base;
    if (rows->lowest < base || rows->highest >= base + width)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: index %" PRIu32 " is not among %zu features from %" PRIu32
                       "; see --index-base and --feature-count",
                       nodes->files->features, rows->lowest < base ? rows->lowest : rows->highest,
                       width, base);
    if (base == 0 && options->index_base < 0)
        cv_import_note(importer,
                       "%s: the indices count from 0; pass --index-base 0 for other files that the "
                       "same model will read",
                       nodes->files->features);
    const void *data;
    float *dense;
    CV_TRY(begin_rows(importer, nodes, rows->count, width));
    CV_TRY(cv_scratch_map(rows->file, &data));
    CV_TRY(CV_ARENA_NEW(&importer->arena, dense, width));
    const uint32_t *length = data;
    for (size_t i = 0; i < rows->count; i++) {
        const cv_row_nonzero *nonzeros = (const cv_row_nonzero *)(length + 1);
        memset(dense, 0, width * sizeof *dense);
        for (uint32_t k = 0; k < *length; k++)
            dense[nonzeros[k].index - base] = nonzeros[k].value;
        CV_TRY(cv_scratch_append(nodes->features, dense, width * sizeof *dense));
        length = (const uint32_t *)(nonzeros + *length);
    }
    return COVEY_OK;
}

static covey_status read_libsvm(cv_importer *importer, cv_node_import *nodes, cv_lines *lines)
{
    sparse_rows rows = {.lowest = UINT32_MAX};
    CV_TRY(begin_by_position(nodes));
    CV_TRY(cv_scratch_create(importer->staging.folder, &rows.file));
    covey_status status = collect_sparse(importer, nodes, lines, &rows);
    if (status == COVEY_OK)
        cv_lines_note(lines, importer->options->note);
    CV_THEN(status, spread_sparse(importer, nodes, &rows));
    cv_libsvm_row_free(&rows.row);
    cv_scratch_destroy(rows.file);
    return status;
}

/* Whether a column holds different values that are, but for isolated nodes, known ids. */
static bool has_ids(const cv_node_import *nodes, const cv_csv *csv, size_t column)
{
    size_t known = 0;
    for (size_t i = 0; i < csv->layout.row_count; i++)
        known += cv_names_find(&nodes->names, cv_csv_early_text(csv, i, column)) != CV_NO_NAME;
    return csv->layout.width > 1 && 2 * known > csv->layout.row_count &&
           cv_csv_is_distinct(csv, column);
}

/* Without a column named for them, ids may be under any other name, but not in a row counter beside
 * that; and without a header, only in the first column. */
static size_t find_id_column(const cv_importer *importer, const cv_node_import *nodes,
                             const cv_csv *csv)
{
    const char *path = cv_lines_path(csv->lines);
    size_t column = cv_csv_find(csv, CV_NAMES(nodes->id_name));
    if (column == CV_NO_COLUMN)
        column = cv_csv_find(csv, CV_NAMES(nodes->files->id_column));
    if (column == CV_NO_COLUMN)
        column = cv_csv_find(csv, CV_NAMES(CV_ID_NAMES));
    if (column != CV_NO_COLUMN)
        return column;
    bool counted = cv_csv_is_index(csv, 0);
    for (size_t c = counted; c < csv->layout.width && column == CV_NO_COLUMN; c++) {
        const char *name = cv_csv_name(csv, c);
        bool named = name[0] && !cv_parse_integer(name, &(int64_t){0});
        bool may_be =
            cv_import_is_id_name(name) || (c == counted && (named || !csv->layout.header));
        if (may_be && has_ids(nodes, csv, c))
            column = c;
    }
    if (column == CV_NO_COLUMN && counted && has_ids(nodes, csv, 0))
        column = 0;
    if (column != CV_NO_COLUMN)
        cv_import_note(importer, "%s: taking column %zu as node ids", path, column + 1);
    else if (csv->layout.header)
        cv_import_note(importer,
                       "%s: no column holds node ids, so the rows go to the nodes in order", path);
    return column;
}

static covey_status choose_columns(cv_importer *importer, const cv_node_import *nodes,
                                   const cv_csv *csv, size_t id, cv_uint32s *columns)
{
    if (nodes->files->feature_columns)
        return cv_csv_pick_list(csv, "--feature-columns", nodes->files->feature_columns, columns);
    size_t width = csv->layout.width;
    size_t label = cv_csv_find(csv, CV_NAMES(nodes->label_name));
    if (label == CV_NO_COLUMN)
        label = cv_csv_find(csv, CV_NAMES(CV_LABEL_NAMES));
    if (label == CV_NO_COLUMN && width > 1 && !cv_csv_is_numeric(csv, width - 1))
        label = width - 1;
    size_t split = cv_csv_find(csv, CV_NAMES("split"));
    bool *used;
    CV_TRY(CV_ARENA_NEW(&importer->arena, used, width));
    for (size_t c = 0; c < width; c++) {
        used[c] =
            c == id || (c != label && c != split && !cv_import_is_id_name(cv_csv_name(csv, c)));
        if (used[c] && c != id && !cv_csv_is_index(csv, c))
            CV_TRY(CV_PUSH(*columns, (uint32_t)c));
    }
    cv_import_note_unused(importer, csv, used, "--feature-columns picks features");
    return COVEY_OK;
}

static covey_status tie_row_to_node(const cv_importer *importer, cv_node_import *nodes,
                                    const cv_csv *csv, size_t id)
{
    uint32_t number;
    CV_TRY(cv_import_node(nodes, csv, id, !nodes->list_path || importer->options->add_missing_nodes,
                          &number));
    while (nodes->feature_row_of.count <= number)
        CV_TRY(CV_PUSH(nodes->feature_row_of, CV_NO_ROW));
    if (nodes->feature_row_of.data[number] != CV_NO_ROW)
        return cv_csv_fail(csv, "node \"%.100s\" has features twice", cv_csv_text(csv, id));
    nodes->feature_row_of.data[number] = (uint32_t)nodes->feature_rows;
    return COVEY_OK;
}

static covey_status read_delimited(cv_importer *importer, cv_node_import *nodes, cv_csv *csv)
{
    cv_uint32s *columns = &nodes->feature_columns;
    /* Without a node list, a file of features that has labels serves as one. */
    if (!nodes->list_path &&
        (nodes->files->label_column || cv_csv_find(csv, CV_NAMES(CV_LABEL_NAMES)) != CV_NO_COLUMN ||
         !cv_csv_is_numeric(csv, csv->layout.width - 1)))
        return cv_import_node_list(importer, nodes, csv);
    size_t id = find_id_column(importer, nodes, csv);
    CV_TRY(choose_columns(importer, nodes, csv, id, columns));
    CV_TRY(begin_rows(importer, nodes, 0, columns->count));
    nodes->features_by_position = id == CV_NO_COLUMN;
    for (;; nodes->feature_rows++) {
        bool found;
        CV_TRY(cv_csv_next(csv, &found));
        if (!found)
            break;
        if (id != CV_NO_COLUMN)
            CV_TRY(tie_row_to_node(importer, nodes, csv, id));
        CV_TRY(cv_import_floats(csv, columns, nodes->features));
    }
    cv_csv_note(csv, importer->options->note);
    return COVEY_OK;
}

/* Takes over `lines`. */
static covey_status read_text(cv_importer *importer, cv_node_import *nodes, cv_lines *lines)
{
    bool is_libsvm = false;
    covey_status status = cv_libsvm_detect(lines, &is_libsvm);
    if (status != COVEY_OK || is_libsvm) {
        CV_THEN(status, read_libsvm(importer, nodes, lines));
        cv_lines_close(lines);
        return status;
    }
    cv_csv *csv;
    CV_TRY(cv_import_open_node_csv(importer, nodes->files, lines, &csv));
    status = read_delimited(importer, nodes, csv);
    cv_csv_close(csv);
    return status;
}

covey_status cv_import_features(cv_importer *importer, cv_node_import *nodes)
{
    const cv_node_files *files = nodes->files;
    if (!files->features || (files->path && strcmp(files->path, files->features) == 0))
        return COVEY_OK;
    cv_source source;
    CV_TRY(cv_source_open(files->features, &source));
    if (cv_npy_is(source.start, source.peeked)) {
        covey_status status = read_npy(importer, nodes, &source);
        cv_source_close(&source);
        return status;
    }
    cv_lines *lines;
    CV_TRY(cv_lines_open(&source, &lines));
    return read_text(importer, nodes, lines);
}
