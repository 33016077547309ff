#include "train/sage/pass.h"

#include "base/base.h"

#define PREFETCH_READERS 4
#define PREFETCH_BYTES 1024

/* Some columns of the first layer's input: the rows of `values`, or without those the features. */
typedef struct source {
    const float *values;
    size_t width;
    size_t column;
} source;

static covey_status gather_columns(const cv_sage_pass *pass, cv_sage_space *space, source from,
                                   size_t first, size_t count)
{
    const int64_t *offsets = pass->edges->offsets;
    const float *const *features = pass->nodes->features;
    CV_TRY(CV_RESERVE(space->rows,
                      count + (size_t)(offsets[first + count] - offsets[first]) + CV_GATHER_AHEAD));
    const float **rows = space->rows.data;
    size_t total = 0;
    for (size_t i = first; i < first + count; i++) {
        rows[total++] = from.values ? from.values + i * from.width : features[i];
        for (int64_t e = offsets[i]; e < offsets[i + 1]; e++) {
            size_t neighbor = (size_t)pass->edges->neighbors[e];
            rows[total++] = from.values ? from.values + neighbor * from.width : features[neighbor];
        }
    }
    memset(rows + total, 0, CV_GATHER_AHEAD * sizeof *rows);
    cv_gather_fn *gather =
        pass->is_bf16 ? pass->kernels->gather_bf16 : pass->kernels->gather_floats;
    for (size_t i = first; i < first + count; i++) {
        size_t degree = degree_of(pass, i);
        char *own = input_row(pass, space, 0, i) + from.column * item_bytes(pass);
        gather(rows, 1, from.width, 1, own);
        gather(rows + 1, degree, from.width, degree ? 1 / (float)degree : 0,
               own + pass->shape->layers[0].in * item_bytes(pass));
        rows += 1 + degree;
    }
    return COVEY_OK;
}

/* Where the layer before adds up a later layer's input. */
static float *sums_of(const cv_sage_pass *pass, const cv_sage_space *space, int l)
{
    return pass->is_bf16 ? space->sums[l % 2].data : (float *)space->layers[l].inputs.data;
}

static covey_status fill_input(const cv_sage_pass *pass, cv_sage_space *space, int l, size_t first,
                               size_t count)
{
    const cv_sage_shape *shape = pass->shape;
    size_t width = 2 * shape->layers[l].in;
    size_t bytes = item_bytes(pass);
    source sources[] = {{NULL, shape->features},
                        {pass->embeddings, shape->embedding, shape->features}};
    for (size_t i = 0; l == 0 && i < CV_COUNT(sources); i++)
        if (sources[i].width)
            CV_TRY(gather_columns(pass, space, sources[i], first, count));
    for (size_t i = first; l > 0 && pass->is_bf16 && i < first + count; i++)
        pass->kernels->narrow(sums_of(pass, space, l) + i * float_stride(width), width,
                              (cv_bf16 *)input_row(pass, space, l, i));
    /* What lies past a row's end takes part in cv_matmul_skipping, and must not be subnormal. */
    for (size_t i = first; l == 0 && !pass->is_bf16 && i < first + count; i++)
        memset(input_row(pass, space, l, i) + width * bytes, 0, -width % CV_LINE_FLOATS * bytes);
    memset(input_row(pass, space, l, first + count), 0,
           (padded(count) - count) * input_stride(pass, l) * bytes);
    return COVEY_OK;
}

static covey_status multiply_tile(const cv_sage_pass *pass, cv_sage_space *space, int l,
                                  size_t first, size_t count, float *tile)
{
    const cv_sage_layer *layer = &pass->shape->layers[l];
    if (l == 0 && pass->has_sparse_features) {
        cv_sage_sparse_forward(pass, space, first, count, tile, layer->out);
        return COVEY_OK;
    }
    CV_TRY(fill_input(pass, space, l, first, count));
    cv_matrix input = {input_row(pass, space, l, first), input_stride(pass, l), false,
                       pass->is_bf16};
    cv_matrix weights = {pass->parameters + layer->weights, layer->out, .version = pass->version};
    return cv_matmul(padded(count), 2 * layer->in, layer->out, input, weights, false, tile,
                     layer->out);
}

