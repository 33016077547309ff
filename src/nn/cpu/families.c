/* A short way to the gradient of the first layer's weights.
 *
 * Most nodes of the outermost hop are read by one row of the next layer, and so are their siblings.
 * The gradients of such a family differ only in which values ReLU has let through. A table with the
 * sum of every subset of the family's inputs then serves each output with one product, where the
 * nodes themselves would take one for every value that is not zero. */
#include "nn/cpu/pass.h"

/* Fewer siblings are not worth a table. */
#define LEAST_SIBLINGS 3
/* With more dropout, so few values are left that skipping the zeros is faster. */
#define MOST_DROPOUT 0.25

bool cv_cpu_has_families(const cv_cpu_state *self)
{
    const cv_network *network = self->network;
    return !network->adds_node_by_node && self->shape->depth > 1 && !self->shape->embedding &&
           !self->is_scaled && !network->is_bf16 && !network->has_sparse_features &&
           network->dropout <= MOST_DROPOUT;
}

static bool has_one_reader(const cv_cpu_state *self, size_t node)
{
    const uint32_t *starts = self->layers[1].reader_starts.data;
    return starts[node + 1] - starts[node] == 1;
}

static uint32_t first_reader(const cv_cpu_state *self, size_t node)
{
    return self->layers[1].readers.data[self->layers[1].reader_starts.data[node]];
}

static void flush(const cv_cpu_state *self, cv_families *batch)
{
    self->kernels->add_families(batch);
    batch->count = batch->entry_count = 0;
}

/* Deals the `count` nodes from `node` on that have one reader into families of about one size. */
static void add_siblings(const cv_cpu_state *self, size_t node, size_t count, cv_families *batch)
{
    size_t width = self->shape->layers[0].out;
    const float *gradient = self->sums[1].data + reader_offset(self->shape->kind->matrices, width,
                                                               first_reader(self, node));
    for (size_t left = (count + CV_FAMILY_SIZE - 1) / CV_FAMILY_SIZE; left > 0; left--) {
        size_t size = count / left;
        count -= size;
        if (batch->entry_count + ((size_t)1 << size) > CV_TABLE_ENTRIES ||
            batch->count == CV_MOST_FAMILIES)
            flush(self, batch);
        batch->entry_count += (size_t)1 << size;
        cv_family *family = &batch->families[batch->count++];
        *family = (cv_family){.gradient = gradient};
        for (; family->size < size; node++) {
            if (!has_one_reader(self, node))
                continue;
            family->inputs[family->size] = self->dense.inputs.data[node];
            family->masks[family->size++] =
                self->layers[0].masks.data + node * cv_mask_count(width);
        }
    }
}

covey_status cv_cpu_add_families(cv_cpu_state *self, cv_uint32s *others)
{
    const cv_layer *layer = &self->shape->layers[0];
    size_t rows = rows_of(self, 0);
    size_t outputs = cv_mask_count(layer->out) * CV_MASK_BITS;
    cv_family_room *room = &self->families;
    CV_TRY(CV_RESERVE(room->tables, CV_TABLE_FLOATS));
    CV_TRY(CV_RESERVE(room->entries, CV_MOST_FAMILIES * outputs));
    CV_TRY(CV_RESERVE(room->factors, CV_MOST_FAMILIES * outputs));
    CV_TRY(CV_RESERVE(room->bias, outputs));
    CV_TRY(CV_RESERVE(*others, rows));
    memset(room->factors.data, 0, CV_MOST_FAMILIES * outputs * sizeof(float));
    memset(room->bias.data, 0, outputs * sizeof(float));
    cv_families batch = {.rows = layer->out,
                         .columns = layer->matrix_rows + -layer->matrix_rows % CV_LINE_FLOATS,
                         .scale = cv_dropout_of(self->network->dropout).scale,
                         .c = self->transposed_gradient.data,
                         .c_stride = cv_float_stride(layer->matrix_rows),
                         .bias = room->bias.data,
                         .tables = room->tables.data,
                         .entries = room->entries.data,
                         .factors = room->factors.data};
    others->count = 0;
    /* Nodes are numbered by first appearance, so siblings are next to each other. */
    for (size_t first = 0, end; first < rows; first = end) {
        size_t siblings = 0;
        for (end = first; end < rows && first_reader(self, end) == first_reader(self, first); end++)
            siblings += has_one_reader(self, end);
        if (siblings >= LEAST_SIBLINGS)
            add_siblings(self, first, siblings, &batch);
        for (size_t node = first; node < end; node++)
            if (siblings < LEAST_SIBLINGS || !has_one_reader(self, node))
                others->data[others->count++] = (uint32_t)node;
    }
    flush(self, &batch);
    memcpy(self->pass->gradient + layer->bias, batch.bias, layer->out * sizeof(float));
    return COVEY_OK;
}

void cv_family_room_free(cv_family_room *self)
{
    free(self->tables.data);
    free(self->entries.data);
    free(self->factors.data);
    free(self->bias.data);
}
