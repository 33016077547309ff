#include "graph/import/node_columns.h"

static bool is_none(const char *given)
{
    return given && strcmp(given, "none") == 0;
}

static bool is_matrix(const cv_frame *frame)
{
    return frame->format == &cv_libsvm_format || frame->format == &cv_npy_format;
}

static bool counts_rows(const cv_frame *frame)
{
    int64_t first = 0;
    int64_t value = 0;
    bool counts = cv_column_is_index(frame, 0);
    for (size_t row = 0; counts && row < frame->early_count; row++) {
        counts = cv_parse_integer(cv_cell_text(cv_frame_early(frame, row, 0)), &value);
        first = row ? first : value == 1;
        counts &= value == (int64_t)row + first;
    }
    return counts;
}

/* For a node list without a column named for ids: the first, or the one after a row counter. A file
 * of features has ids only in a column of text, or one named like paper_id. */
static covey_status guess_id_column(const cv_node_import *nodes, cv_frame *frame, size_t *id)
{
    size_t column = counts_rows(frame) && frame->columns.count > 1 && cv_column_is_free(frame, 1) &&
                    cv_column_is_distinct(frame, 1);
    const char *name = cv_column_name(frame, column);
    bool may_be_feature =
        cv_column_is_numeric(frame, column) && !cv_column_is_named_id(frame, column);
    if (column == 1 && may_be_feature)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: the ids could be the row counter in column 1, or \"%s\"; pass "
                       "--id-column 1 or --id-column 2",
                       frame->name, name);
    if (!cv_column_is_free(frame, column) || (may_be_feature && !nodes->files->path && name[0]))
        cv_frame_note(frame, "there is no column of ids, so row i is node i, from 0; --id-column "
                             "names one");
    else
        *id = cv_column_take(frame, column);
    return COVEY_OK;
}

/* Without a name, a last column that has "train" and the like is the split. */
static size_t unnamed_split_column(const cv_frame *frame)
{
    size_t last = frame->columns.count - 1;
    bool any = false;
    for (size_t row = 0; row < frame->early_count; row++) {
        uint8_t split;
        if (!cv_parse_split(cv_cell_text(cv_frame_early(frame, row, last)), &split))
            return CV_NO_COLUMN;
        any |= split != COVEY_SPLIT_NONE;
    }
    return any && last > 0 && cv_column_is_free(frame, last) ? last : CV_NO_COLUMN;
}

static covey_status list_free_columns(const cv_frame *frame, cv_uint32s *features)
{
    for (uint32_t c = 0; c < frame->columns.count; c++)
        if (cv_column_is_free(frame, c) && !cv_column_is_index(frame, c) &&
            !cv_column_is_named_id(frame, c))
            CV_TRY(CV_PUSH(*features, c));
    return COVEY_OK;
}

static covey_status choose_splits(const cv_node_files *files, cv_frame *frame,
                                  cv_node_columns *chosen)
{
    static const char *const mask_names[4][3] = {
        {NULL}, {"train_mask"}, {"val_mask", "valid_mask"}, {"test_mask"}};
    CV_TRY(cv_column_choose(frame, "--split-column", files->split_column, CV_NAMES("split"),
                            &chosen->split));
    for (int split = COVEY_SPLIT_NONE; split <= COVEY_SPLIT_TEST; split++)
        chosen->masks[split] = cv_column_take(frame, cv_column_find(frame, mask_names[split]));
    if (chosen->split == CV_NO_COLUMN && !files->split_column)
        chosen->split = cv_column_take(frame, unnamed_split_column(frame));
    /* Splits that the user turns down are no features either. */
    if (is_none(files->split_column)) {
        cv_column_take(frame, cv_column_find(frame, CV_NAMES("split")));
        chosen->masks[COVEY_SPLIT_TRAIN] = CV_NO_COLUMN;
    }
    return COVEY_OK;
}

