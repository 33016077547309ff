/* The first layer's products on dense features and embeddings. A pass stores the inputs of only
 * those nodes that it does not share with other passes, and multiplies only those. */
#include "nn/cpu/pass.h"

#define PREFETCH_SHARED 4

static size_t source_width(const cv_cpu_state *self, int source)
{
    return source == CV_FROM_FEATURES ? self->shape->features : self->shape->embedding;
}

/* Lists the terms of a node of the pass as the tile's next. */
static covey_status list_node(cv_cpu_state *self, size_t node)
{
    cv_dense_tile *tile = &self->dense.tile;
    const cv_pass_nodes *nodes = self->pass->nodes;
    const int32_t *neighbors = self->pass->edges->neighbors + self->pass->edges->offsets[node];
    size_t degree = degree_of(self, node);
    size_t at = tile->starts[tile->count];
    size_t end = tile->starts[++tile->count] = at + 1 + degree;
    if (self->shape->features) {
        CV_TRY(CV_RESIZE(tile->terms[CV_FROM_FEATURES], end + CV_GATHER_AHEAD));
        const float **terms = tile->terms[CV_FROM_FEATURES].data + at;
        terms[0] = nodes->feature_rows[node];
        for (size_t e = 0; e < degree; e++)
            terms[1 + e] = nodes->feature_rows[neighbors[e]];
    }
    if (self->shape->embedding) {
        CV_TRY(CV_RESIZE(tile->terms[CV_FROM_EMBEDDINGS], end + CV_GATHER_AHEAD));
        const float **terms = tile->terms[CV_FROM_EMBEDDINGS].data + at;
        terms[0] = nodes->embeddings + node * self->shape->embedding;
        for (size_t e = 0; e < degree; e++)
            terms[1 + e] = nodes->embeddings + (size_t)neighbors[e] * self->shape->embedding;
    }
    if (self->is_scaled) {
        CV_TRY(CV_RESIZE(self->shares, end));
        self->shares.data[at] = share_of(self, 2 * node, node);
        for (size_t e = 0; e < degree; e++)
            self->shares.data[at + 1 + e] = share_of(self, 2 * node + 1, (size_t)neighbors[e]);
    }
    return COVEY_OK;
}

/* Writes the columns of the tile's input that come from one source, from `own` on. */
static void gather_columns(cv_cpu_state *self, int source, char *own)
{
    const cv_dense_tile *tile = &self->dense.tile;
    cv_gather_fn *gather =
        self->network->is_bf16 ? self->kernels->gather_bf16 : self->kernels->gather_floats;
    size_t width = source_width(self, source);
    size_t mean_at = self->shape->layers[0].in * item_bytes(self);
    memset(tile->terms[source].data + tile->starts[tile->count], 0,
           CV_GATHER_AHEAD * sizeof(float *));
    for (size_t i = 0; i < tile->count; i++, own += input_bytes(self, 0)) {
        const float *const *terms = tile->terms[source].data + tile->starts[i];
        const float *shares = self->is_scaled ? self->shares.data + tile->starts[i] : NULL;
        size_t degree = tile->starts[i + 1] - tile->starts[i] - 1;
        if (self->shape->kind->matrices == 1) {
            gather(terms, shares, 1 + degree, width, 1, own);
            continue;
        }
        gather(terms, shares, 1, width, 1, own);
        if (shares)
            gather(terms + 1, shares + 1, degree, width, 1, own + mean_at);
        else
            gather(terms + 1, NULL, degree, width, degree ? 1 / (float)degree : 0, own + mean_at);
    }
}

/* Both arrays get a whole tile. With one shape for every product, a row's bits do not depend on
 * which other rows are shared. */
static covey_status multiply_tile(cv_cpu_state *self, char *inputs, float *products)
{
    size_t count = self->dense.tile.count;
    size_t bytes = input_bytes(self, 0);
    size_t width = self->shape->layers[0].matrix_rows;
    if (self->shape->features)
        gather_columns(self, CV_FROM_FEATURES, inputs);
    if (self->shape->embedding)
        gather_columns(self, CV_FROM_EMBEDDINGS, inputs + self->shape->features * item_bytes(self));
    /* What lies past a row's end takes part in cv_matmul_skipping, and must not be subnormal. */
    for (size_t i = 0; !self->network->is_bf16 && i < count; i++)
        memset((float *)(inputs + i * bytes) + width, 0, -width % CV_LINE_FLOATS * sizeof(float));
    memset(inputs + count * bytes, 0, (TILE_ROWS - count) * bytes);
    return times_weights(self, 0, inputs, TILE_ROWS, products);
}

