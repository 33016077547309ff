/* Nodes are in order of hop, so each layer works on a prefix of them: the last layer on the seeds,
 * the one before on the seeds and the first hop, and so on. Both passes go a tile of rows at a
 * time, so that what one stage writes is still in cache for the next. */
#include "train/sage/gradient.h"

#include "base/random.h"
#include "train/matmul.h"

#include <math.h>

#define TILE_ROWS 192
/* A last tile is padded with zeros to a multiple of this, so that the products have few shapes. */
#define ROW_STEP 32
#define PREFETCH_ROWS 12
#define PREFETCH_BYTES 1024

void cv_sage_space_free(cv_sage_space *space)
{
    for (int l = 0; l < COVEY_MAX_HOPS; l++) {
        free(space->inputs[l].data);
        free(space->outputs[l].data);
    }
    free(space->input_gradients[0].data);
    free(space->input_gradients[1].data);
    free(space->tile.data);
    free(space->row.data);
    free(space->narrow_tile.data);
    free(space->pair_gradients.data);
    free(space->rows.data);
    free(space->reader_starts.data);
    free(space->readers.data);
}

/* How many nodes layer `l` gives an output. The embeddings count as layer -1. */
static size_t rows_of(const cv_sage_pass *pass, int l)
{
    size_t rows = 0;
    for (int hop = 0; hop < pass->shape->depth - l; hop++)
        rows += (size_t)pass->nodes->hop_counts[hop];
    return rows;
}

/* An odd number of cache lines. The product for the weights' gradient walks down the columns of
 * both its operands, and at a stride such as 256 those fall into a few sets of the cache. */
static size_t stride_for(size_t width, size_t item_bytes)
{
    return ((width * item_bytes + 63) / 64 | 1) * 64 / item_bytes;
}

static size_t padded(size_t rows)
{
    return (rows + ROW_STEP - 1) / ROW_STEP * ROW_STEP;
}

static size_t item_bytes(const cv_sage_pass *pass)
{
    return pass->is_bf16 ? sizeof(cv_bf16) : sizeof(float);
}

static size_t input_stride(const cv_sage_pass *pass, int l)
{
    return stride_for(2 * pass->shape->layers[l].in, item_bytes(pass));
}

static char *input_row(const cv_sage_pass *pass, const cv_sage_space *space, int l, size_t row)
{
    return space->inputs[l].data + row * input_stride(pass, l) * item_bytes(pass);
}

static bool has_narrow_outputs(const cv_sage_pass *pass, int l)
{
    return pass->is_bf16 && l + 1 < pass->shape->depth;
}

static void *output_row(const cv_sage_pass *pass, const cv_sage_space *space, int l, size_t row)
{
    size_t bytes = has_narrow_outputs(pass, l) ? sizeof(cv_bf16) : sizeof(float);
    return space->outputs[l].data + row * pass->shape->layers[l].out * bytes;
}

static cv_matrix weights_at(const cv_sage_pass *pass, size_t offset, size_t stride, bool transposed)
{
    return (cv_matrix){pass->parameters + offset, stride, transposed, .version = pass->version};
}

static cv_dropout dropout_of(const cv_sage_pass *pass)
{
    uint32_t threshold = (uint32_t)(pass->dropout * 0x1p24);
    return (cv_dropout){threshold, (float)(0x1p24 / (0x1p24 - threshold))};
}

static void prefetch_rows(const void *const *rows, size_t *done, size_t end, size_t row_bytes)
{
    size_t bytes = CV_MIN(row_bytes, PREFETCH_BYTES);
    for (; *done < end; ++*done)
        for (size_t at = 0; at < bytes + 63; at += 64)
            __builtin_prefetch((const char *)rows[*done] + CV_MIN(at, bytes - 1), 0, 2);
}

/* Some columns of a layer's input: the rows of `values`, or without those the features. */
typedef struct source {
    const void *values;
    cv_row_kind kind;
    size_t width;
    size_t column;
} source;

