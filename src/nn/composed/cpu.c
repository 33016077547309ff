/* The operations of composed networks on the CPU. */
#include "nn/composed/definitions.h"
#include "nn/composed/pass.h"
#include "nn/cpu/backend.h"
#include "nn/cpu/skipping.h"

#define TILE_ROWS 192
/* So many rows stay in the first-level cache while each head reads them. */
#define CACHED_ROWS 32

typedef struct state {
    cv_composer composer;
    CV_VECTOR(cv_bytes *) buffers;
    cv_skipper skipper;
    CV_VECTOR(const float *) rows;
    cv_floats shares;
    cv_floats row;
    CV_VECTOR(cv_bf16) narrow[2];
} state;

static const cv_kernels *kernels(void)
{
    return cv_kernels_for(cv_cpu_detect());
}

static void free_state(void *context)
{
    state *self = context;
    for (size_t i = 0; i < self->buffers.count; i++)
        free(self->buffers.data[i]->data);
    void *vectors[] = {self->buffers.data,  self->skipper.masks.data, self->rows.data,
                       self->shares.data,   self->row.data,           self->narrow[0].data,
                       self->narrow[1].data};
    for (size_t i = 0; i < CV_COUNT(vectors); i++)
        free(vectors[i]);
}

static covey_status reserve(cv_nn_space *space, cv_bytes *buffer, size_t bytes)
{
    state *self = space->state;
    if (bytes < buffer->capacity)
        return COVEY_OK;
    CV_TRY(CV_RESERVE(self->buffers, self->buffers.count + 1));
    bool is_new = !buffer->data;
    CV_TRY(CV_RESERVE(*buffer, bytes));
    memset(buffer->data, 0, buffer->capacity);
    return is_new ? CV_PUSH(self->buffers, buffer) : COVEY_OK;
}

static void clear(cv_nn_space *space, void *values, size_t bytes)
{
    (void)space;
    memset(values, 0, bytes);
}

static covey_status round_operand(state *self, int which, size_t rows, size_t columns,
                                  cv_matrix *matrix)
{
    size_t lines = matrix->transposed ? columns : rows;
    size_t length = matrix->transposed ? rows : columns;
    size_t stride = cv_stride_for(length, sizeof(cv_bf16));
    CV_TRY(CV_RESERVE(self->narrow[which], lines * stride));
    for (size_t line = 0; line < lines; line++)
        self->skipper.kernels->narrow((const float *)matrix->values + line * matrix->stride, length,
                                      self->narrow[which].data + line * stride);
    *matrix = (cv_matrix){self->narrow[which].data, stride, matrix->transposed, .is_bf16 = true};
    return COVEY_OK;
}

static covey_status multiply(cv_nn_space *space, cv_product p, bool is_gradient)
{
    state *self = space->state;
    self->skipper.kernels = kernels();
    if (space->network->is_bf16)
        CV_TRY(round_operand(self, 0, p.rows, p.inner, &p.a));
    if (space->network->is_bf16 && !p.b.version)
        CV_TRY(round_operand(self, 1, p.inner, p.columns, &p.b));
    if (!is_gradient)
        return cv_matmul(p.rows, p.inner, p.columns, p.a, p.b, p.add, p.c, p.c_stride);
    return cv_matmul_skipping(&self->skipper, p.rows, p.inner, p.columns, p.a, p.b, p.add, p.c,
                              p.c_stride);
}

static covey_status list_readers(cv_nn_space *space, const cv_op_edges *edges, size_t rows,
                                 uint32_t *starts, uint32_t *readers)
{
    (void)space;
    memset(starts, 0, (rows + 2) * sizeof *starts);
    for (size_t e = 0; e < edges->count; e++)
        starts[edges->neighbors[e] + 2]++;
    for (size_t row = 0; row < rows; row++)
        starts[row + 2] += starts[row + 1];
    for (uint32_t e = 0; e < edges->count; e++)
        readers[starts[edges->neighbors[e] + 1]++] = e;
    return COVEY_OK;
}

