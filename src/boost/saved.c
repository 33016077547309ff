/* A booster in a state. A checkpoint adds a piece with the new rounds from worker 0, and replaces a
 * piece with each worker's margins. docs/formats.md has the layout. */
#include "base/control.h"
#include "base/hash.h"
#include "boost/booster.h"
#include "boost/library.h"
#include "boost/link.h"

/* At this many pieces of trees, the next holds them all, so that manifests stay short. */
#define MOST_LAYERS 256

enum {
    TREES,
    MARGINS
};

/* What comes before each matrix's margins. */
typedef struct margins_header {
    uint64_t id;
    uint64_t first;
    uint64_t rows;
    uint64_t outputs;
} margins_header;

static covey_booster *booster_of(cv_component *component)
{
    return (covey_booster *)component;
}

static int64_t member(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static void commit(cv_component *component)
{
    covey_booster *self = booster_of(component);
    self->committed_rounds = self->info.rounds;
}

static void rollback(cv_component *component)
{
    covey_booster *self = booster_of(component);
    if (self->info.rounds == self->committed_rounds || self->failure.status != COVEY_OK)
        return;
    cv_failure_keep(&self->failure,
                    self->forest.is_whole
                        ? cv_fail(COVEY_ERR_RESTART, "%s, so its rounds cannot be rolled back",
                                  self->params.reloads)
                        : cv_booster_harvest(self));
    cv_booster_drop_views(self);
    cv_forest_cut(&self->forest, self->committed_rounds);
    cv_booster_review(self, self->committed_rounds);
}

/* A survivor can stay blocked in XGBoost's sockets, and the matrices would have to be built again
 * anyway. */
static covey_status regroup(cv_component *component)
{
    (void)component;
    cv_link_break();
    return cv_fail(COVEY_ERR_RESTART, "a worker was lost, and XGBoost cannot go on without it");
}

/* Each round is the length of its trees' text, its metrics, and that text. */
static covey_status pack_rounds(covey_booster *self, int64_t first, cv_bytes *out)
{
    const cv_forest *forest = &self->forest;
    size_t metrics = self->metric_names.count;
    CV_TRY(CV_RESERVE(*out, 0));
    CV_TRY(cv_booster_harvest(self));
    for (size_t round = (size_t)first; round < (size_t)self->committed_rounds; round++) {
        uint64_t start = round ? forest->ends.data[round - 1] : 0;
        uint64_t length = forest->ends.data[round] - start;
        CV_TRY(cv_bytes_append(out, &length, sizeof length));
        if (metrics)
            CV_TRY(cv_bytes_append(out, self->history.data + round * metrics,
                                   metrics * sizeof(double)));
        CV_TRY(cv_bytes_append(out, forest->trees.data + start, length));
    }
    return COVEY_OK;
}

static covey_status pack_margins(covey_booster *self, cv_bytes *out)
{
    size_t bytes = 0;
    for (size_t i = 0; i < self->view_count; i++)
        bytes += sizeof(margins_header) + self->views[i].count * self->outputs * sizeof(float);
    CV_TRY(CV_RESERVE(*out, bytes));
    for (const cv_view *view = self->views; view < self->views + self->view_count; view++) {
        const float *margins;
        size_t count;
        if (view->count == 0)
            continue;
        CV_TRY(cv_predict(self->live, view->handle, true, &margins, &count));
        margins_header header = {view->id, view->first, view->count, count / view->count};
        CV_TRY(cv_bytes_append(out, &header, sizeof header));
        CV_TRY(cv_bytes_append(out, margins, count * sizeof *margins));
    }
    return COVEY_OK;
}

static int64_t rounds_on_disk(const covey_booster *self)
{
    return member(json_array_get(self->saved_trees, json_array_size(self->saved_trees) - 1),
                  "rounds");
}

static bool saves_margins(const covey_booster *self)
{
    return self->options.saves_predictions && self->live && !self->forest.is_whole &&
           self->info.rounds == self->committed_rounds;
}

static covey_status begin(cv_component *component, const char *folder, int64_t step)
{
    covey_booster *self = booster_of(component);
    cv_bytes pieces[2] = {0};
    CV_TRY(cv_failure_raise(&self->failure));
    if (self->forest.is_whole && self->info.rounds != self->committed_rounds)
        return cv_fail(COVEY_ERR_ARGUMENT, "%s, so commit its rounds before a checkpoint",
                       self->params.reloads);
    if (self->forest.is_whole || json_array_size(self->saved_trees) >= MOST_LAYERS)
        json_array_clear(self->saved_trees);
    self->saving_rounds = self->committed_rounds;
    covey_status status = self->group->rank == 0
                              ? pack_rounds(self, rounds_on_disk(self), &pieces[TREES])
                              : CV_RESERVE(pieces[TREES], 0);
    CV_THEN(status, saves_margins(self) ? pack_margins(self, &pieces[MARGINS])
                                        : CV_RESERVE(pieces[MARGINS], 0));
    for (int i = TREES; i <= MARGINS; i++) {
        if (status == COVEY_OK)
            cv_piece_writer_start(&component->writers[i], folder, step, pieces[i].data,
                                  pieces[i].count);
        else
            free(pieces[i].data);
    }
    return status;
}

static json_t *describe(const covey_booster *self)
{
    json_t *names = json_array();
    for (size_t i = 0; i < self->metric_names.count; i++)
        json_array_append_new(names, cv_json_text(self->metric_names.data[i]));
    json_t *layers = json_deep_copy(self->saved_trees);
    if (self->saved_margins)
        json_array_append_new(layers, json_deep_copy(self->saved_margins));
    char *skeleton = self->saving_rounds ? json_dumps(self->forest.skeleton, JSON_COMPACT) : NULL;
    json_t *json = json_pack(
        "{so sI ss* sI ss* so so}", "params", cv_json_text(self->params.text.data), "rounds",
        (json_int_t)self->saving_rounds, "base_score", self->base_score, "outputs",
        (json_int_t)self->outputs, "skeleton", skeleton, "metrics", names, "layers", layers);
    free(skeleton);
    return json;
}

static covey_status end(cv_component *component, json_t *pieces)
{
    covey_booster *self = booster_of(component);
    for (int i = TREES; i <= MARGINS; i++) {
        json_t *layer;
        CV_TRY(cv_layer_gather(self->group, &component->writers[i], &layer));
        json_object_set_new(layer, i == TREES ? "rounds" : "margins_after",
                            json_integer(self->saving_rounds));
        bool has_files = json_array_size(json_object_get(layer, "files")) > 0;
        if (i == TREES && has_files)
            json_array_append(self->saved_trees, layer);
        if (i == MARGINS &&
            (has_files || member(self->saved_margins, "margins_after") != self->saving_rounds)) {
            json_decref(self->saved_margins);
            self->saved_margins = has_files ? json_incref(layer) : NULL;
        }
        json_decref(layer);
    }
    if (self->group->rank == 0 && json_object_set_new(pieces, component->name, describe(self)) != 0)
        return cv_fail(COVEY_ERR_MEMORY, "out of memory for a manifest");
    return COVEY_OK;
}

static covey_status unpack_rounds(covey_booster *self, cv_mapping piece)
{
    size_t metrics = self->metric_names.count;
    size_t head = sizeof(uint64_t) + metrics * sizeof(double);
    for (size_t at = 0; at < piece.bytes;) {
        uint64_t length = UINT64_MAX;
        if (piece.bytes - at >= head)
            memcpy(&length, piece.data + at, sizeof length);
        if (length == 0 || length == UINT64_MAX || length > piece.bytes - at - head)
            return cv_fail(COVEY_ERR_INPUT, "%s: damaged: a piece does not hold whole rounds",
                           self->folder);
        size_t known = self->history.count;
        CV_TRY(CV_RESIZE(self->history, known + metrics));
        memcpy(self->history.data + known, piece.data + at + sizeof length,
               metrics * sizeof(double));
        CV_TRY(cv_bytes_append(&self->forest.trees, piece.data + at + head, length));
        CV_TRY(CV_PUSH(self->forest.ends, self->forest.trees.count));
        at += head + length;
    }
    return COVEY_OK;
}

static covey_status load_layer(covey_booster *self, const json_t *layer)
{
    if (json_object_get(layer, "margins_after")) {
        json_decref(self->saved_margins);
        self->saved_margins = json_deep_copy(layer);
        return COVEY_OK;
    }
    cv_mapping piece;
    CV_TRY(cv_layer_open(self->folder, layer, 0, &piece));
    covey_status status = unpack_rounds(self, piece);
    cv_mapping_close(&piece);
    json_array_append_new(self->saved_trees, json_deep_copy(layer));
    return status;
}

static covey_status load_rounds(covey_booster *self, const json_t *stored)
{
    const char *params = json_string_value(json_object_get(stored, "params"));
    json_t *given = cv_json_text(self->params.text.data);
    bool is_same = json_equal(json_object_get(stored, "params"), given);
    json_decref(given);
    if (!is_same)
        return cv_fail(
            COVEY_ERR_MISMATCH,
            "%s belongs to another run: \"%s\" had the parameters %s, and now has %s; go back to "
            "those, or use a new folder",
            self->folder, self->component.name, params ? params : "of no booster",
            self->params.text.data);
    int64_t rounds = member(stored, "rounds");
    const char *base_score = json_string_value(json_object_get(stored, "base_score"));
    const char *skeleton = json_string_value(json_object_get(stored, "skeleton"));
    const json_t *names = json_object_get(stored, "metrics");
    const json_t *layers = json_object_get(stored, "layers");
    if (rounds == 0)
        return COVEY_OK;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const char *copy;
        CV_TRY(CV_ARENA_COPY(&self->arena, copy, name && strchr(name, '-') ? name : "-"));
        CV_TRY(CV_PUSH(self->metric_names, copy));
    }
    for (size_t i = 0; i < json_array_size(layers); i++)
        CV_TRY(load_layer(self, json_array_get(layers, i)));
    self->forest.skeleton = skeleton ? json_loads(skeleton, 0, NULL) : NULL;
    self->outputs = (size_t)member(stored, "outputs");
    if (!base_score || !self->forest.skeleton || self->outputs - 1 > UINT32_MAX ||
        (int64_t)self->forest.ends.count != rounds)
        return cv_fail(COVEY_ERR_INPUT, "%s: damaged: \"%s\" is not described in full",
                       self->folder, self->component.name);
    cv_booster_review(self, rounds);
    return CV_ARENA_COPY(&self->arena, self->base_score, base_score);
}