static void write_mean(const cv_sage_pass *pass, cv_sage_space *space, source from,
                       const void *const *rows, size_t count, void *out)
{
    float *mean = pass->is_bf16 ? space->row.data : out;
    pass->kernels->sum_kind[from.kind](rows, count, from.width, count ? 1 / (float)count : 0, NULL,
                                       mean);
    if (pass->is_bf16)
        pass->kernels->narrow(mean, from.width, out);
}

static covey_status gather_columns(const cv_sage_pass *pass, cv_sage_space *space, int l,
                                   source from, size_t first, size_t count)
{
    size_t row_bytes = from.width * (from.kind == CV_ROW_BF16 ? sizeof(cv_bf16) : sizeof(float));
    const int64_t *offsets = pass->edges->offsets + first;
    const char *below = from.values;
    const void *const *features = (const void *const *)pass->nodes->features;
    CV_TRY(CV_RESERVE(space->rows, count + (size_t)(offsets[count] - offsets[0])));
    CV_TRY(CV_RESERVE(space->row, from.width));
    const void **rows = space->rows.data;
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        rows[total++] = below ? below + (first + i) * row_bytes : features[first + i];
        for (int64_t e = offsets[i]; e < offsets[i + 1]; e++) {
            size_t neighbor = (size_t)pass->edges->neighbors[e];
            rows[total++] = below ? below + neighbor * row_bytes : features[neighbor];
        }
    }
    for (size_t i = 0, at = 0, fetched = 0; i < count; i++) {
        size_t degree = (size_t)(offsets[i + 1] - offsets[i]);
        char *input = input_row(pass, space, l, first + i) + from.column * item_bytes(pass);
        prefetch_rows(rows, &fetched, CV_MIN(at + 1 + degree + PREFETCH_ROWS, total), row_bytes);
        if (from.kind == CV_ROW_ROUNDED)
            pass->kernels->narrow(rows[at], from.width, (cv_bf16 *)input);
        else
            memcpy(input, rows[at], row_bytes);
        write_mean(pass, space, from, rows + at + 1, degree,
                   input + pass->shape->layers[l].in * item_bytes(pass));
        at += 1 + degree;
    }
    return COVEY_OK;
}

/* Fills the layer's input for `count` nodes from `first` on. */
static covey_status gather_tile(const cv_sage_pass *pass, cv_sage_space *space, int l, size_t first,
                                size_t count)
{
    const cv_sage_shape *shape = pass->shape;
    cv_row_kind given = pass->is_bf16 ? CV_ROW_ROUNDED : CV_ROW_FLOATS;
    source sources[] = {{NULL, given, shape->features},
                        {pass->embeddings, given, shape->embedding, shape->features}};
    memset(input_row(pass, space, l, first + count), 0,
           (padded(count) - count) * input_stride(pass, l) * item_bytes(pass));
    if (l > 0) {
        source hidden = {space->outputs[l - 1].data, pass->is_bf16 ? CV_ROW_BF16 : CV_ROW_FLOATS,
                         shape->layers[l].in};
        return gather_columns(pass, space, l, hidden, first, count);
    }
    for (size_t i = 0; i < CV_COUNT(sources); i++)
        if (sources[i].width)
            CV_TRY(gather_columns(pass, space, l, sources[i], first, count));
    return COVEY_OK;
}

