/* Gives the imported nodes their ids, and puts what is known of them in that order. */
#include "graph/import/importer.h"

#include <math.h>

/* Text among ids that are nearly all numbers is likely a slip. */
#define STRAY_SHARE 10

typedef struct settling {
    cv_importer *importer;
    cv_node_import *nodes;
    cv_node_source *source;
    uint32_t *numbers; /* by id */
    bool consecutive;  /* the user's ids are a run of whole numbers from 0 or 1 */
    bool own_ids;      /* and from 0, so they need no stored names */
} settling;

static bool plain_number(const char *name, int64_t *value)
{
    return name[0] >= '0' && name[0] <= '9' && (name[0] != '0' || !name[1]) &&
           cv_parse_integer(name, value);
}

/* With features and no node list, row i is node i, whether or not an edge names it. */
static covey_status add_isolated_nodes(const cv_importer *importer, cv_node_import *nodes)
{
    int64_t rows = (int64_t)nodes->features.rows;
    int64_t given = importer->options->first_id;
    int64_t base = given >= 0 ? given : cv_names_find(&nodes->names, "0") == CV_NO_NAME;
    int64_t highest = 0;
    for (size_t number = 0; number < nodes->names.offsets.count; number++) {
        int64_t value;
        const char *name = cv_names_get(&nodes->names, number);
        if (!plain_number(name, &value) || value < base || value >= rows + base)
            return cv_fail(COVEY_ERR_INPUT,
                           "%s: none of its %" PRId64 " rows is for node \"%.100s\"; without "
                           "--nodes or a column of ids, row i is node i",
                           nodes->files->features, rows, name);
        highest = CV_MAX(highest, value);
    }
    if (given < 0 && base == 1 && highest < rows)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: the first row could be node 0 or node 1, since no edge names node 0 or "
                       "node %" PRId64 "; pass --first-id 0 or --first-id 1",
                       nodes->files->features, rows);
    for (int64_t value = base; value < rows + base; value++)
        CV_TRY(cv_names_add(&nodes->names, cv_decimal_of(value).text, &(uint32_t){0}));
    return COVEY_OK;
}

/* Whole numbers go in rising order, and other names in the order they appeared. */
static covey_status assign_ids(settling *self)
{
    cv_node_import *nodes = self->nodes;
    size_t count = nodes->names.offsets.count;
    cv_ranked *order;
    CV_TRY(CV_ARENA_NEW(&self->importer->arena, nodes->ids, count));
    CV_TRY(CV_ARENA_NEW(&self->importer->arena, self->numbers, count));
    CV_TRY(CV_NEW(order, count));
    size_t texts = 0;
    const char *example = NULL;
    for (uint32_t number = 0; number < count; number++) {
        order[number].index = number;
        const char *name = cv_names_get(&nodes->names, number);
        if (!plain_number(name, &order[number].key) && texts++ == 0)
            example = name;
    }
    bool numeric = count > 0 && texts == 0;
    if (texts && texts <= count / STRAY_SHARE)
        cv_import_note(self->importer,
                       "%zu of the %zu node ids are not plain whole numbers, such as \"%.60s\"; "
                       "each is a node of its own",
                       texts, count, example);
    if (numeric)
        qsort(order, count, sizeof *order, cv_compare_ranked);
    self->consecutive =
        numeric && order[0].key <= 1 && order[count - 1].key - order[0].key + 1 == (int64_t)count;
    self->own_ids = self->consecutive && order[0].key == 0;
    for (uint32_t id = 0; id < count; id++) {
        self->numbers[id] = (uint32_t)order[id].index;
        nodes->ids[order[id].index] = id;
    }
    free(order);
    self->source->count = count;
    return COVEY_OK;
}

static covey_status keep_names(settling *self)
{
    const cv_names *names = &self->nodes->names;
    char *text;
    int64_t *offsets;
    CV_TRY(CV_ARENA_NEW(&self->importer->arena, text, names->text.count));
    CV_TRY(CV_ARENA_NEW(&self->importer->arena, offsets, self->source->count));
    char *end = text;
    for (size_t id = 0; id < self->source->count; id++) {
        offsets[id] = end - text;
        end = stpcpy(end, cv_names_get(names, self->numbers[id])) + 1;
    }
    self->source->name_text = text;
    self->source->name_bytes = names->text.count;
    self->source->name_offsets = offsets;
    return COVEY_OK;
}

static uint32_t row_in(const cv_uint32s *rows, uint32_t number)
{
    return number < rows->count ? rows->data[number] : CV_NO_ROW;
}

static uint32_t listed_row(const settling *self, size_t id)
{
    return row_in(&self->nodes->row_of, self->numbers[id]);
}

static bool features_follow_ids(const settling *self)
{
    return self->nodes->features_by_position && self->consecutive &&
           self->nodes->features.rows == self->source->count;
}

static uint32_t feature_row(const settling *self, size_t id)
{
    if (self->nodes->feature_row_of.count)
        return row_in(&self->nodes->feature_row_of, self->numbers[id]);
    return features_follow_ids(self) ? (uint32_t)id : listed_row(self, id);
}

