/* What one thread of each operation in ops.h does. It is valid as C and as CUDA. */
#ifndef CV_NN_COMPOSED_DEFINITIONS_H
#define CV_NN_COMPOSED_DEFINITIONS_H

#include "nn/composed/ops.h"

CV_PORTABLE const float *cv_op_row(const cv_op_rows *rows, size_t row)
{
    return rows->addresses ? rows->addresses[row] : rows->values + row * rows->stride;
}

CV_PORTABLE size_t cv_op_first_edge(const cv_op_edges *edges, size_t node)
{
    return edges->offsets ? (size_t)edges->offsets[node] : node;
}

CV_PORTABLE size_t cv_op_neighbor(const cv_op_edges *edges, size_t edge)
{
    return edges->offsets ? (size_t)edges->neighbors[edge] : edge;
}

CV_PORTABLE float cv_op_share(const cv_op_edges *edges, size_t head, size_t edge)
{
    return edges->shares ? edges->shares[head * edges->count + edge] : 1;
}

CV_PORTABLE size_t cv_op_first_reader(const cv_op_edges *edges, size_t row)
{
    return edges->offsets ? edges->starts[row] : row < edges->count ? row : edges->count;
}

/* The edge that is reader number `reader`. */
CV_PORTABLE size_t cv_op_reading_edge(const cv_op_edges *edges, size_t reader)
{
    return edges->offsets ? edges->readers[reader] : reader;
}

CV_PORTABLE size_t cv_op_center(const cv_op_edges *edges, size_t edge)
{
    return edges->offsets ? (size_t)edges->centers[edge] : edge;
}

/* `row` counts from the tile's first. */
CV_PORTABLE float *cv_op_run(const cv_op_tile *tile, size_t row, size_t head)
{
    return tile->values + row * tile->stride + head * tile->head_stride;
}

CV_PORTABLE void cv_list_edges_thread(const cv_list_edges_args *a, size_t node)
{
    int64_t at = a->offsets[node] + (a->adds_loop ? (int64_t)node : 0);
    for (int64_t e = a->offsets[node] - a->adds_loop; e < a->offsets[node + 1]; e++, at++) {
        a->to.neighbors[at] = e < a->offsets[node] ? (int32_t)node : a->neighbors[e];
        a->to.centers[at] = (int32_t)node;
    }
    a->to.offsets[node + 1] = at;
}

CV_PORTABLE void cv_share_edges_thread(const cv_share_edges_args *a, size_t node)
{
    const cv_op_edges *edges = &a->edges;
    const cv_factors *own = a->factors[1] ? a->factors[1] + node * a->steps[1] : NULL;
    if (!edges->offsets) {
        edges->shares[node] = own ? own->own : 1;
        return;
    }
    float degree = (float)(edges->offsets[node + 1] - edges->offsets[node]);
    for (int64_t e = edges->offsets[node]; e < edges->offsets[node + 1]; e++) {
        size_t source = (size_t)edges->neighbors[e] * a->steps[0];
        edges->shares[e] = (own ? own->mean * a->factors[0][source].sent : 1) / degree;
    }
}

CV_PORTABLE void cv_aggregate_thread(const cv_aggregate_args *a, size_t thread)
{
    size_t column = thread % a->to.width;
    size_t head = thread / a->to.width % a->edges.heads;
    size_t row = thread / a->to.width / a->edges.heads;
    size_t end = cv_op_first_edge(&a->edges, a->to.first + row + 1);
    float sum = 0;
    for (size_t e = cv_op_first_edge(&a->edges, a->to.first + row); e < end; e++)
        sum += cv_op_share(&a->edges, head, e) *
               cv_op_row(&a->from, cv_op_neighbor(&a->edges, e))[column];
    float *to = cv_op_run(&a->to, row, head) + column;
    *to = (a->adds ? *to : 0) + a->scale * sum;
}

CV_PORTABLE void cv_aggregate_back_thread(const cv_aggregate_back_args *a, size_t thread)
{
    size_t column = thread % a->to.width;
    size_t row = thread / a->to.width;
    size_t end = cv_op_first_reader(&a->edges, a->to.first + row + 1);
    float sum = 0;
    for (size_t r = cv_op_first_reader(&a->edges, a->to.first + row); r < end; r++) {
        size_t e = cv_op_reading_edge(&a->edges, r);
        for (size_t head = 0; head < a->edges.heads; head++)
            sum += cv_op_share(&a->edges, head, e) *
                   cv_op_run(&a->from, cv_op_center(&a->edges, e), head)[column];
    }
    cv_op_run(&a->to, row, 0)[column] += a->scale * sum;
}

CV_PORTABLE void cv_activate_thread(const cv_activate_args *a, size_t thread)
{
    size_t column = thread % a->rows.width;
    size_t row = thread / a->rows.width;
    float *at = cv_op_run(&a->rows, row, 0) + column;
    float value = *at + a->bias[column];
    uint32_t hash = cv_dropout_hash(cv_draw(a->key, a->rows.first + row), (uint32_t)column);
    bool is_zero = value <= 0 || hash < a->dropout.threshold;
    *at = !a->is_activated ? value : is_zero ? 0 : value * a->dropout.scale;
}

