#include "train/gnn/columns.h"

#include "graph/graph.h"

/* One of the list that docs/reference/formats.md describes, and where its features begin. */
typedef struct column {
    const char *name;
    const json_t *categories;
    const json_t *fill;
    size_t first;
    cv_scaling scaling; /* with a scale of 0 for none */
} column;

/* One piece of the parameters, as it is and as it will be. */
typedef struct matrices {
    const cv_piece *pieces[2];
    const float *from;
    float *to;
} matrices;

static covey_status list_columns(const json_t *list, size_t features, const char *owner,
                                 cv_arena *arena, column **result)
{
    size_t first = 0;
    CV_TRY(CV_ARENA_NEW(arena, *result, json_array_size(list)));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *member = json_array_get(list, i);
        column one = {cv_json_get_text(member, "name"),
                      json_object_get(member, "categories"),
                      json_object_get(member, "fill"),
                      first,
                      {json_number_value(json_object_get(member, "center")),
                       json_number_value(json_object_get(member, "scale"))}};
        first += cv_column_width(member);
        (*result)[i] = one;
    }
    return first == features ? COVEY_OK
                             : cv_fail(COVEY_ERR_INPUT,
                                       "%s: damaged: the columns do not fit the features", owner);
}

static void add_input(const matrices *self, size_t from, size_t to, double factor)
{
    for (size_t k = 0; k < self->pieces[0]->rows; k++)
        self->to[cv_piece_place(self->pieces[1], k, to)] +=
            (float)(factor * self->from[cv_piece_place(self->pieces[0], k, from)]);
}

/* Returns how many of the graph's categories the model lacks. */
static size_t move_column(const matrices *self, const column *known, const column *given)
{
    size_t unknown = json_array_size(given->categories);
    for (size_t g = 0; g < json_array_size(given->categories); g++) {
        for (size_t k = 0; k < json_array_size(known->categories); k++) {
            if (!json_equal(json_array_get(given->categories, g),
                            json_array_get(known->categories, k)))
                continue;
            add_input(self, known->first + k, given->first + g, 1);
            unknown--;
            break;
        }
    }
    if (!given->categories)
        add_input(self, known->first, given->first, 1);
    if (!given->categories && given->fill && known->fill) {
        add_input(self, known->first + 1, given->first + 1, 1);
        add_input(self, known->first, given->first + 1,
                  (json_number_value(known->fill) - json_number_value(given->fill)) /
                      (known->scaling.scale > 0 ? known->scaling.scale : 1));
    }
    return unknown;
}

/* A column in its old place comes first, since a header may repeat a name. */
static covey_status find_column(const column *known, size_t place, const column *given,
                                size_t count, const char *name, const column **found)
{
    *found = place < count && strcmp(given[place].name, known->name) == 0 ? &given[place] : NULL;
    for (size_t i = 0; !*found && known->name[0] && i < count; i++)
        *found = strcmp(given[i].name, known->name) == 0 ? &given[i] : NULL;
    if (!*found)
        return cv_fail(COVEY_ERR_MISMATCH,
                       "%s: the nodes have no column \"%.100s\", which the model was trained on; "
                       "see import's notes on the columns that it leaves out",
                       name, known->name);
    if (!known->categories != !(*found)->categories)
        return cv_fail(COVEY_ERR_MISMATCH,
                       "%s: the column \"%.100s\" has %s, unlike in training; see import's "
                       "--text-columns",
                       name, known->name, known->categories ? "numbers" : "text");
    return COVEY_OK;
}

static covey_status scale(covey_graph *graph, int type, const column *like, const column *given)
{
    bool is_scaled = like->scaling.scale > 0 && !given->categories;
    return is_scaled ? cv_graph_scale_features(graph, type, given->first, like->scaling) : COVEY_OK;
}

static covey_status scale_all(covey_graph *graph, int type, const json_t *list, const char *owner)
{
    column *columns;
    size_t features = (size_t)graph->nodes[type].info.features;
    CV_TRY(list ? list_columns(list, features, owner, &graph->arena, &columns) : COVEY_OK);
    for (size_t i = 0; list && i < json_array_size(list); i++)
        CV_TRY(scale(graph, type, &columns[i], &columns[i]));
    return COVEY_OK;
}

covey_status cv_gnn_scale_columns(covey_graph *graph, const char *name)
{
    for (int type = 0; type < graph->info.node_type_count; type++)
        CV_TRY(scale_all(graph, type, cv_graph_columns(graph, type), name));
    return COVEY_OK;
}