covey_status cv_cpu_dense_share(cv_cpu_state *self, cv_shared_rows *shared, size_t tile)
{
    _Static_assert(CV_SHARED_TILE == TILE_ROWS, "shared rows are multiplied as the others are");
    size_t first = tile * TILE_ROWS;
    self->dense.tile.count = 0;
    for (size_t i = first; i < CV_MIN(first + TILE_ROWS, shared->first_nodes.count); i++) {
        self->pass = &shared->passes[shared->first_passes.data[i]];
        CV_TRY(list_node(self, shared->first_nodes.data[i]));
    }
    return multiply_tile(self, shared->inputs.data + first * input_bytes(self, 0),
                         shared->products.data + first * self->shape->layers[0].out);
}

static uint32_t place_of(const cv_cpu_state *self, size_t node)
{
    return self->pass->shared ? self->pass->shared_places[node] : CV_UNSHARED;
}

covey_status cv_cpu_dense_begin(cv_cpu_state *self)
{
    size_t rows = rows_of(self, 0);
    self->dense.own_rows = 0;
    CV_TRY(CV_RESIZE(self->dense.inputs, rows));
    CV_TRY(CV_RESERVE(self->dense.shared_product, self->shape->layers[0].out));
    return CV_RESERVE(self->layers[0].inputs, (rows + TILE_ROWS) * input_bytes(self, 0));
}

covey_status cv_cpu_dense_product(cv_cpu_state *self, size_t node, float **product)
{
    cv_dense_layer *dense = &self->dense;
    const cv_shared_rows *shared = self->pass->shared;
    size_t rows = dense->inputs.count;
    size_t width = self->shape->layers[0].out;
    size_t place = place_of(self, node);
    size_t soon = place_of(self, CV_MIN(node + PREFETCH_SHARED, rows - 1));
    if (soon != CV_UNSHARED)
        cv_row_prefetch_as(shared->products.data + soon * width, width * sizeof(float), true);
    if (place != CV_UNSHARED) {
        dense->inputs.data[node] = shared->inputs.data + place * input_bytes(self, 0);
        *product = memcpy(dense->shared_product.data, shared->products.data + place * width,
                          width * sizeof(float));
        return COVEY_OK;
    }
    size_t row = dense->own_rows++;
    dense->inputs.data[node] = input_row(self, 0, row);
    *product = self->tile.data + row % TILE_ROWS * width;
    if (row % TILE_ROWS)
        return COVEY_OK;
    dense->tile.count = 0;
    for (; node < rows && dense->tile.count < TILE_ROWS; node++)
        if (place_of(self, node) == CV_UNSHARED)
            CV_TRY(list_node(self, node));
    return multiply_tile(self, input_row(self, 0, row), self->tile.data);
}

covey_status cv_cpu_dense_inputs(cv_cpu_state *self, const uint32_t *nodes, size_t count,
                                 const char **inputs)
{
    cv_dense_layer *dense = &self->dense;
    size_t bytes = input_bytes(self, 0);
    *inputs = input_row(self, 0, nodes[0]);
    if (!self->pass->shared && nodes[count - 1] - nodes[0] == count - 1 && count == TILE_ROWS)
        return COVEY_OK;
    CV_TRY(CV_RESERVE(dense->copies, TILE_ROWS * bytes));
    for (size_t i = 0; i < count; i++) {
        cv_row_prefetch_as(dense->inputs.data[nodes[CV_MIN(i + PREFETCH_SHARED, count - 1)]], bytes,
                           true);
        memcpy(dense->copies.data + i * bytes, dense->inputs.data[nodes[i]], bytes);
    }
    memset(dense->copies.data + count * bytes, 0, (padded(count) - count) * bytes);
    *inputs = dense->copies.data;
    return COVEY_OK;
}

void cv_dense_layer_free(cv_dense_layer *self)
{
    free(self->copies.data);
    free(self->inputs.data);
    free(self->shared_product.data);
    for (int source = 0; source < CV_SOURCES; source++)
        free(self->tile.terms[source].data);
}