static void prefetch_row(const void *row, size_t row_bytes)
{
    size_t bytes = CV_MIN(row_bytes, PREFETCH_BYTES);
    for (size_t at = 0; at < bytes + 63; at += 64)
        __builtin_prefetch((const char *)row + CV_MIN(at, bytes - 1), 0, 2);
}

/* Activates a hidden layer's tile, and adds each row to the next layer's rows that read it. */
static void pass_up(const cv_sage_pass *pass, cv_sage_space *space, int l, size_t first,
                    size_t count)
{
    const cv_sage_layer *layer = &pass->shape->layers[l];
    const uint32_t *starts = space->layers[l + 1].reader_starts.data;
    const uint32_t *readers = space->layers[l + 1].readers.data;
    float *sums = sums_of(pass, space, l + 1);
    float *row = space->tile.data;
    size_t width = layer->out;
    cv_dropout dropout = cv_dropout_of(pass->dropout);
    uint64_t key = cv_draw(pass->dropout_key, (uint64_t)l);
    for (size_t i = first; i < first + count; i++, row += width) {
        pass->kernels->activate(pass->parameters + layer->bias, width, dropout, cv_draw(key, i),
                                row);
        pass->kernels->mark_row(row, width, space->layers[l].masks.data + i * cv_mask_count(width));
        for (size_t r = starts[i]; r < starts[i + 1]; r++) {
            float *sum = sums + reader_offset(readers[r], width);
            float scale = readers[r] % 2 ? 1 / (float)degree_of(pass, readers[r] / 2) : 1;
            if (r + PREFETCH_READERS < starts[first + count])
                prefetch_row(sums + reader_offset(readers[r + PREFETCH_READERS], width),
                             width * sizeof *sum);
            pass->kernels->sum_rows((const float *[]){row}, 1, width, scale, sum, sum);
        }
    }
}

static covey_status reserve_input(const cv_sage_pass *pass, cv_sage_space *space, int l)
{
    return CV_RESERVE(space->layers[l].inputs,
                      padded(rows_of(pass, l)) * input_stride(pass, l) * item_bytes(pass));
}

static covey_status run_hidden_layer(const cv_sage_pass *pass, cv_sage_space *space, int l)
{
    size_t width = pass->shape->layers[l].out;
    size_t rows = rows_of(pass, l);
    size_t sums = rows_of(pass, l + 1) * float_stride(2 * width);
    CV_TRY(cv_sage_list_readers(pass, space, l + 1));
    CV_TRY(reserve_input(pass, space, l + 1));
    CV_TRY(CV_RESERVE(space->sums[(l + 1) % 2], sums));
    CV_TRY(CV_RESERVE(space->layers[l].masks, rows * cv_mask_count(width)));
    CV_TRY(CV_RESERVE(space->tile, TILE_ROWS * float_stride(width)));
    memset(sums_of(pass, space, l + 1), 0, sums * sizeof(float));
    for (size_t first = 0; first < rows; first += TILE_ROWS) {
        size_t count = CV_MIN(rows - first, TILE_ROWS);
        CV_TRY(multiply_tile(pass, space, l, first, count, space->tile.data));
        pass_up(pass, space, l, first, count);
    }
    return COVEY_OK;
}

static covey_status run_last_layer(const cv_sage_pass *pass, cv_sage_space *space, int l)
{
    const cv_sage_layer *layer = &pass->shape->layers[l];
    const float *bias = pass->parameters + layer->bias;
    size_t rows = rows_of(pass, l);
    CV_TRY(CV_RESERVE(space->outputs, padded(rows) * layer->out));
    float *row = space->outputs.data;
    for (size_t first = 0; first < rows; first += TILE_ROWS)
        CV_TRY(multiply_tile(pass, space, l, first, CV_MIN(rows - first, TILE_ROWS),
                             row + first * layer->out));
    for (size_t i = 0; i < rows; i++, row += layer->out)
        pass->kernels->sum_rows(&bias, 1, layer->out, 1, row, row);
    return COVEY_OK;
}

covey_status cv_sage_forward(const cv_sage_pass *pass, cv_sage_space *space)
{
    int last = pass->shape->depth - 1;
    CV_TRY(pass->has_sparse_features ? cv_sage_sparse_begin(pass, space)
                                     : reserve_input(pass, space, 0));
    for (int l = 0; l < last; l++)
        CV_TRY(run_hidden_layer(pass, space, l));
    return run_last_layer(pass, space, last);
}