static covey_status list_feature_rows(const settling *self, const char *path, uint32_t *rows)
{
    const cv_node_import *nodes = self->nodes;
    if (nodes->features_by_position && !features_follow_ids(self) &&
        nodes->features.rows != nodes->listed)
        return cv_fail(COVEY_ERR_INPUT, "%s: %zu rows of features, but %s lists %zu nodes%s", path,
                       nodes->features.rows, nodes->list_path, nodes->listed,
                       nodes->features.rows < nodes->listed ? "; is the file cut short?" : "");
    bool list_in_order = true;
    for (size_t id = 0; id < self->source->count; id++) {
        rows[id] = feature_row(self, id);
        list_in_order &= listed_row(self, id) == id || listed_row(self, id) == CV_NO_ROW;
        if (rows[id] == CV_NO_ROW && !self->importer->options->add_missing_nodes)
            return cv_fail(COVEY_ERR_INPUT,
                           "%s: there is no row for node \"%.100s\"; add one, or pass "
                           "--add-missing-nodes to give it zeros",
                           path, cv_names_get(&nodes->names, self->numbers[id]));
    }
    if (features_follow_ids(self) && !list_in_order)
        cv_import_note(self->importer,
                       "%s: taking the rows in order of node id, which is not the order of %s",
                       path, nodes->list_path);
    return COVEY_OK;
}

static covey_status settle_features(settling *self)
{
    cv_node_import *nodes = self->nodes;
    const char *path = nodes->files->features ? nodes->files->features : nodes->list_path;
    uint32_t *rows;
    CV_TRY(CV_NEW(rows, self->source->count));
    covey_status status = list_feature_rows(self, path, rows);
    CV_THEN(status, cv_node_features_settle(&nodes->features, path, rows, &self->importer->staging,
                                            self->source));
    free(rows);
    return status;
}

static uint32_t label_row(const settling *self, size_t id)
{
    return self->nodes->are_labels_libsvms ? feature_row(self, id) : listed_row(self, id);
}

static float label_of(const settling *self, size_t id)
{
    uint32_t row = label_row(self, id);
    return row == CV_NO_ROW ? NAN : self->nodes->labels.data[row];
}

static covey_status settle_quantities(settling *self)
{
    float *quantities;
    CV_TRY(CV_ARENA_NEW(&self->importer->arena, quantities, self->source->count));
    for (size_t id = 0; id < self->source->count; id++)
        quantities[id] = label_of(self, id);
    self->source->quantities = quantities;
    return COVEY_OK;
}

static covey_status settle_label_sets(settling *self)
{
    size_t width = cv_label_set_words(self->nodes->features.schema.classes.count);
    uint32_t *sets;
    CV_TRY(CV_ARENA_NEW(&self->importer->arena, sets, self->source->count * width));
    for (size_t id = 0; id < self->source->count; id++)
        if (label_row(self, id) != CV_NO_ROW)
            memcpy(sets + id * width, self->nodes->label_sets.data + label_row(self, id) * width,
                   width * sizeof *sets);
    self->source->label_sets = sets;
    return COVEY_OK;
}

static covey_status settle_labels(settling *self)
{
    const cv_node_import *nodes = self->nodes;
    int32_t *labels;
    uint8_t *splits;
    CV_TRY(CV_ARENA_NEW(&self->importer->arena, labels, self->source->count));
    CV_TRY(CV_ARENA_NEW(&self->importer->arena, splits, self->source->count));
    size_t dropped = 0;
    for (size_t id = 0; id < self->source->count; id++) {
        uint32_t row = listed_row(self, id);
        float label = label_of(self, id);
        labels[id] = isnan(label) ? -1 : nodes->are_labels_quantities ? 0 : (int32_t)label;
        if (row == CV_NO_ROW || !nodes->splits.count)
            continue;
        dropped += labels[id] < 0 && nodes->splits.data[row] != COVEY_SPLIT_NONE;
        splits[id] = labels[id] < 0 ? COVEY_SPLIT_NONE : nodes->splits.data[row];
    }
    if (dropped)
        cv_import_note(self->importer,
                       "%s: %zu nodes have a split but no label, and so are in no split",
                       nodes->list_path, dropped);
    if (!nodes->splits.count)
        cv_import_note(
            self->importer,
            "%s: there is no split column, so the labelled nodes are split 60/20/20 at random",
            nodes->are_labels_libsvms ? nodes->files->features : nodes->list_path);
    self->source->classes = (int)nodes->features.schema.classes.count;
    self->source->class_names = nodes->features.schema.classes.data;
    self->source->labels = labels;
    self->source->splits = nodes->splits.count ? splits : NULL;
    return COVEY_OK;
}

static covey_status settle_times(settling *self)
{
    int64_t *times;
    CV_TRY(CV_ARENA_NEW(&self->importer->arena, times, self->source->count));
    for (size_t id = 0; id < self->source->count; id++) {
        if (listed_row(self, id) == CV_NO_ROW)
            return cv_fail(COVEY_ERR_INPUT, "%s: node \"%.100s\" is not listed, so it has no time",
                           self->nodes->list_path,
                           cv_names_get(&self->nodes->names, self->numbers[id]));
        times[id] = self->nodes->times.data[listed_row(self, id)];
    }
    self->source->times = times;
    return COVEY_OK;
}

covey_status cv_import_settle_nodes(cv_importer *importer, int type)
{
    cv_node_import *nodes = &importer->nodes[type];
    settling self = {.importer = importer, .nodes = nodes, .source = &importer->node_sources[type]};
    self.source->name = nodes->type;
    if (nodes->features_by_position && !nodes->list_path)
        CV_TRY(add_isolated_nodes(importer, nodes));
    CV_TRY(assign_ids(&self));
    if (!self.own_ids)
        CV_TRY(keep_names(&self));
    if (nodes->features.width)
        CV_TRY(settle_features(&self));
    if (nodes->features.schema.classes.count || nodes->are_labels_quantities)
        CV_TRY(settle_labels(&self));
    if (nodes->are_labels_quantities)
        CV_TRY(settle_quantities(&self));
    if (nodes->label_sets.count)
        CV_TRY(settle_label_sets(&self));
    if (nodes->times.count)
        CV_TRY(settle_times(&self));
    cv_names_free(&nodes->names);
    return COVEY_OK;
}
