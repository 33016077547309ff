/* Reads a node list. */
#include "graph/import/importer.h"

#include <strings.h>

static const char *const mask_names[4][3] = {
    {NULL}, {"train_mask"}, {"val_mask", "valid_mask"}, {"test_mask"}};

typedef struct columns {
    size_t id; /* with none, a row's number is its id */
    size_t label;
    size_t split;
    size_t masks[4]; /* by covey_split, where a node list has these in place of a split */
    size_t time;
    bool *used;
} columns;

static covey_status choose(const cv_csv *csv, const char *flag, const char *given,
                           const char *const *names, columns *chosen, size_t *column)
{
    *column = given ? CV_NO_COLUMN : cv_csv_find(csv, names);
    if (*column != CV_NO_COLUMN && chosen->used[*column])
        *column = CV_NO_COLUMN;
    if (given && strcmp(given, "none") != 0)
        CV_TRY(cv_csv_pick(csv, flag, given, column));
    if (*column != CV_NO_COLUMN && chosen->used[*column])
        return cv_fail(COVEY_ERR_ARGUMENT, "%s: %s names a column that has another use",
                       cv_lines_path(csv->lines), flag);
    if (*column != CV_NO_COLUMN)
        chosen->used[*column] = true;
    return COVEY_OK;
}

static bool counts_rows(const cv_csv *csv)
{
    int64_t first = 0;
    int64_t value = 0;
    bool counts = cv_csv_is_index(csv, 0) && cv_parse_integer(cv_csv_early_text(csv, 0, 0), &first);
    for (size_t i = 0; counts && i < csv->layout.row_count; i++)
        counts = cv_parse_integer(cv_csv_early_text(csv, i, 0), &value) &&
                 value == (int64_t)i + (first == 1);
    return counts;
}

/* For a node list without a column named for ids: the first, or the one after a row counter. A file
 * of features has ids only in a column of text, or one named like paper_id. */
static covey_status guess_id_column(const cv_importer *importer, const cv_node_import *nodes,
                                    const cv_csv *csv, columns *chosen)
{
    const char *path = cv_lines_path(csv->lines);
    size_t column =
        counts_rows(csv) && csv->layout.width > 1 && !chosen->used[1] && cv_csv_is_distinct(csv, 1);
    const char *name = cv_csv_name(csv, column);
    bool may_be_feature = cv_csv_is_numeric(csv, column) && !cv_import_is_id_name(name);
    if (column == 1 && may_be_feature)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: the ids could be the row counter in column 1, or \"%s\"; pass "
                       "--id-column 1 or --id-column 2",
                       path, name);
    if (chosen->used[column] || (may_be_feature && !nodes->files->path && name[0]))
        cv_import_note(
            importer,
            "%s: there is no column of ids, so row i is node i, from 0; --id-column names one",
            path);
    else
        chosen->id = column;
    return COVEY_OK;
}

/* The other columns are features if all of them are numbers. */
static covey_status choose_features(cv_node_import *nodes, const cv_csv *csv, columns *chosen)
{
    const cv_node_files *files = nodes->files;
    bool has_file = files->path && files->features && strcmp(files->path, files->features) != 0;
    if (has_file || (files->feature_columns && strcmp(files->feature_columns, "none") == 0))
        return COVEY_OK;
    if (files->feature_columns)
        CV_TRY(cv_csv_pick_list(csv, "--feature-columns", files->feature_columns,
                                &nodes->feature_columns));
    for (size_t c = 0; !files->feature_columns && c < csv->layout.width; c++) {
        if (chosen->used[c] || cv_csv_is_index(csv, c) || cv_import_is_id_name(cv_csv_name(csv, c)))
            continue;
        if (!cv_csv_is_numeric(csv, c) && !files->features) {
            nodes->feature_columns.count = 0;
            break;
        }
        CV_TRY(CV_PUSH(nodes->feature_columns, (uint32_t)c));
    }
    for (size_t i = 0; i < nodes->feature_columns.count; i++)
        chosen->used[nodes->feature_columns.data[i]] = true;
    return COVEY_OK;
}

