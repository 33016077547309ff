#include "train/gnn/columns.h"

#include "graph/graph.h"

/* One of the list that docs/formats.md describes, and where its features begin. */
typedef struct column {
    const char *name;
    const json_t *categories;
    const json_t *fill;
    size_t first;
    cv_scaling scaling; /* with a scale of 0 for none */
} column;

/* One matrix of the first layer, as it is and as it will be. */
typedef struct matrices {
    const float *from;
    float *to;
    size_t out;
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

static void add_row(const matrices *self, size_t from, size_t to, double factor)
{
    for (size_t k = 0; k < self->out; k++)
        self->to[to * self->out + k] += (float)(factor * self->from[from * self->out + k]);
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
            add_row(self, known->first + k, given->first + g, 1);
            unknown--;
            break;
        }
    }
    if (!given->categories)
        add_row(self, known->first, given->first, 1);
    if (!given->categories && given->fill && known->fill) {
        add_row(self, known->first + 1, given->first + 1, 1);
        add_row(self, known->first, given->first + 1,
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

static covey_status scale(covey_graph *graph, const column *like, const column *given)
{
    bool is_scaled = like->scaling.scale > 0 && !given->categories;
    return is_scaled ? cv_graph_scale_features(graph, 0, given->first, like->scaling) : COVEY_OK;
}

static covey_status scale_all(covey_graph *graph, const json_t *list, const char *owner)
{
    column *columns;
    size_t features = (size_t)covey_graph_node_type(graph, 0)->features;
    CV_TRY(list ? list_columns(list, features, owner, &graph->arena, &columns) : COVEY_OK);
    for (size_t i = 0; list && i < json_array_size(list); i++)
        CV_TRY(scale(graph, &columns[i], &columns[i]));
    return COVEY_OK;
}

covey_status cv_gnn_scale_columns(covey_graph *graph, const char *name)
{
    return scale_all(graph, cv_graph_columns(graph, 0), name);
}

void cv_gnn_add_scaling(const covey_graph *graph, cv_settings *settings)
{
    size_t count = cv_graph_scaled_columns(graph, 0);
    if (count)
        cv_settings_add(settings, "the number of scaled columns", "%zu", count);
}

static covey_status refit(cv_gnn_model *model, const json_t *known_list, covey_graph *graph,
                          const char *name, covey_warn_fn *note)
{
    const json_t *given_list = cv_graph_columns(graph, 0);
    size_t features = (size_t)covey_graph_node_type(graph, 0)->features;
    cv_shape old = model->shape;
    cv_shape *shape = &model->shape;
    const float *before = model->weights.parameters;
    column *known;
    column *given;
    float *after;
    CV_TRY(list_columns(known_list, old.features, model->file.path, &model->arena, &known));
    CV_TRY(list_columns(given_list, features, name, &model->arena, &given));
    shape->features = features;
    CV_TRY(cv_shape_lay_out(shape, old.layers[0].out, cv_shape_outputs(&old)));
    CV_TRY(CV_ARENA_NEW(&model->arena, after, shape->parameters));
    const cv_layer *layer = &shape->layers[0];
    memcpy(after + layer->bias, before + old.layers[0].bias,
           (old.parameters - old.layers[0].bias) * sizeof *after);
    for (size_t m = 0; m < shape->kind->matrices; m++) {
        matrices pair = {before + old.layers[0].weights + m * old.layers[0].in * layer->out,
                         after + layer->weights + m * layer->in * layer->out, layer->out};
        for (size_t e = 0; e < shape->embedding; e++)
            add_row(&pair, old.features + e, features + e, 1);
        for (size_t i = 0; i < json_array_size(known_list); i++) {
            const column *found;
            CV_TRY(find_column(&known[i], i, given, json_array_size(given_list), name, &found));
            CV_TRY(scale(graph, &known[i], found));
            size_t unknown = move_column(&pair, &known[i], found);
            if (unknown && m == 0)
                cv_note(note, NULL,
                        "%s: the column \"%.100s\" has %zu categories that it lacked in training, "
                        "which count as missing",
                        name, found->name, unknown);
        }
    }
    model->weights.parameters = after;
    return COVEY_OK;
}

covey_status cv_gnn_match_columns(cv_gnn_model *model, covey_graph *graph, const char *name,
                                  covey_warn_fn *note)
{
    json_t *known = json_loads(cv_safetensors_text(&model->file, "columns"), 0, NULL);
    const json_t *given = cv_graph_columns(graph, 0);
    covey_status status = COVEY_OK;
    if (known && given && !json_equal(known, given))
        status = refit(model, known, graph, name, note);
    else if (model->shape.features == (size_t)covey_graph_node_type(graph, 0)->features)
        status = scale_all(graph, known, model->file.path);
    json_decref(known);
    return status;
}