#define DEFINE_LOOP(name)                                                                          \
    static covey_status name(cv_nn_space *space, const cv_##name##_args *a, size_t threads)        \
    {                                                                                              \
        (void)space;                                                                               \
        for (size_t thread = 0; thread < threads; thread++)                                        \
            cv_##name##_thread(a, thread);                                                         \
        return COVEY_OK;                                                                           \
    }
CV_LIGHT_OPS(DEFINE_LOOP)

/* Lists the rows that some edges read, so that the kernels can fetch ahead. */
static covey_status list_rows(state *self, const cv_op_rows *from, const cv_op_edges *edges,
                              size_t first, size_t end)
{
    CV_TRY(CV_RESERVE(self->rows, end - first + CV_GATHER_AHEAD));
    for (size_t e = first; e < end; e++)
        self->rows.data[e - first] = cv_op_row(from, cv_op_neighbor(edges, e));
    memset(self->rows.data + (end - first), 0, CV_GATHER_AHEAD * sizeof *self->rows.data);
    return COVEY_OK;
}

static covey_status aggregate(cv_nn_space *space, const cv_aggregate_args *a, size_t threads)
{
    (void)threads;
    state *self = space->state;
    const cv_kernels *use = kernels();
    const cv_op_edges *edges = &a->edges;
    size_t base = cv_op_first_edge(edges, a->to.first);
    CV_TRY(
        list_rows(self, &a->from, edges, base, cv_op_first_edge(edges, a->to.first + a->to.count)));
    CV_TRY(CV_RESERVE(self->row, a->to.width));
    for (size_t row = 0; row < a->to.count; row++) {
        size_t first = cv_op_first_edge(edges, a->to.first + row);
        size_t count = cv_op_first_edge(edges, a->to.first + row + 1) - first;
        for (size_t head = 0; head < edges->heads; head++) {
            float *to = cv_op_run(&a->to, row, head);
            use->gather_floats(self->rows.data + (first - base),
                               edges->shares ? edges->shares + head * edges->count + first : NULL,
                               count, a->to.width, a->scale, a->adds ? self->row.data : to);
            if (a->adds)
                use->sum_rows((const float *[]){self->row.data}, 1, a->to.width, 1, to, to);
        }
    }
    return COVEY_OK;
}

/* A row that has readers is itself the first of the rows that are added up for it. */
static covey_status aggregate_back(cv_nn_space *space, const cv_aggregate_back_args *a,
                                   size_t threads)
{
    (void)threads;
    state *self = space->state;
    const cv_kernels *use = kernels();
    const cv_op_edges *edges = &a->edges;
    size_t first = a->to.first;
    size_t reads =
        cv_op_first_reader(edges, first + a->to.count) - cv_op_first_reader(edges, first);
    size_t starts[TILE_ROWS + 1] = {0};
    CV_TRY(CV_RESERVE(self->rows, reads * (edges->heads + 1) + CV_GATHER_AHEAD));
    CV_TRY(CV_RESERVE(self->shares, reads * (edges->heads + 1)));
    const float **rows = self->rows.data;
    float *shares = self->shares.data;
    for (size_t row = 0, at = 0; reads && row < a->to.count; starts[++row] = at) {
        size_t end = cv_op_first_reader(edges, first + row + 1);
        size_t r = cv_op_first_reader(edges, first + row);
        if (r < end) {
            rows[at] = cv_op_run(&a->to, row, 0);
            shares[at++] = 1;
        }
        for (; r < end; r++) {
            size_t e = cv_op_reading_edge(edges, r);
            for (size_t head = 0; head < edges->heads; head++) {
                rows[at] = cv_op_run(&a->from, cv_op_center(edges, e), head);
                shares[at++] = a->scale * cv_op_share(edges, head, e);
            }
        }
    }
    memset(rows + starts[a->to.count], 0, CV_GATHER_AHEAD * sizeof *rows);
    for (size_t row = 0; reads && row < a->to.count; row++)
        if (starts[row] < starts[row + 1])
            use->gather_floats(rows + starts[row], shares + starts[row],
                               starts[row + 1] - starts[row], a->to.width, 1,
                               cv_op_run(&a->to, row, 0));
    return COVEY_OK;
}

static covey_status activate(cv_nn_space *space, const cv_activate_args *a, size_t threads)
{
    (void)space;
    (void)threads;
    const cv_kernels *use = kernels();
    for (size_t row = 0; row < a->rows.count; row++) {
        float *values = cv_op_run(&a->rows, row, 0);
        if (!a->is_activated) {
            use->sum_rows(&a->bias, 1, a->rows.width, 1, values, values);
            continue;
        }
        use->activate(a->bias, a->rows.width, a->dropout, cv_draw(a->key, a->rows.first + row),
                      values);
        use->mark_row(values, a->rows.width, a->marks + row * cv_mask_count(a->rows.width));
    }
    return COVEY_OK;
}

/* The outputs have long left the cache, and their marks are a 32nd of their size. */
static covey_status activate_back(cv_nn_space *space, const cv_activate_back_args *a,
                                  size_t threads)
{
    (void)space;
    (void)threads;
    const cv_kernels *use = kernels();
    const cv_op_tile *tile = &a->gradients;
    for (size_t row = 0; row < tile->count; row++)
        use->activate_back(a->marks + row * cv_mask_count(tile->width), tile->width, a->scale,
                           cv_op_run(tile, row, 0));
    return COVEY_OK;
}

static covey_status dot_rows(cv_nn_space *space, const cv_dot_rows_args *a, size_t threads)
{
    (void)threads;
    state *self = space->state;
    const cv_kernels *use = kernels();
    CV_TRY(list_rows(self, &a->rows, &(cv_op_edges){0}, 0, a->count));
    for (size_t first = 0; first < a->count; first += CACHED_ROWS)
        for (size_t head = 0; head < a->heads; head++)
            use->dots(self->rows.data + first, CV_MIN(a->count - first, CACHED_ROWS),
                      a->vectors + head * a->vector_stride, a->rows.width,
                      a->numbers + head * a->number_stride + first);
    return COVEY_OK;
}

static covey_status weigh_rows(cv_nn_space *space, const cv_weigh_rows_args *a, size_t threads)
{
    (void)threads;
    state *self = space->state;
    const cv_kernels *use = kernels();
    CV_TRY(list_rows(self, &a->rows, &(cv_op_edges){0}, 0, a->count));
    CV_TRY(CV_RESERVE(self->row, a->rows.width));
    for (size_t first = 0; first < a->count; first += CACHED_ROWS) {
        for (size_t head = 0; head < a->heads; head++) {
            float *sum = a->vectors + head * a->vector_stride;
            use->gather_floats(self->rows.data + first,
                               a->numbers ? a->numbers + head * a->number_stride + first : NULL,
                               CV_MIN(a->count - first, CACHED_ROWS), a->rows.width, 1,
                               self->row.data);
            use->sum_rows((const float *[]){self->row.data}, 1, a->rows.width, 1, sum, sum);
        }
    }
    return COVEY_OK;
}

static covey_status spread_rows(cv_nn_space *space, const cv_spread_rows_args *a, size_t threads)
{
    (void)threads;
    state *self = space->state;
    const cv_kernels *use = kernels();
    cv_op_rows vectors = {.values = a->vectors, .stride = a->vector_stride};
    CV_TRY(CV_RESERVE(self->shares, a->heads + 1));
    CV_TRY(CV_RESERVE(self->rows, a->heads + 1 + CV_GATHER_AHEAD));
    for (size_t i = 0; i <= a->heads + CV_GATHER_AHEAD; i++)
        self->rows.data[i] = cv_op_row(&vectors, i % a->heads);
    self->shares.data[a->heads] = 1;
    for (size_t row = 0; row < a->count; row++) {
        self->rows.data[a->heads] = cv_op_row(&a->rows, row);
        for (size_t head = 0; head < a->heads; head++)
            self->shares.data[head] = a->numbers[head * a->number_stride + row];
        use->gather_floats(self->rows.data, self->shares.data, a->heads + 1, a->rows.width, 1,
                           (float *)self->rows.data[a->heads]);
    }
    return COVEY_OK;
}

static covey_status dot_edges(cv_nn_space *space, const cv_dot_edges_args *a, size_t threads)
{
    (void)threads;
    state *self = space->state;
    const cv_kernels *use = kernels();
    const int64_t *offsets = a->edges.offsets + a->gradients.first;
    size_t nodes = a->gradients.count;
    CV_TRY(list_rows(self, &a->rows, &a->edges, (size_t)offsets[0], (size_t)offsets[nodes]));
    for (size_t row = 0; row < nodes; row++)
        for (size_t head = 0; head < a->edges.heads; head++)
            use->dots(self->rows.data + (offsets[row] - offsets[0]),
                      (size_t)(offsets[row + 1] - offsets[row]),
                      cv_op_run(&a->gradients, row, head), a->rows.width,
                      a->slopes + head * a->edges.count + offsets[row]);
    for (size_t head = 0; a->scale != 1 && head < a->edges.heads; head++)
        for (int64_t e = offsets[0]; e < offsets[nodes]; e++)
            a->slopes[head * a->edges.count + (size_t)e] *= a->scale;
    return COVEY_OK;
}

#define LIST(name) .name = (name),
static const cv_ops ops = {.tile_rows = TILE_ROWS,
                           .row_step = 32,
                           .reserve = reserve,
                           .clear = clear,
                           .multiply = multiply,
                           .list_readers = list_readers,
                           CV_OPS(LIST)};

const cv_nn_backend cv_nn_composed_cpu = {.most_passes = 1,
                                          .state_bytes = sizeof(state),
                                          .ops = &ops,
                                          .free_state = free_state,
                                          .prepare = cv_cpu_prepare,
                                          .forward = cv_composed_forward,
                                          .loss = cv_composed_loss,
                                          .backward = cv_composed_backward,
                                          .update = cv_cpu_update};