static bool parse_split(const char *text, uint8_t *split)
{
    static const char *const spellings[][5] = {{"none", "unlabeled", "unlabelled", "unused"},
                                               {"train", "training"},
                                               {"val", "valid", "validation", "dev"},
                                               {"test", "testing"}};
    for (size_t i = 0; i < CV_COUNT(spellings); i++) {
        *split = (uint8_t)i;
        for (const char *const *word = spellings[i]; *word; word++)
            if (strcasecmp(text, *word) == 0)
                return true;
    }
    *split = COVEY_SPLIT_NONE;
    return cv_is_missing(text);
}

/* Without a header, a last column that opens with "train" or the like is the split. */
static size_t unnamed_split_column(const cv_csv *csv)
{
    const cv_layout *layout = &csv->layout;
    bool any = false;
    for (size_t i = 0; i < layout->row_count; i++) {
        uint8_t split;
        if (!parse_split(cv_csv_early_text(csv, i, layout->width - 1), &split))
            return CV_NO_COLUMN;
        any |= split != COVEY_SPLIT_NONE;
    }
    return any && layout->width > 1 ? layout->width - 1 : CV_NO_COLUMN;
}

static covey_status choose_columns(cv_importer *importer, cv_node_import *nodes, const cv_csv *csv,
                                   columns *chosen)
{
    const cv_node_files *files = nodes->files;
    CV_TRY(CV_ARENA_NEW(&importer->arena, chosen->used, csv->layout.width));
    CV_TRY(choose(csv, "--label-column", files->label_column, CV_NAMES(CV_LABEL_NAMES), chosen,
                  &chosen->label));
    CV_TRY(
        choose(csv, "--id-column", files->id_column, CV_NAMES(CV_ID_NAMES), chosen, &chosen->id));
    CV_TRY(choose(csv, "--node-time-column", files->time_column, CV_NAMES(NULL), chosen,
                  &chosen->time));
    CV_TRY(choose(csv, "", NULL, CV_NAMES("split"), chosen, &chosen->split));
    for (int split = COVEY_SPLIT_TRAIN; split <= COVEY_SPLIT_TEST; split++)
        CV_TRY(choose(csv, "", NULL, mask_names[split], chosen, &chosen->masks[split]));
    if (chosen->split == CV_NO_COLUMN && !chosen->used[csv->layout.width - 1])
        chosen->split = unnamed_split_column(csv);
    if (chosen->split != CV_NO_COLUMN)
        chosen->used[chosen->split] = true;
    if (chosen->id == CV_NO_COLUMN && !files->id_column) {
        chosen->id = cv_import_type_column(csv, nodes->type);
        if (chosen->id == CV_NO_COLUMN)
            CV_TRY(guess_id_column(importer, nodes, csv, chosen));
        if (chosen->id != CV_NO_COLUMN)
            chosen->used[chosen->id] = true;
    }
    bool guess_label = chosen->label == CV_NO_COLUMN && !files->label_column && !importer->typed;
    for (size_t c = csv->layout.width; guess_label && c-- > 0;) {
        if (chosen->used[c] || cv_csv_is_index(csv, c))
            continue;
        chosen->label = c;
        chosen->used[c] = true;
        cv_import_note(
            importer, "%s: taking the labels from column %zu%s%s; --label-column changes that",
            cv_lines_path(csv->lines), c + 1, csv->layout.header ? ", " : "", cv_csv_name(csv, c));
        break;
    }
    return choose_features(nodes, csv, chosen);
}

static covey_status read_masks(cv_node_import *nodes, cv_csv *csv, const columns *chosen)
{
    uint8_t found = COVEY_SPLIT_NONE;
    for (int split = COVEY_SPLIT_TRAIN; split <= COVEY_SPLIT_TEST; split++) {
        float mask = 0;
        if (chosen->masks[split] != CV_NO_COLUMN)
            CV_TRY(cv_csv_float(csv, chosen->masks[split], &mask));
        if (mask != 0 && found != COVEY_SPLIT_NONE)
            return cv_csv_fail(csv, "the node is in two masks, and may be in one at most");
        found = mask != 0 ? (uint8_t)split : found;
    }
    return CV_PUSH(nodes->splits, found);
}

