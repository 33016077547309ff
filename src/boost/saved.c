/* A booster in a state. A checkpoint adds a piece with the new rounds from worker 0, and replaces a
 * piece with each worker's margins. docs/reference/formats.md has the layout. */
#include "boost/connection.h"
#include "boost/live.h"
#include "boost/packed.h"
#include "io/io.h"

/* At this many pieces of trees, the next holds them all, so that manifests stay short. */
#define MOST_SEGMENTS 256

enum {
    TREES,
    MARGINS
};

static covey_booster *booster_of(cv_component *component)
{
    return (covey_booster *)component;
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
                        : cv_booster_collect_trees(self));
    cv_booster_drop_views(self);
    cv_forest_cut(&self->forest, self->committed_rounds);
    cv_booster_set_rounds(self, self->committed_rounds);
}

/* A survivor can stay blocked in XGBoost's sockets, and the matrices would have to be built again
 * anyway. */
static covey_status regroup(cv_component *component)
{
    (void)component;
    cv_connection_break();
    return cv_fail(COVEY_ERR_RESTART, "a worker was lost, and XGBoost cannot go on without it");
}

static int64_t rounds_on_disk(const covey_booster *self)
{
    return cv_json_get_integer(
        json_array_get(self->saved_trees, json_array_size(self->saved_trees) - 1), "rounds");
}

static bool saves_margins(const covey_booster *self)
{
    return self->options.saves_predictions && !self->forest.is_whole &&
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
    if (self->forest.is_whole || json_array_size(self->saved_trees) >= MOST_SEGMENTS)
        json_array_clear(self->saved_trees);
    self->saving_rounds = self->committed_rounds;
    covey_status status = covey_group_rank(self->group) == 0
                              ? cv_booster_pack_rounds(self, rounds_on_disk(self),
                                                       self->committed_rounds, &pieces[TREES])
                              : CV_RESERVE(pieces[TREES], 0);
    CV_THEN(status, saves_margins(self) ? cv_booster_pack_margins(self, &pieces[MARGINS])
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
    json_t *json = cv_booster_outline(self, self->saving_rounds);
    json_t *segments = json_deep_copy(self->saved_trees);
    if (self->saved_margins)
        json_array_append_new(segments, json_deep_copy(self->saved_margins));
    if (json_object_set_new(json, "layers", segments) == 0)
        return json;
    json_decref(json);
    return NULL;
}

static covey_status end(cv_component *component, json_t *pieces)
{
    covey_booster *self = booster_of(component);
    for (int i = TREES; i <= MARGINS; i++) {
        json_t *segment;
        CV_TRY(cv_segment_gather(self->group, &component->writers[i], &segment));
        json_object_set_new(segment, i == TREES ? "rounds" : "margins_after",
                            json_integer(self->saving_rounds));
        bool has_files = json_array_size(json_object_get(segment, "files")) > 0;
        if (i == TREES && has_files)
            json_array_append(self->saved_trees, segment);
        if (i == MARGINS &&
            (has_files ||
             cv_json_get_integer(self->saved_margins, "margins_after") != self->saving_rounds)) {
            json_decref(self->saved_margins);
            self->saved_margins = has_files ? json_incref(segment) : NULL;
        }
        json_decref(segment);
    }
    if (covey_group_rank(self->group) == 0 &&
        json_object_set_new(pieces, component->name, describe(self)) != 0)
        return cv_fail(COVEY_ERR_MEMORY, "out of memory for a manifest");
    return COVEY_OK;
}

static covey_status load_segment(covey_booster *self, const json_t *segment)
{
    if (json_object_get(segment, "margins_after")) {
        json_decref(self->saved_margins);
        self->saved_margins = json_deep_copy(segment);
        return COVEY_OK;
    }
    cv_mapping piece;
    CV_TRY(cv_segment_open(self->folder, segment, 0, &piece));
    covey_status status = cv_booster_unpack_rounds(self, piece, 0, self->folder);
    cv_mapping_close(&piece);
    json_array_append_new(self->saved_trees, json_deep_copy(segment));
    return status;
}

static covey_status load_rounds(covey_booster *self, const json_t *stored)
{
    const json_t *segments = json_object_get(stored, "layers");
    CV_TRY(cv_booster_begin_load(self, stored, self->folder));
    if (cv_json_get_integer(stored, "rounds") == 0)
        return COVEY_OK;
    for (size_t i = 0; i < json_array_size(segments); i++)
        CV_TRY(load_segment(self, json_array_get(segments, i)));
    return cv_booster_end_load(self, stored, self->folder);
}

static covey_status load(cv_component *component, const char *folder, const json_t *pieces)
{
    covey_booster *self = booster_of(component);
    cv_forest_free(&self->forest);
    cv_booster_set_rounds(self, 0);
    json_array_clear(self->saved_trees);
    json_decref(self->saved_margins);
    self->saved_margins = NULL;
    self->base_score = NULL;
    self->columns = 0;
    covey_status status = folder ? CV_ARENA_COPY(&self->arena, self->folder, folder) : COVEY_OK;
    if (folder)
        CV_THEN(status, load_rounds(self, json_object_get(pieces, component->name)));
    self->committed_rounds = self->info.rounds;
    return cv_group_share_failure(self->group, status);
}

covey_status covey_state_add_booster(covey_state *state, const char *name, covey_booster *self)
{
    static const cv_component_kind kind = {.is_fixed = true,
                                           .commit = commit,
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
                                  (covey_item){.name = name, .data = self}, &self->component));
    self->committed_rounds = -1;
    return COVEY_OK;
}