static covey_status choose_given_labels(const cv_importer *importer, const cv_node_files *files,
                                        cv_frame *frame, cv_node_columns *chosen)
{
    const char *given = files->label_column;
    if (importer->options->label_kind != CV_LABELS_MULTI || !given || !given[0] || is_none(given))
        return cv_column_choose(frame, "--label-column", given, CV_NAMES(NULL), &chosen->label);
    CV_TRY(cv_columns_pick(frame, "--label-column", given, &chosen->labels));
    for (size_t i = 0; i < chosen->labels.count; i++) {
        if (!cv_column_is_free(frame, chosen->labels.data[i]))
            return cv_fail(COVEY_ERR_ARGUMENT,
                           "%s: --label-column names %s, which is ignored or named twice",
                           frame->name, cv_column_title(frame, chosen->labels.data[i]).text);
        cv_column_take(frame, chosen->labels.data[i]);
    }
    chosen->label = chosen->labels.data[0];
    return COVEY_OK;
}

covey_status cv_choose_list_columns(const cv_importer *importer, const cv_node_import *nodes,
                                    cv_frame *frame, cv_node_columns *chosen)
{
    const cv_node_files *files = nodes->files;
    bool has_features =
        !files->path || !files->features || strcmp(files->path, files->features) == 0;
    CV_TRY(cv_columns_ignore(frame, files->ignored_columns));
    CV_TRY(cv_columns_ignore(frame, has_features ? files->ignored_features : NULL));
    CV_TRY(choose_given_labels(importer, files, frame, chosen));
    CV_TRY(cv_column_choose(frame, "--id-column", files->id_column, CV_NAMES(CV_ID_NAMES),
                            &chosen->id));
    CV_TRY(cv_column_choose(frame, "--node-time-column", files->time_column, CV_NAMES(NULL),
                            &chosen->time));
    if (!files->label_column)
        chosen->label = cv_column_take_labels(frame);
    CV_TRY(choose_splits(files, frame, chosen));
    if (chosen->id == CV_NO_COLUMN && !files->id_column) {
        chosen->id = cv_column_take(frame, cv_import_type_column(frame, nodes->type));
        CV_TRY(chosen->id == CV_NO_COLUMN ? guess_id_column(nodes, frame, &chosen->id) : COVEY_OK);
    }
    if (has_features && !is_none(files->feature_columns))
        CV_TRY(cv_columns_take(frame, "--feature-columns", files->feature_columns, CV_COLUMN_READ,
                               &chosen->features));
    if (chosen->label == CV_NO_COLUMN && !files->label_column) {
        /* Released commands rely on this one name beyond those of row tables. */
        chosen->label = cv_column_assume_labels(frame, cv_column_find(frame, CV_NAMES("category")));
        if (chosen->label == CV_NO_COLUMN && !importer->typed)
            chosen->label = cv_column_guess_labels(frame);
    }
    if (chosen->label != CV_NO_COLUMN && !chosen->labels.count)
        CV_TRY(CV_PUSH(chosen->labels, (uint32_t)chosen->label));
    return has_features && !files->feature_columns ? list_free_columns(frame, &chosen->features)
                                                   : COVEY_OK;
}

/* Whether a column holds different values that are, but for isolated nodes, known ids. */
static bool has_ids(const cv_node_import *nodes, const cv_frame *frame, size_t column)
{
    size_t known = 0;
    for (size_t row = 0; row < frame->early_count; row++)
        known += cv_names_find(&nodes->names, cv_cell_text(cv_frame_early(frame, row, column))) !=
                 CV_NO_NAME;
    return frame->columns.count > 1 && 2 * known > frame->early_count &&
           cv_column_is_free(frame, column) && cv_column_is_distinct(frame, column);
}

/* Without a column named for them, ids may be under any other name, but not in a row counter beside
 * that; and without a header, only in the first column. */
