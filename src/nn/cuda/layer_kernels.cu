/* A layer's aggregation, forward and backward, with the activation of the layer before fused in. */
#include "base/device.h"
#include "nn/cuda/quads.cuh"

/* A thread asks for this many neighbours' quads before it adds any. */
#define READS_IN_FLIGHT 4

/* A node is a local id in a sample, and a handle in the whole graph. */
CV_DEVICE const float *row_of(const cv_gpu_source *from, uint64_t node, bool is_handle)
{
    if (from->values)
        return from->values + (is_handle ? cv_handle_id(node) : node) * from->stride;
    return (const float *)cv_gpu_column_row(&from->features,
                                            is_handle ? node : from->handles[node]);
}

CV_DEVICE cv_factors factors_of(const cv_gpu_source *from, uint64_t node, bool is_handle)
{
    cv_factors ones = {1, 1, 1};
    if (!is_handle)
        return from->factors ? from->factors[node] : ones;
    if (!from->factor_parts)
        return ones;
    return from
        ->factor_parts[cv_place_part(node, from->part_bits)][cv_place_row(node, from->part_bits)];
}

CV_DEVICE quad load_quad(const float *row, size_t column, size_t width, bool is_aligned)
{
    if (is_aligned)
        return *(const quad *)(row + column);
    quad values;
    for (size_t i = 0; i < CV_QUAD; i++)
        values.at[i] = column + i < width ? row[column + i] : 0;
    return values;
}

CV_DEVICE quad activated(const cv_gpu_source *from, uint64_t node, size_t column, quad values)
{
    /* Not `value > 0`, which would hide a NaN. */
    for (int i = 0; from->is_hidden && i < CV_QUAD; i++)
        values.at[i] = values.at[i] <= 0 ? 0 : values.at[i];
    if (from->dropout.threshold == 0)
        return values;
    uint64_t key = cv_draw(from->dropout_key, node);
    for (uint32_t i = 0; i < CV_QUAD; i++)
        values.at[i] = cv_dropout_hash(key, (uint32_t)column + i) < from->dropout.threshold
                           ? 0
                           : values.at[i] * from->dropout.scale;
    return values;
}

/* One of the two lists is NULL. */
typedef struct neighborhood {
    uint64_t node;
    size_t degree;
    const int32_t *locals;
    const uint64_t *handles;
} neighborhood;

CV_DEVICE quad sum_neighbors(const cv_gpu_source *from, neighborhood around, size_t column,
                             bool is_handle, bool is_aligned)
{
    quad sum = zero_quad();
    for (size_t first = 0; first < around.degree; first += READS_IN_FLIGHT) {
        uint64_t nodes[READS_IN_FLIGHT];
        const float *rows[READS_IN_FLIGHT];
        quad values[READS_IN_FLIGHT];
        float sent[READS_IN_FLIGHT];
        for (size_t k = 0; k < READS_IN_FLIGHT; k++) {
            size_t edge = first + k < around.degree ? first + k : first;
            nodes[k] = is_handle ? around.handles[edge] : (uint64_t)around.locals[edge];
        }
        for (size_t k = 0; k < READS_IN_FLIGHT; k++) {
            rows[k] = row_of(from, nodes[k], is_handle);
            sent[k] = factors_of(from, nodes[k], is_handle).sent;
        }
        for (size_t k = 0; k < READS_IN_FLIGHT; k++)
            values[k] = load_quad(rows[k], column, from->width, is_aligned);
        for (size_t k = 0; k < READS_IN_FLIGHT; k++)
            if (first + k < around.degree)
                add_scaled(&sum, sent[k], activated(from, nodes[k], column, values[k]));
    }
    return sum;
}