void cv_gnn_add_scaling(const covey_graph *graph, cv_settings *settings)
{
    size_t count = 0;
    for (int type = 0; type < graph->info.node_type_count; type++)
        count += cv_graph_scaled_columns(graph, type);
    if (count)
        cv_settings_add(settings, "the number of scaled columns", "%zu", count);
}

/* Fits a model to the columns of one type of node. */
typedef struct fitter {
    cv_gnn_model *model;
    covey_graph *graph;
    int type;
    const char *name;
    covey_warn_fn *note;
    const json_t *known_list;
    column *known;
    column *given;
    cv_shape old;
    cv_pieces pieces[2]; /* of the old shape, and of the new one */
} fitter;

static covey_status refit_piece(fitter *self, const matrices *pair)
{
    size_t width = CV_MAX(pair->pieces[0]->columns, 1);
    bool has_features = pair->pieces[0]->input_type == self->type;
    size_t kept = has_features ? self->old.inputs[self->type].embedding : width;
    for (size_t k = 1; k <= kept; k++)
        add_input(pair, width - k, CV_MAX(pair->pieces[1]->columns, 1) - k, 1);
    if (!has_features)
        return COVEY_OK;
    size_t count = json_array_size(cv_graph_columns(self->graph, self->type));
    for (size_t i = 0; i < json_array_size(self->known_list); i++) {
        const column *found;
        CV_TRY(find_column(&self->known[i], i, self->given, count, self->name, &found));
        CV_TRY(scale(self->graph, self->type, &self->known[i], found));
        size_t unknown = move_column(pair, &self->known[i], found);
        if (unknown)
            cv_note(self->note, NULL,
                    "%s: the column \"%.100s\" has %zu categories that it lacked in training, "
                    "which count as missing",
                    self->name, found->name, unknown);
    }
    self->note = NULL;
    return COVEY_OK;
}

static covey_status refit(fitter *self)
{
    cv_gnn_model *model = self->model;
    cv_shape *shape = &model->shape;
    size_t features = (size_t)self->graph->nodes[self->type].info.features;
    float *after;
    CV_TRY(list_columns(self->known_list, shape->inputs[self->type].features, model->file.path,
                        &model->arena, &self->known));
    CV_TRY(list_columns(cv_graph_columns(self->graph, self->type), features, self->name,
                        &model->arena, &self->given));
    self->old = *shape;
    shape->arena = (cv_arena){0};
    shape->inputs[self->type].features = features;
    CV_TRY(cv_shape_lay_out(shape));
    CV_TRY(cv_pieces_list(&self->old, &self->pieces[0]));
    CV_TRY(cv_pieces_list(shape, &self->pieces[1]));
    CV_TRY(CV_ARENA_NEW(&model->arena, after, shape->parameters));
    for (size_t i = 0; i < self->pieces[0].count; i++)
        CV_TRY(refit_piece(self, &(matrices){{&self->pieces[0].data[i], &self->pieces[1].data[i]},
                                             model->weights.parameters,
                                             after}));
    model->weights.parameters = after;
    return COVEY_OK;
}

static covey_status match_columns(fitter *self)
{
    const json_t *given = cv_graph_columns(self->graph, self->type);
    size_t features = (size_t)self->graph->nodes[self->type].info.features;
    if (self->known_list && given && !json_equal(self->known_list, given))
        return refit(self);
    if (self->model->shape.inputs[self->type].features != features)
        return COVEY_OK;
    return scale_all(self->graph, self->type, self->known_list, self->model->file.path);
}

covey_status cv_gnn_model_fit(cv_gnn_model *model, covey_graph *graph, const char *name,
                              covey_warn_fn *note)
{
    CV_TRY(cv_graph_add_reverse_types(graph));
    CV_TRY(cv_description_check_types(model->description, graph, name));
    for (int type = 0; type < graph->info.node_type_count; type++) {
        const json_t *known =
            json_object_get(cv_described_nodes(model->description, type), "columns");
        fitter self = {model, graph, type, name, note, known};
        covey_status status = match_columns(&self);
        cv_shape_free(&self.old);
        free(self.pieces[0].data);
        free(self.pieces[1].data);
        CV_TRY(status);
    }
    return cv_description_check_nodes(model->description, &model->shape, graph, name);
}