static covey_status forward(const cv_sage_pass *pass, cv_sage_space *space, int l)
{
    const cv_sage_layer *layer = &pass->shape->layers[l];
    const float *bias = pass->parameters + layer->bias;
    size_t rows = rows_of(pass, l);
    bool narrows = has_narrow_outputs(pass, l);
    cv_dropout dropout = dropout_of(pass);
    uint64_t key = cv_draw(pass->dropout_key, (uint64_t)l);
    CV_TRY(CV_RESERVE(space->inputs[l], padded(rows) * input_stride(pass, l) * item_bytes(pass)));
    CV_TRY(CV_RESERVE(space->outputs[l],
                      padded(rows) * layer->out * (narrows ? sizeof(cv_bf16) : sizeof(float))));
    CV_TRY(CV_RESERVE(space->tile, TILE_ROWS * stride_for(layer->out, sizeof(float))));
    for (size_t first = 0; first < rows; first += TILE_ROWS) {
        size_t count = CV_MIN(rows - first, TILE_ROWS);
        float *output = narrows ? space->tile.data : output_row(pass, space, l, first);
        CV_TRY(gather_tile(pass, space, l, first, count));
        cv_matrix input = {input_row(pass, space, l, first), input_stride(pass, l), false,
                           pass->is_bf16};
        CV_TRY(cv_matmul(padded(count), 2 * layer->in, layer->out, input,
                         weights_at(pass, layer->weights, layer->out, false), false, output,
                         layer->out));
        for (size_t i = 0; i < count; i++, output += layer->out) {
            if (l + 1 < pass->shape->depth)
                pass->kernels->activate(bias, layer->out, dropout, cv_draw(key, first + i), output);
            else
                pass->kernels->sum_rows(&bias, 1, layer->out, 1, output, output);
            if (narrows)
                pass->kernels->narrow(output, layer->out, output_row(pass, space, l, first + i));
        }
    }
    return COVEY_OK;
}

/* Returns the loss, and leaves its gradient in place of the logits. */
static double cross_entropy(const cv_sage_pass *pass, float *logits)
{
    size_t classes = cv_sage_width(pass->shape);
    double loss = 0;
    for (int64_t i = 0; i < pass->nodes->hop_counts[0]; i++, logits += classes) {
        int32_t label = pass->nodes->labels[i];
        if (label < 0) {
            memset(logits, 0, classes * sizeof *logits);
            continue;
        }
        double right = logits[label];
        loss += cv_softmax(logits, classes) - right;
        logits[label] -= 1;
        for (size_t c = 0; c < classes; c++)
            logits[c] *= (float)pass->loss_scale;
    }
    return loss;
}

/* The same for the logistic loss of the pairs' dot products. */
static covey_status link_loss(const cv_sage_pass *pass, cv_sage_space *space, float *outputs,
                              double *loss)
{
    const covey_sampled_pairs *pairs = pass->pairs;
    size_t width = cv_sage_width(pass->shape);
    size_t values = (size_t)pass->nodes->hop_counts[0] * width;
    double weight = pairs->count ? (double)pass->edge_count / (double)pairs->count : 0;
    CV_TRY(CV_RESERVE(space->pair_gradients, values));
    float *gradients = memset(space->pair_gradients.data, 0, values * sizeof *gradients);
    *loss = 0;
    for (size_t pair = 0; pair < pairs->count; pair++) {
        size_t ends[] = {(size_t)pairs->sources[pair] * width,
                         (size_t)pairs->targets[pair] * width};
        double sign = pair < pass->edge_count ? 1 : -1;
        double margin = sign * cv_link_logit(outputs + ends[0], outputs + ends[1], width);
        *loss += weight * (fmax(-margin, 0) + log1p(exp(-fabs(margin))));
        float slope = (float)(-sign * weight * pass->loss_scale / (1 + exp(margin)));
        for (int end = 0; end < 2; end++) {
            const float *other = outputs + ends[!end];
            pass->kernels->sum_rows(&other, 1, width, slope, gradients + ends[end],
                                    gradients + ends[end]);
        }
    }
    memcpy(outputs, gradients, values * sizeof *outputs);
    return COVEY_OK;
}

/* How many of layer `l`'s input columns are trained: the last ones. */
static size_t trained_inputs(const cv_sage_pass *pass, int l)
{
    return l ? pass->shape->layers[l].in : pass->shape->embedding;
}

/* Lists, for each output row of layer `l`, the rows of the next layer's input gradient that read
 * it. The gradient is then gathered tile by tile, and never stored whole. */