CV_PORTABLE void cv_activate_back_thread(const cv_activate_back_args *a, size_t thread)
{
    size_t at = thread / a->gradients.width * a->gradients.stride + thread % a->gradients.width;
    a->gradients.values[at] = a->outputs[at] != 0 ? a->gradients.values[at] * a->scale : 0;
}

CV_PORTABLE float cv_op_dot(const float *left, const float *right, size_t width)
{
    float sum = 0;
    for (size_t k = 0; k < width; k++)
        sum += left[k] * right[k];
    return sum;
}

CV_PORTABLE void cv_dot_rows_thread(const cv_dot_rows_args *a, size_t thread)
{
    size_t head = thread % a->heads;
    size_t row = thread / a->heads;
    a->numbers[head * a->number_stride + row] =
        cv_op_dot(cv_op_row(&a->rows, row), a->vectors + head * a->vector_stride, a->rows.width);
}

CV_PORTABLE void cv_weigh_rows_thread(const cv_weigh_rows_args *a, size_t thread)
{
    size_t column = thread % a->rows.width;
    size_t head = thread / a->rows.width;
    float sum = 0;
    for (size_t row = 0; row < a->count; row++)
        sum += (a->numbers ? a->numbers[head * a->number_stride + row] : 1) *
               cv_op_row(&a->rows, row)[column];
    a->vectors[head * a->vector_stride + column] += sum;
}

CV_PORTABLE void cv_spread_rows_thread(const cv_spread_rows_args *a, size_t thread)
{
    size_t column = thread % a->rows.width;
    size_t row = thread / a->rows.width;
    float sum = 0;
    for (size_t head = 0; head < a->heads; head++)
        sum += a->numbers[head * a->number_stride + row] *
               a->vectors[head * a->vector_stride + column];
    ((float *)cv_op_row(&a->rows, row))[column] += sum;
}

/* Before the leak. */
CV_PORTABLE float cv_op_logit(const cv_op_attention *a, size_t head, size_t node, int64_t edge)
{
    return a->scores[0][head * a->counts[0] + (size_t)a->edges.neighbors[edge]] +
           a->scores[1][head * a->counts[1] + node];
}

CV_PORTABLE void cv_attend_thread(const cv_attend_args *a, size_t thread)
{
    size_t head = thread / a->counts[1];
    size_t node = thread % a->counts[1];
    int64_t first = a->edges.offsets[node];
    int64_t end = a->edges.offsets[node + 1];
    float *shares = a->softmax + head * a->edges.count;
    float top = -INFINITY;
    float total = 0;
    for (int64_t e = first; e < end; e++) {
        bool is_replaced = a->has_loop && e > first && (size_t)a->edges.neighbors[e] == node;
        shares[e] = is_replaced ? -INFINITY : cv_leak(cv_op_logit(a, head, node, e));
        top = shares[e] > top ? shares[e] : top;
    }
    for (int64_t e = first; e < end; e++) {
        shares[e] = cv_weight_of(shares[e] - top);
        total += shares[e];
    }
    for (int64_t e = first; e < end; e++)
        shares[e] /= total;
    uint64_t key = cv_draw(a->key, head);
    for (int64_t e = first; a->dropout.threshold && e < end; e++)
        a->edges.shares[head * a->edges.count + (size_t)e] =
            cv_dropout_hash(key, (uint32_t)e) < a->dropout.threshold ? 0
                                                                     : shares[e] * a->dropout.scale;
}

CV_PORTABLE void cv_dot_edges_thread(const cv_dot_edges_args *a, size_t thread)
{
    size_t head = thread % a->edges.heads;
    size_t row = thread / a->edges.heads;
    const int64_t *offsets = a->edges.offsets + a->gradients.first + row;
    for (int64_t e = offsets[0]; e < offsets[1]; e++)
        a->slopes[head * a->edges.count + (size_t)e] =
            a->scale * cv_op_dot(cv_op_row(&a->rows, (size_t)a->edges.neighbors[e]),
                                 cv_op_run(&a->gradients, row, head), a->rows.width);
}

CV_PORTABLE void cv_attend_back_thread(const cv_attend_back_args *a, size_t thread)
{
    size_t head = thread / a->counts[1];
    size_t node = thread % a->counts[1];
    const int64_t *offsets = a->edges.offsets + node;
    const float *shares = a->edges.shares + head * a->edges.count;
    const float *softmax = a->softmax + head * a->edges.count;
    float *slopes = a->slopes + head * a->edges.count;
    float mean =
        cv_op_dot(shares + offsets[0], slopes + offsets[0], (size_t)(offsets[1] - offsets[0]));
    float sum = 0;
    for (int64_t e = offsets[0]; e < offsets[1]; e++) {
        float leak = cv_op_logit(a, head, node, e) > 0 ? 1 : CV_LEAK;
        slopes[e] = (shares[e] * slopes[e] - softmax[e] * mean) * leak;
        sum += slopes[e];
    }
    a->score_gradients[1][thread] = sum;
}

CV_PORTABLE void cv_sum_slopes_thread(const cv_sum_slopes_args *a, size_t thread)
{
    const float *slopes = a->slopes + thread / a->counts[0] * a->edges.count;
    const uint32_t *starts = a->edges.starts + thread % a->counts[0];
    float sum = 0;
    for (uint32_t r = starts[0]; r < starts[1]; r++)
        sum += slopes[a->edges.readers[r]];
    a->score_gradients[0][thread] = sum;
}

#endif
