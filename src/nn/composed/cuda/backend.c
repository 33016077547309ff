/* The operations of composed networks on a GPU, where a tile is all of a layer's rows. */
#include "nn/cuda/backend.h"

#include "nn/composed/pass.h"
#include "nn/cuda/kernels.h"

/* The queue owns all of its vectors. */
typedef struct state {
    cv_composer composer;
    CV_VECTOR(cv_bf16) narrow[2];
    cv_uint32s keys[2]; /* of the readers' lists, before and after the sort */
    cv_uint32s readers;
} state;

static covey_status reserve(cv_nn_space *space, cv_bytes *buffer, size_t bytes)
{
    if (bytes < buffer->capacity)
        return COVEY_OK;
    CV_TRY(CV_GPU_RESERVE(space->queue, CV_GPU_DEVICE, *buffer, bytes));
    cv_gpu_fill(space->queue, buffer->data, 0, buffer->capacity);
    return COVEY_OK;
}

static void clear(cv_nn_space *space, void *values, size_t bytes)
{
    cv_gpu_fill(space->queue, values, 0, bytes);
}

static covey_status make_operand(cv_nn_space *space, int which, size_t rows, size_t columns,
                                 cv_matrix matrix, cv_gpu_matrix *operand)
{
    state *self = space->state;
    size_t lines = matrix.transposed ? columns : rows;
    size_t count = (lines - 1) * matrix.stride + (matrix.transposed ? rows : columns);
    *operand = (cv_gpu_matrix){matrix.values, matrix.stride, matrix.transposed};
    if (!space->network->is_bf16)
        return COVEY_OK;
    CV_TRY(CV_GPU_RESERVE(space->queue, CV_GPU_DEVICE, self->narrow[which], count));
    CV_GPU_LAUNCH(space->queue, narrow, count, .from = matrix.values,
                  .to = self->narrow[which].data);
    operand->values = self->narrow[which].data;
    return COVEY_OK;
}

static covey_status multiply(cv_nn_space *space, cv_product p, bool is_gradient)
{
    (void)is_gradient;
    cv_gpu_product product = {.rows = p.rows,
                              .inner = p.inner,
                              .columns = p.columns,
                              .is_bf16 = space->network->is_bf16,
                              .add = p.add,
                              .c = p.c,
                              .c_stride = p.c_stride};
    CV_TRY(make_operand(space, 0, p.rows, p.inner, p.a, &product.a));
    CV_TRY(make_operand(space, 1, p.inner, p.columns, p.b, &product.b));
    cv_gpu_multiply(space->queue, product);
    return COVEY_OK;
}

static covey_status list_readers(cv_nn_space *space, const cv_op_edges *edges, size_t rows,
                                 uint32_t *starts, uint32_t *readers)
{
    state *self = space->state;
    CV_TRY(CV_GPU_RESERVE(space->queue, CV_GPU_DEVICE, self->keys[0], edges->count));
    CV_TRY(CV_GPU_RESERVE(space->queue, CV_GPU_DEVICE, self->keys[1], edges->count));
    CV_TRY(CV_GPU_RESERVE(space->queue, CV_GPU_DEVICE, self->readers, edges->count));
    CV_GPU_LAUNCH(space->queue, list_reads, edges->count, .nodes = edges->neighbors,
                  .keys = self->keys[0].data, .values = self->readers.data);
    cv_gpu_sort(space->queue, (cv_gpu_sorting){.count = edges->count,
                                               .key_bytes = sizeof(uint32_t),
                                               .bits = cv_gpu_bits_below(rows),
                                               .keys = self->keys[0].data,
                                               .values = self->readers.data,
                                               .sorted_keys = self->keys[1].data,
                                               .sorted_values = readers});
    CV_GPU_LAUNCH(space->queue, find_starts, rows + 1, .sorted_keys = self->keys[1].data,
                  .count = edges->count, .starts = starts);
    return COVEY_OK;
}

#define DEFINE_LAUNCH(name)                                                                        \
    static covey_status name(cv_nn_space *space, const cv_##name##_args *a, size_t threads)        \
    {                                                                                              \
        static cv_gpu_kernel kernel = {.symbol = "covey_kernel_" #name};                           \
        _Static_assert(sizeof *a <= CV_GPU_MOST_ARGUMENT_BYTES, "too large");                      \
        cv_gpu_launch(space->queue, &kernel, false, threads, a, sizeof *a);                        \
        return COVEY_OK;                                                                           \
    }
CV_OPS(DEFINE_LAUNCH)

static covey_status backward(cv_nn_space *space, int l)
{
    CV_TRY(cv_composed_backward(space, l));
    return cv_gpu_flush(space->queue);
}

#define LIST(name) .name = (name),
static const cv_ops ops = {.tile_rows = INT32_MAX,
                           .row_step = 128,
                           .reserve = reserve,
                           .clear = clear,
                           .multiply = multiply,
                           .list_readers = list_readers,
                           CV_OPS(LIST)};

const cv_nn_backend cv_nn_composed_cuda = {.most_passes = 1,
                                           .state_bytes = sizeof(state),
                                           .ops = &ops,
                                           .allocate = cv_gpu_nn_allocate,
                                           .copy = cv_gpu_nn_copy,
                                           .forward = cv_composed_forward,
                                           .loss = cv_composed_loss,
                                           .backward = backward,
                                           .update = cv_gpu_nn_update};