static covey_status list_readers(const cv_sage_pass *pass, cv_sage_space *space, int l)
{
    const int64_t *offsets = pass->edges->offsets;
    const int32_t *neighbors = pass->edges->neighbors;
    const float *above = space->input_gradients[(l + 1) % 2].data;
    size_t width = trained_inputs(pass, l + 1);
    size_t rows = rows_of(pass, l);
    size_t readers = rows_of(pass, l + 1);
    CV_TRY(CV_RESERVE(space->reader_starts, rows + 2));
    CV_TRY(CV_RESERVE(space->readers, readers + (size_t)offsets[readers]));
    uint32_t *starts = space->reader_starts.data;
    starts[0] = 0;
    starts[1] = 0;
    for (size_t i = 0; i < rows; i++)
        starts[i + 2] = i < readers;
    for (int64_t e = 0; e < offsets[readers]; e++)
        starts[neighbors[e] + 2]++;
    for (size_t i = 0; i < rows; i++)
        starts[i + 2] += starts[i + 1];
    for (size_t i = 0; i < readers; i++) {
        space->readers.data[starts[i + 1]++] = above + 2 * i * width;
        for (int64_t e = offsets[i]; e < offsets[i + 1]; e++)
            space->readers.data[starts[neighbors[e] + 1]++] = above + (2 * i + 1) * width;
    }
    return COVEY_OK;
}

/* The gradient of a hidden layer's products, for `count` nodes from `first` on. */
static void gather_gradient(const cv_sage_pass *pass, cv_sage_space *space, int l, size_t first,
                            size_t count)
{
    size_t width = pass->shape->layers[l].out;
    const uint32_t *starts = space->reader_starts.data + first;
    float scale = dropout_of(pass).scale;
    for (size_t i = 0, fetched = starts[0]; i < count; i++) {
        float *row = space->tile.data + i * stride_for(width, sizeof(float));
        const void *output = output_row(pass, space, l, first + i);
        prefetch_rows((const void *const *)space->readers.data, &fetched,
                      CV_MIN(starts[i + 1] + 4, starts[count]), width * sizeof(float));
        pass->kernels->sum_rows(space->readers.data + starts[i], starts[i + 1] - starts[i], width,
                                1, NULL, row);
        if (pass->is_bf16)
            pass->kernels->sum_kind[CV_ROW_BF16](&output, 1, width, 1, NULL, space->row.data);
        pass->kernels->activate_back(pass->is_bf16 ? space->row.data : output, width, scale, row);
    }
}

/* Adds a tile's rows to the bias's gradient, and makes them an operand. */
static cv_matrix take_tile(const cv_sage_pass *pass, cv_sage_space *space, int l, float *values,
                           size_t stride, size_t count, float *gradient)
{
    const cv_sage_layer *layer = &pass->shape->layers[l];
    size_t narrow_stride = stride_for(layer->out, sizeof(cv_bf16));
    const float *rows[TILE_ROWS];
    memset(values + count * stride, 0, (padded(count) - count) * stride * sizeof *values);
    for (size_t i = 0; i < count; i++)
        rows[i] = values + i * stride;
    pass->kernels->sum_rows(rows, count, layer->out, 1, gradient + layer->bias,
                            gradient + layer->bias);
    if (!pass->is_bf16)
        return (cv_matrix){values, stride};
    for (size_t i = 0; i < padded(count); i++)
        pass->kernels->narrow(values + i * stride, layer->out,
                              space->narrow_tile.data + i * narrow_stride);
    return (cv_matrix){space->narrow_tile.data, narrow_stride, .is_bf16 = true};
}