static covey_status load(cv_component *component, const char *folder, const json_t *pieces)
{
    covey_booster *self = booster_of(component);
    cv_forest_free(&self->forest);
    cv_booster_review(self, 0);
    json_array_clear(self->saved_trees);
    json_decref(self->saved_margins);
    self->saved_margins = NULL;
    self->base_score = NULL;
    covey_status status = folder ? CV_ARENA_COPY(&self->arena, self->folder, folder) : COVEY_OK;
    if (folder)
        CV_THEN(status, load_rounds(self, json_object_get(pieces, component->name)));
    self->committed_rounds = self->info.rounds;
    return cv_group_share_failure(self->group, status);
}

/* Copies the rows that a piece has of the view, and returns how many. With no `margins`, it only
 * counts. */
static size_t take_margins(const covey_booster *self, const cv_view *view, cv_mapping piece,
                           float *margins)
{
    size_t row_bytes = self->outputs * sizeof(float);
    margins_header header;
    for (size_t at = 0; piece.bytes - at >= sizeof header; at += header.rows * row_bytes) {
        memcpy(&header, piece.data + at, sizeof header);
        at += sizeof header;
        if (header.outputs != self->outputs || header.rows > (piece.bytes - at) / row_bytes)
            return 0;
        uint64_t first = CV_MAX(header.first, view->first);
        uint64_t end = CV_MIN(header.first + header.rows, view->first + view->count);
        if (header.id != view->id || first >= end)
            continue;
        if (margins)
            memcpy(margins + (first - view->first) * self->outputs,
                   piece.data + at + (first - header.first) * row_bytes, (end - first) * row_bytes);
        return end - first;
    }
    return 0;
}

