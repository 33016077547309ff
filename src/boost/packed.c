#include "boost/packed.h"

/* What comes before each matrix's margins. */
typedef struct margins_header {
    uint64_t id;
    uint64_t first;
    uint64_t rows;
    uint64_t outputs;
} margins_header;

json_t *cv_booster_outline(const covey_booster *self, int64_t rounds)
{
    json_t *names = json_array();
    for (size_t i = 0; i < self->metric_names.count; i++)
        json_array_append_new(names, cv_json_text(self->metric_names.data[i]));
    char *skeleton = rounds ? json_dumps(self->forest.skeleton, JSON_COMPACT) : NULL;
    json_t *json =
        json_pack("{so sI ss* sI ss* so}", "params", cv_json_text(self->params.text.data), "rounds",
                  (json_int_t)rounds, "base_score", self->base_score, "outputs",
                  (json_int_t)self->outputs, "skeleton", skeleton, "metrics", names);
    free(skeleton);
    return json;
}

/* Each round is the length of its trees' text, its metrics, and that text. */
covey_status cv_booster_pack_rounds(covey_booster *self, int64_t first, int64_t end, cv_bytes *out)
{
    const cv_forest *forest = &self->forest;
    size_t metrics = self->metric_names.count;
    CV_TRY(CV_RESERVE(*out, 0));
    CV_TRY(cv_booster_collect_trees(self));
    for (size_t round = (size_t)first; round < (size_t)end; round++) {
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

covey_status cv_booster_pack_margins(covey_booster *self, cv_bytes *out)
{
    size_t bytes = 0;
    if (!self->live) {
        CV_TRY(CV_RESERVE(*out, 0));
        bool is_present = self->given_after == self->info.rounds && self->given_margins.count;
        return is_present
                   ? cv_bytes_append(out, self->given_margins.data, self->given_margins.count)
                   : COVEY_OK;
    }
    for (size_t i = 0; i < self->view_count; i++)
        bytes += sizeof(margins_header) + self->views[i].count * self->outputs * sizeof(float);
    CV_TRY(CV_RESERVE(*out, bytes));
    for (const cv_view *view = self->views; view < self->views + self->view_count; view++) {
        const float *margins;
        size_t count;
        if (view->count == 0)
            continue;
        CV_TRY(cv_predict(self->live, view->handle, CV_MARGINS, &margins, &count));
        margins_header header = {.id = view->id,
                                 .first = view->first,
                                 .rows = view->count,
                                 .outputs = count / view->count};
        CV_TRY(cv_bytes_append(out, &header, sizeof header));
        CV_TRY(cv_bytes_append(out, margins, count * sizeof *margins));
    }
    return COVEY_OK;
}

covey_status cv_booster_begin_load(covey_booster *self, const json_t *outline, const char *place)
{
    const char *params = cv_json_get_text(outline, "params");
    json_t *given = cv_json_text(self->params.text.data);
    bool is_same = json_equal(json_object_get(outline, "params"), given);
    json_decref(given);
    if (!is_same)
        return cv_fail(COVEY_ERR_MISMATCH,
                       "%s belongs to another run: the booster had the parameters %s, and now has "
                       "%s; go back to those, or use a new folder",
                       place, params[0] ? params : "of no booster", self->params.text.data);
    const json_t *names = json_object_get(outline, "metrics");
    bool has_rounds = cv_json_get_integer(outline, "rounds") != 0;
    for (size_t i = self->metric_names.count; has_rounds && i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const char *copy;
        CV_TRY(CV_ARENA_COPY(&self->arena, copy, name && strchr(name, '-') ? name : "-"));
        CV_TRY(CV_PUSH(self->metric_names, copy));
    }
    return COVEY_OK;
}

covey_status cv_booster_unpack_rounds(covey_booster *self, cv_mapping piece, size_t known,
                                      const char *place)
{
    size_t metrics = self->metric_names.count;
    size_t head = sizeof(uint64_t) + metrics * sizeof(double);
    for (size_t at = 0, number = 0; at < piece.bytes; number++) {
        uint64_t length = UINT64_MAX;
        if (piece.bytes - at >= head)
            memcpy(&length, piece.data + at, sizeof length);
        if (length == 0 || length == UINT64_MAX || length > piece.bytes - at - head)
            return cv_fail(COVEY_ERR_INPUT, "%s: damaged: a piece does not hold whole rounds",
                           place);
        const char *round = piece.data + at;
        at += head + length;
        if (number < known)
            continue;
        size_t held = self->history.count;
        CV_TRY(CV_RESIZE(self->history, held + metrics));
        memcpy(self->history.data + held, round + sizeof length, metrics * sizeof(double));
        CV_TRY(cv_bytes_append(&self->forest.trees, round + head, length));
        CV_TRY(CV_PUSH(self->forest.ends, self->forest.trees.count));
    }
    return COVEY_OK;
}

static size_t size_in(json_t *skeleton, const char *name)
{
    const char *text = "0";
    json_unpack(skeleton, "{s{s{ss}}}", "learner", "learner_model_param", name, &text);
    return strtoull(text, NULL, 10);
}

covey_status cv_booster_end_load(covey_booster *self, const json_t *outline, const char *place)
{
    int64_t rounds = cv_json_get_integer(outline, "rounds");
    const char *base_score = json_string_value(json_object_get(outline, "base_score"));
    const char *skeleton = json_string_value(json_object_get(outline, "skeleton"));
    json_decref(self->forest.skeleton);
    self->forest.skeleton = skeleton ? json_loads(skeleton, 0, NULL) : NULL;
    self->columns = size_in(self->forest.skeleton, "num_feature");
    size_t outputs = CV_MAX(size_in(self->forest.skeleton, "num_class"),
                            size_in(self->forest.skeleton, "num_target"));
    self->outputs = (size_t)cv_json_get_integer(outline, "outputs");
    if (!base_score || !self->forest.skeleton || self->outputs != outputs ||
        outputs - 1 > UINT32_MAX || (int64_t)self->forest.ends.count != rounds ||
        self->history.count != self->forest.ends.count * self->metric_names.count)
        return cv_fail(COVEY_ERR_INPUT, "%s: damaged: the booster is not described in full", place);
    cv_booster_set_rounds(self, rounds);
    return CV_ARENA_COPY(&self->arena, self->base_score, base_score);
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

/* The checkpoint's segment of margins if it is of the present round, or else NULL. */
static const json_t *saved_margins(const covey_booster *self)
{
    int64_t rounds = cv_json_get_integer(self->saved_margins, "margins_after");
    return self->folder && rounds == self->info.rounds ? self->saved_margins : NULL;
}

/* Only the pieces that have some of the rows are read in full and checked. */
bool cv_booster_read_margins(const covey_booster *self, const cv_view *view, float *margins)
{
    const json_t *segment = saved_margins(self);
    size_t found = 0;
    cv_mapping given = {.data = self->given_margins.data, .bytes = self->given_margins.count};
    if (self->given_after == self->info.rounds)
        return take_margins(self, view, given, margins) == view->count;
    for (size_t file = 0; file < json_array_size(json_object_get(segment, "files")); file++) {
        char path[CV_PATH_MAX];
        cv_mapping piece = {0};
        bool is_wanted = cv_segment_path(path, self->folder, segment, file) == COVEY_OK &&
                         cv_mapping_open(path, &piece) == COVEY_OK &&
                         take_margins(self, view, piece, NULL);
        cv_mapping_close(&piece);
        if (is_wanted && cv_segment_open(self->folder, segment, file, &piece) == COVEY_OK)
            found += take_margins(self, view, piece, margins);
        cv_mapping_close(&piece);
    }
    return found == view->count;
}

covey_status cv_booster_copy_saved_margins(const covey_booster *self, cv_bytes *out)
{
    const json_t *segment = saved_margins(self);
    covey_status status = COVEY_OK;
    for (size_t file = 0; file < json_array_size(json_object_get(segment, "files")); file++) {
        cv_mapping piece = {0};
        if (cv_segment_open(self->folder, segment, file, &piece) == COVEY_OK)
            CV_THEN(status, cv_bytes_append(out, piece.data, piece.bytes));
        cv_mapping_close(&piece);
    }
    return status;
}