CV_DEVICE void aggregate(const cv_gpu_source *from, const cv_gpu_terms *to, position at,
                         neighborhood around, bool is_handle)
{
    quad own = zero_quad();
    quad mean = zero_quad();
    if (at.row < to->count && at.column < from->width) {
        bool is_aligned = from->stride % CV_QUAD == 0;
        cv_factors factors = factors_of(from, around.node, is_handle);
        quad row =
            load_quad(row_of(from, around.node, is_handle), at.column, from->width, is_aligned);
        quad sum = is_aligned ? sum_neighbors(from, around, at.column, is_handle, true)
                              : sum_neighbors(from, around, at.column, is_handle, false);
        add_scaled(&own, factors.own, activated(from, around.node, at.column, row));
        add_scaled(&mean, around.degree ? factors.mean / (float)around.degree : 0, sum);
    }
    if (to->matrices == 1)
        add_scaled(&own, 1, mean);
    else
        store_quad(&to->input, at.row, to->first_column + to->width + at.column, mean);
    store_quad(&to->input, at.row, to->first_column + at.column, own);
    for (size_t i = 0; to->is_last && at.column == 0 && i < CV_BIAS_COLUMNS; i += CV_QUAD) {
        quad bias = zero_quad();
        bias.at[0] = i == 0 && at.row < to->count ? 1.0f : 0.0f;
        store_quad(&to->input, at.row, to->first_column + to->matrices * to->width + i, bias);
    }
}

CV_KERNEL(aggregate_sample)
{
    position at = position_of(thread, a->to.width);
    neighborhood around = {at.row, 0, NULL, NULL};
    if (at.row < a->to.count) {
        around.degree = (size_t)(a->offsets[at.row + 1] - a->offsets[at.row]);
        around.locals = a->neighbors + a->offsets[at.row];
    }
    aggregate(&a->from, &a->to, at, around, false);
}

CV_KERNEL(aggregate_graph)
{
    position at = position_of(thread, a->to.width);
    neighborhood around = {0, 0, NULL, NULL};
    if (at.row < a->to.count) {
        uint32_t id = (uint32_t)(a->first + at.row);
        around.node = cv_handle(id, a->places[0][id]);
        uint32_t part = cv_place_part(around.node, a->from.part_bits);
        const int64_t *offsets = a->offsets[part] + cv_place_row(around.node, a->from.part_bits);
        around.degree = (size_t)(offsets[1] - offsets[0]);
        around.handles = a->neighbors[part] + offsets[0];
    }
    aggregate(&a->from, &a->to, at, around, true);
}

CV_KERNEL(list_reads)
{
    a->keys[thread] = a->first_key + (uint32_t)a->nodes[thread];
    a->values[thread] = a->readers ? (uint32_t)a->readers[thread] : (uint32_t)thread;
}

CV_KERNEL(find_starts)
{
    size_t low = 0;
    for (size_t high = a->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (a->sorted_keys[middle] < thread)
            low = middle + 1;
        else
            high = middle;
    }
    a->starts[thread] = (uint32_t)low;
}

CV_DEVICE quad sum_readers(const cv_gather_gradient_args *a, position at)
{
    const float *column = a->input_gradient + at.column;
    size_t stride = a->matrices * a->width;
    cv_factors factors = factors_of(&a->outputs, at.row, false);
    quad sum = zero_quad();
    if (at.row < a->reader_count)
        add_scaled(&sum, factors.own, *(const quad *)(column + at.row * stride));
    /* The lists serve all layers, and a later layer has fewer readers. */
    for (uint32_t r = a->readers.starts[at.row]; r < a->readers.starts[at.row + 1]; r++) {
        size_t reader = a->readers.readers[r];
        if (reader >= a->reader_count)
            break;
        float share = factors_of(&a->outputs, reader, false).mean * factors.sent /
                      (float)(a->offsets[reader + 1] - a->offsets[reader]);
        add_scaled(&sum, share, *(const quad *)(column + (reader + 1) * stride - a->width));
    }
    return sum;
}

CV_KERNEL(gather_gradient)
{
    const cv_gpu_source *outputs = &a->outputs;
    position at = position_of(thread, a->to.stride);
    bool is_used = at.row < a->count && at.column < a->width;
    quad passed = zero_quad();
    if (is_used && outputs->is_hidden)
        passed = *(const quad *)(outputs->values + at.row * outputs->stride + at.column);
    quad sum = is_used ? sum_readers(a, at) : zero_quad();
    passed = activated(outputs, at.row, at.column, passed);
    for (int i = 0; outputs->is_hidden && i < CV_QUAD; i++)
        sum.at[i] *= passed.at[i] != 0 ? outputs->dropout.scale : 0;
    store_quad(&a->to, at.row, at.column, sum);
}

CV_KERNEL(count_ids)
{
    a->ids[thread] = a->first + (int64_t)thread;
}