/* Only the pieces that have some of the rows are read in full and checked. */
bool cv_booster_read_margins(const covey_booster *self, const cv_view *view, float *margins)
{
    const json_t *layer = self->saved_margins;
    size_t found = 0;
    if (!self->folder || member(layer, "margins_after") != self->info.rounds)
        return false;
    for (size_t file = 0; file < json_array_size(json_object_get(layer, "files")); file++) {
        char path[CV_PATH_MAX];
        cv_mapping piece = {0};
        bool is_wanted = cv_layer_path(path, self->folder, layer, file) == COVEY_OK &&
                         cv_mapping_open(path, &piece) == COVEY_OK &&
                         take_margins(self, view, piece, NULL);
        cv_mapping_close(&piece);
        if (is_wanted && cv_layer_open(self->folder, layer, file, &piece) == COVEY_OK)
            found += take_margins(self, view, piece, margins);
        cv_mapping_close(&piece);
    }
    return found == view->count;
}

covey_status covey_state_add_booster(covey_state *state, const char *name, covey_booster *self)
{
    static const cv_component_kind kind = {.commit = commit,
                                           .rollback = rollback,
                                           .regroup = regroup,
                                           .begin = begin,
                                           .end = end,
                                           .load = load};
    if (!self || self->component.kind || self->info.rounds)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "\"%s\" must be a booster that has no rounds and is in no state", name);
    if (!self->saved_trees)
        self->saved_trees = json_array();
    CV_TRY(cv_state_add_component(state, self->group, &kind,
                                  cv_hash(self->params.text.data, self->params.text.count),
                                  (covey_item){name, self, 0}, &self->component));
    self->committed_rounds = -1;
    return COVEY_OK;
}