static size_t find_id_column(const cv_node_import *nodes, const cv_frame *frame)
{
    size_t column = cv_column_find(frame, CV_NAMES(nodes->id_name));
    if (column == CV_NO_COLUMN)
        column = cv_column_find(frame, CV_NAMES(nodes->files->id_column));
    if (column == CV_NO_COLUMN)
        column = cv_column_find(frame, CV_NAMES(CV_ID_NAMES));
    if (column != CV_NO_COLUMN)
        return column;
    bool counted = cv_column_is_index(frame, 0);
    for (size_t c = counted; c < frame->columns.count && column == CV_NO_COLUMN; c++) {
        const char *name = cv_column_name(frame, c);
        bool named = name[0] && !cv_parse_integer(name, &(int64_t){0});
        bool may_be =
            cv_column_is_named_id(frame, c) || (c == counted && (named || !frame->has_header));
        if (may_be && has_ids(nodes, frame, c))
            column = c;
    }
    if (column == CV_NO_COLUMN && counted && has_ids(nodes, frame, 0))
        column = 0;
    if (column != CV_NO_COLUMN)
        cv_frame_note(frame, "taking %s as node ids", cv_column_title(frame, column).text);
    else if (frame->has_header)
        cv_frame_note(frame, "no column holds node ids, so the rows go to the nodes in order");
    return column;
}

/* A column of a file of features that looks like labels, which must not become a feature. */
static size_t find_labels(const cv_node_import *nodes, const cv_frame *frame)
{
    size_t last = frame->columns.count - 1;
    size_t column = cv_column_find(frame, CV_NAMES(nodes->label_name));
    if (column == CV_NO_COLUMN)
        column = cv_column_find(frame, CV_NAMES(CV_LABEL_NAMES));
    if (column != CV_NO_COLUMN || (nodes->list_path && frame->has_header))
        return column;
    column = cv_column_find(frame, CV_NAMES("category"));
    return column == CV_NO_COLUMN && !cv_column_is_numeric(frame, last) ? last : column;
}

bool cv_serves_as_list(const cv_node_import *nodes, const cv_frame *frame)
{
    return !nodes->list_path && !is_matrix(frame) &&
           (nodes->files->label_column || find_labels(nodes, frame) != CV_NO_COLUMN);
}

covey_status cv_choose_feature_columns(const cv_node_import *nodes, cv_frame *frame,
                                       cv_node_columns *chosen)
{
    const cv_node_files *files = nodes->files;
    size_t none = CV_NO_COLUMN;
    *chosen = (cv_node_columns){none, none, none, {none, none, none, none}, none};
    if (is_matrix(frame) && !files->path &&
        (files->id_column || files->time_column || files->split_column ||
         (files->label_column && !is_none(files->label_column))))
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "%s: LIBSVM and .npy files have no columns for a flag to name", frame->name);
    CV_TRY(cv_columns_ignore(frame, files->path ? NULL : files->ignored_columns));
    CV_TRY(cv_columns_ignore(frame, files->ignored_features));
    if (frame->format == &cv_libsvm_format && !nodes->labels.count && !files->label_column) {
        chosen->label = CV_LIBSVM_LABEL;
        CV_TRY(CV_PUSH(chosen->labels, CV_LIBSVM_LABEL));
    }
    if (!is_matrix(frame))
        chosen->id = cv_column_take(frame, find_id_column(nodes, frame));
    if (files->feature_columns || frame->format == &cv_libsvm_format)
        return cv_columns_take(frame, "--feature-columns", files->feature_columns, CV_COLUMN_READ,
                               &chosen->features);
    size_t label = is_matrix(frame) ? none : find_labels(nodes, frame);
    size_t split = cv_column_find(frame, CV_NAMES("split"));
    size_t kept = 0;
    CV_TRY(list_free_columns(frame, &chosen->features));
    for (size_t i = 0; i < chosen->features.count; i++)
        if (chosen->features.data[i] != label && chosen->features.data[i] != split)
            chosen->features.data[kept++] = chosen->features.data[i];
    chosen->features.count = kept;
    return COVEY_OK;
}