static covey_status read_row(const cv_importer *importer, cv_node_import *nodes, cv_csv *csv,
                             const columns *chosen)
{
    uint32_t number;
    if (chosen->id == CV_NO_COLUMN)
        CV_TRY(cv_names_add(&nodes->names, cv_decimal_of((int64_t)nodes->listed).text, &number));
    else
        CV_TRY(cv_import_node(nodes, csv, chosen->id, true, &number));
    /* A node list that is read after the edges finds its nodes numbered already. */
    while (nodes->row_of.count <= number)
        CV_TRY(CV_PUSH(nodes->row_of, CV_NO_ROW));
    if (nodes->row_of.data[number] != CV_NO_ROW)
        return cv_csv_fail(csv,
                           "node \"%.100s\" is listed twice; if column %zu does not hold "
                           "the ids, name the right one with --id-column",
                           cv_names_get(&nodes->names, number), chosen->id + 1);
    nodes->row_of.data[number] = (uint32_t)nodes->listed++;

    if (chosen->label != CV_NO_COLUMN) {
        int32_t label;
        CV_TRY(
            cv_import_label(importer, nodes, csv->lines, cv_csv_text(csv, chosen->label), &label));
        CV_TRY(CV_PUSH(nodes->labels, label));
    }
    if (chosen->split != CV_NO_COLUMN) {
        uint8_t split;
        if (!parse_split(cv_csv_text(csv, chosen->split), &split))
            return cv_csv_fail(csv, "the split is \"%.60s\"; write train, val, test or nothing",
                               cv_csv_text(csv, chosen->split));
        CV_TRY(CV_PUSH(nodes->splits, split));
    } else if (chosen->masks[COVEY_SPLIT_TRAIN] != CV_NO_COLUMN) {
        CV_TRY(read_masks(nodes, csv, chosen));
    }
    if (chosen->time != CV_NO_COLUMN) {
        int64_t time;
        CV_TRY(cv_csv_time(csv, chosen->time, &time));
        CV_TRY(CV_PUSH(nodes->times, time));
    }
    return cv_import_floats(csv, &nodes->feature_columns, nodes->features);
}

covey_status cv_import_node_list(cv_importer *importer, cv_node_import *nodes, cv_csv *csv)
{
    columns chosen = {0};
    CV_TRY(CV_ARENA_COPY(&importer->arena, nodes->list_path, cv_lines_path(csv->lines)));
    CV_TRY(choose_columns(importer, nodes, csv, &chosen));
    CV_TRY(CV_ARENA_COPY(&importer->arena, nodes->id_name,
                         chosen.id == CV_NO_COLUMN ? "" : cv_csv_name(csv, chosen.id)));
    CV_TRY(CV_ARENA_COPY(&importer->arena, nodes->label_name,
                         chosen.label == CV_NO_COLUMN ? "" : cv_csv_name(csv, chosen.label)));
    if (csv->layout.header_guessed)
        cv_import_note(importer, "%s: taking the first row as %s; --header changes that",
                       nodes->list_path, csv->layout.header ? "a header" : "a node");
    cv_import_note_unused(importer, csv, chosen.used, "--feature-columns picks features");
    nodes->feature_count = nodes->feature_columns.count;
    if (nodes->feature_count)
        CV_TRY(cv_scratch_create(importer->staging.folder, &nodes->features));
    for (bool found = true; found;) {
        CV_TRY(cv_csv_next(csv, &found));
        if (found)
            CV_TRY(read_row(importer, nodes, csv, &chosen));
    }
    cv_csv_note(csv, importer->options->note);
    nodes->feature_rows = nodes->feature_count ? nodes->listed : 0;
    return COVEY_OK;
}