/* Passes a tile's gradient on to the layer's input. Each neighbour gets its share of the mean's. */
static covey_status pass_down(const cv_sage_pass *pass, cv_sage_space *space, int l, size_t first,
                              size_t count, cv_matrix tile)
{
    const cv_sage_layer *layer = &pass->shape->layers[l];
    const int64_t *offsets = pass->edges->offsets + first;
    size_t width = trained_inputs(pass, l);
    float *below = space->input_gradients[l % 2].data + first * 2 * width;
    /* Fixed features come between the weights for a node's own columns and for its neighbours'. */
    size_t fixed = layer->in - width;
    size_t products = fixed ? 2 : 1;
    for (size_t half = 0; half < products; half++) {
        cv_matrix weights = weights_at(
            pass, layer->weights + (half * layer->in + fixed) * layer->out, layer->out, true);
        CV_TRY(cv_matmul(padded(count), layer->out, 2 * width / products, tile, weights, false,
                         below + half * width, 2 * width));
    }
    for (size_t i = 0; i < count; i++) {
        float *mean = below + (2 * i + 1) * width;
        const float *row = mean;
        if (offsets[i + 1] > offsets[i])
            pass->kernels->sum_rows(&row, 1, width, 1 / (float)(offsets[i + 1] - offsets[i]), NULL,
                                    mean);
    }
    return COVEY_OK;
}

static covey_status backward(const cv_sage_pass *pass, cv_sage_space *space, int l, float *gradient)
{
    const cv_sage_layer *layer = &pass->shape->layers[l];
    bool is_last = l + 1 == pass->shape->depth;
    size_t rows = rows_of(pass, l);
    size_t stride = is_last ? layer->out : stride_for(layer->out, sizeof(float));
    CV_TRY(CV_RESERVE(space->narrow_tile, TILE_ROWS * stride_for(layer->out, sizeof(cv_bf16))));
    CV_TRY(CV_RESERVE(space->input_gradients[l % 2], padded(rows) * 2 * trained_inputs(pass, l)));
    if (!is_last)
        CV_TRY(list_readers(pass, space, l));
    for (size_t first = 0; first < rows; first += TILE_ROWS) {
        size_t count = CV_MIN(rows - first, TILE_ROWS);
        if (!is_last)
            gather_gradient(pass, space, l, first, count);
        float *values = is_last ? output_row(pass, space, l, first) : space->tile.data;
        cv_matrix tile = take_tile(pass, space, l, values, stride, count, gradient);
        cv_matrix input = {input_row(pass, space, l, first), input_stride(pass, l), true,
                           pass->is_bf16};
        CV_TRY(cv_matmul(2 * layer->in, padded(count), layer->out, input, tile, true,
                         gradient + layer->weights, layer->out));
        if (trained_inputs(pass, l))
            CV_TRY(pass_down(pass, space, l, first, count, tile));
    }
    return COVEY_OK;
}

static covey_status gather_embedding_gradients(const cv_sage_pass *pass, cv_sage_space *space)
{
    size_t width = pass->shape->embedding;
    CV_TRY(list_readers(pass, space, -1));
    const uint32_t *starts = space->reader_starts.data;
    for (size_t i = 0; i < pass->nodes->count; i++)
        pass->kernels->sum_rows(space->readers.data + starts[i], starts[i + 1] - starts[i], width,
                                1, NULL, pass->embedding_gradients + i * width);
    return COVEY_OK;
}

covey_status cv_sage_gradient(const cv_sage_pass *pass, cv_sage_space *space, float *gradient,
                              double *loss)
{
    int depth = pass->shape->depth;
    memset(gradient, 0, pass->shape->parameters * sizeof *gradient);
    for (int l = 0; l < depth; l++)
        CV_TRY(forward(pass, space, l));
    if (pass->shape->task == CV_SAGE_LINK)
        CV_TRY(link_loss(pass, space, output_row(pass, space, depth - 1, 0), loss));
    else
        *loss = cross_entropy(pass, output_row(pass, space, depth - 1, 0));
    for (int l = depth - 1; l >= 0; l--)
        CV_TRY(backward(pass, space, l, gradient));
    return pass->shape->embedding ? gather_embedding_gradients(pass, space) : COVEY_OK;
}
