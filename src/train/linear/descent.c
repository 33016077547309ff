#include "train/linear/descent.h"

#include "nn/nn.h"

#include <math.h>

#define UNIT 0x1p24f
#define RANGE 0x1p38 /* of a sum */
/* Less work than this is not worth waking a thread for. */
#define TASK_PRODUCTS 32768.0
/* Rows that are worked on together when there is one output, to overlap their cache misses. */
#define BLOCK_ROWS ((size_t)16)
/* Lets the compiler make separate loops for the usual case of one output. */
#define INLINED __attribute__((always_inline)) static inline

static covey_status make_gradient(cv_descent *self, cv_gradient *gradient)
{
    const cv_linear_model *model = &self->problem->model;
    gradient->sums = calloc(self->count, sizeof *gradient->sums);
    gradient->is_touched = calloc(model->features + 1, sizeof *gradient->is_touched);
    gradient->touched = cv_allocate(model->features + 2, sizeof *gradient->touched);
    gradient->slopes = cv_allocate(model->outputs + 16, sizeof *gradient->slopes);
    if (gradient->sums && gradient->is_touched && gradient->touched && gradient->slopes)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_MEMORY, "out of memory for the gradients of %zu weights", self->count);
}

covey_status cv_descent_set_up(cv_descent *self)
{
    const cv_linear_model *model = &self->problem->model;
    self->threads = cv_group_threads(self->group);
    self->count = (model->features + 1) * model->outputs;
    CV_TRY(CV_ARENA_NEW(&self->arena, self->weights, 2 * self->count));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->penalties, model->features + 1));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->gradients, (size_t)self->threads));
    memcpy(self->weights + model->features * model->outputs, self->problem->first_biases,
           model->outputs * sizeof(float));
    return make_gradient(self, &self->gradients[0]);
}

void cv_descent_free(cv_descent *self)
{
    for (int thread = 0; self->gradients && thread < self->threads; thread++) {
        free(self->gradients[thread].sums);
        free(self->gradients[thread].is_touched);
        free(self->gradients[thread].touched);
        free(self->gradients[thread].slopes);
    }
    for (size_t w = 0; w < self->incoming.count; w++)
        free(self->incoming.data[w].data);
    free(self->incoming.data);
    free(self->outgoing.data);
    free(self->message.data);
    cv_arena_free(&self->arena);
}

static inline void touch(cv_gradient *gradient, size_t *count, uint32_t feature)
{
    gradient->touched[*count] = feature;
    *count += !gradient->is_touched[feature];
    gradient->is_touched[feature] = true;
}

static void clear(cv_gradient *gradient, size_t outputs)
{
    for (size_t i = 0; i < gradient->count; i++) {
        gradient->is_touched[gradient->touched[i]] = false;
        for (size_t k = 0; k < outputs; k++)
            gradient->sums[gradient->touched[i] * outputs + k] = 0;
    }
    gradient->count = 0;
}

void cv_descent_plan(cv_descent *self, double batch, double rows_per_update)
{
    const cv_linear_problem *problem = self->problem;
    double rows = (double)problem->train.count;
    /* This keeps the sums in range, given that a standardised feature's squares add up to about the
     * number of rows at most. */
    self->most_slope = RANGE / fmin(problem->summary.largest * batch,
                                    sqrt(batch * rows * problem->summary.mean_square));
    for (size_t feature = 0; feature < problem->model.features; feature++) {
        double share = fmin(problem->features[feature].rows / rows, 1);
        double chance = share > 0 ? -expm1(fmax(rows_per_update, 1) * log1p(-share)) : 1;
        self->penalties[feature] =
            (float)(self->weight_decay * problem->features[feature].penalty / chance);
    }
    for (int thread = 0; thread < self->threads; thread++)
        clear(&self->gradients[thread], problem->model.outputs);
}

/* Turns a row's outputs into the slopes of its loss, and returns that. */
static inline double differentiate(cv_loss loss, float label, size_t outputs, float *values)
{
    if (loss == CV_LOSS_SQUARED) {
        values[0] -= label;
        return (double)values[0] * values[0];
    }
    if (loss == CV_LOSS_LOGISTIC && outputs > 1) {
        double right = values[(size_t)label];
        double log_sum = cv_softmax(values, outputs);
        values[(size_t)label] -= 1;
        return log_sum - right;
    }
    double sum = 0;
    for (size_t k = 0; k < outputs; k++) {
        float sign = label == (outputs == 1 ? 1 : (float)k) ? 1 : -1;
        float margin = sign * values[k];
        if (loss == CV_LOSS_HINGE) {
            values[k] = margin < 1 ? -sign : 0;
            sum += margin >= 1 ? 0 : 1 - margin;
        } else {
            float small = expf(-fabsf(margin));
            values[k] = -sign * (margin > 0 ? small : 1) / (1 + small);
            sum += logf(1 + small) - CV_MIN(margin, 0);
        }
    }
    return sum;
}

INLINED void predict(const cv_descent *self, size_t row, size_t outputs, float *restrict values)
{
    const cv_rows *rows = &self->problem->train;
    const cv_row_nonzero *end = rows->nonzeros + rows->starts[row + 1];
    const float *restrict weights = self->weights;
    for (size_t k = 0; k < outputs; k++)
        values[k] = 0;
    for (const cv_row_nonzero *nonzero = rows->nonzeros + rows->starts[row]; nonzero < end;
         nonzero++)
        for (size_t k = 0; k < outputs; k++)
            values[k] += nonzero->value * weights[nonzero->index * outputs + k];
}

INLINED void add_gradient(const cv_descent *self, size_t row, size_t outputs,
                          const float *restrict slopes, cv_gradient *gradient)
{
    const cv_rows *rows = &self->problem->train;
    const cv_row_nonzero *end = rows->nonzeros + rows->starts[row + 1];
    bool lists_later = self->lists_later;
    cv_gradient held = *gradient;
    for (const cv_row_nonzero *at = rows->nonzeros + rows->starts[row]; at < end; at++) {
        cv_row_nonzero nonzero = *at;
        if (lists_later)
            held.is_touched[nonzero.index] = true;
        else
            touch(&held, &held.count, nonzero.index);
        for (size_t k = 0; k < outputs; k++)
            held.sums[nonzero.index * outputs + k] += (int64_t)(slopes[k] * nonzero.value);
    }
    gradient->count = held.count;
}

static void list_touched(cv_gradient *gradient, size_t features)
{
    size_t count = 0;
    for (size_t feature = 0; feature <= features; feature++) {
        gradient->touched[count] = (uint32_t)feature;
        count += gradient->is_touched[feature];
    }
    gradient->count = count;
}

/* Rows come in random order, and where a row's nonzeros lie is a cache miss of its own. */
INLINED void prefetch_place(const cv_rows *rows, int64_t row)
{
    __builtin_prefetch(&rows->starts[row]);
    __builtin_prefetch(&rows->labels[row]);
}

INLINED void prefetch_nonzeros(const cv_rows *rows, int64_t row)
{
    const uint64_t *starts = &rows->starts[row];
    for (size_t i = 0; i < CV_MIN(starts[1] - starts[0], 32); i += 8)
        __builtin_prefetch(rows->nonzeros + starts[0] + i);
    __builtin_prefetch(rows->nonzeros + starts[1] - 1);
}

/* A row's stages depend on each other, so each stage is run for the whole block before the next. */
INLINED covey_status add_block(const cv_descent *self, size_t first, size_t end, size_t outputs,
                               float *restrict slopes, cv_gradient *gradient)
{
    const int64_t *rows = self->rows + first;
    const float *weights = self->problem->train.weights;
    size_t count = CV_MIN(end - first, outputs == 1 ? BLOCK_ROWS : 1);
    for (size_t i = 0; i < count; i++)
        predict(self, (size_t)rows[i], outputs, slopes + i);
    for (size_t i = 0; i < count; i++) {
        if (first + i + 2 * BLOCK_ROWS < end)
            prefetch_place(&self->problem->train, rows[i + 2 * BLOCK_ROWS]);
        if (first + i + BLOCK_ROWS < end)
            prefetch_nonzeros(&self->problem->train, rows[i + BLOCK_ROWS]);
        double loss = differentiate(self->problem->summary.loss,
                                    self->problem->train.labels[rows[i]], outputs, slopes + i);
        if (weights) {
            loss *= weights[rows[i]];
            for (size_t k = 0; k < outputs; k++)
                slopes[i + k] *= weights[rows[i]];
        }
        if (!(loss < RANGE && fabsf(slopes[i]) < self->most_slope))
            return cv_fail(COVEY_ERR_NUMERIC, "the loss of a row is out of range");
        gradient->loss += (double)(int64_t)(loss * UNIT) / UNIT;
    }
    for (size_t i = 0; i < count * outputs; i++)
        slopes[i] *= UNIT;
    for (size_t i = 0; i < count; i++)
        add_gradient(self, (size_t)rows[i], outputs, slopes + i, gradient);
    return COVEY_OK;
}

static covey_status add_rows(void *context, size_t task, int thread)
{
    const cv_descent *self = context;
    cv_gradient *gradient = &self->gradients[thread];
    size_t outputs = self->problem->model.outputs;
    size_t at = cv_share_start(self->row_count, task, self->tasks);
    size_t end = cv_share_start(self->row_count, task + 1, self->tasks);
    for (size_t i = at; i < CV_MIN(end, at + 2 * BLOCK_ROWS); i++)
        prefetch_place(&self->problem->train, self->rows[i]);
    for (size_t i = at; i < CV_MIN(end, at + BLOCK_ROWS); i++)
        prefetch_nonzeros(&self->problem->train, self->rows[i]);
    float slopes[BLOCK_ROWS];
    covey_status status = COVEY_OK;
    for (; status == COVEY_OK && at < end; at += outputs == 1 ? BLOCK_ROWS : 1)
        status = outputs == 1 ? add_block(self, at, end, 1, slopes, gradient)
                              : add_block(self, at, end, outputs, gradient->slopes, gradient);
    if (self->lists_later)
        list_touched(gradient, self->problem->model.features);
    return status;
}

static void add_sums(cv_gradient *gradient, uint32_t feature, const int64_t *sums, size_t outputs)
{
    touch(gradient, &gradient->count, feature);
    for (size_t k = 0; k < outputs; k++)
        gradient->sums[feature * outputs + k] += sums[k];
}

covey_status cv_descent_add(cv_descent *self, const int64_t *rows, size_t count, double *loss)
{
    const cv_rows *train = &self->problem->train;
    size_t outputs = self->problem->model.outputs;
    double products =
        (double)(count * outputs) * (double)train->starts[train->count] / (double)train->count;
    self->rows = rows;
    self->row_count = count;
    self->tasks = (size_t)fmin(fmax(products / TASK_PRODUCTS, 1), self->threads);
    self->lists_later = products > (double)(4 * self->count * self->tasks);
    int threads = self->tasks > 1 ? self->threads : 1;
    for (int thread = 0; thread < threads; thread++) {
        if (!self->gradients[thread].sums)
            CV_TRY(make_gradient(self, &self->gradients[thread]));
        self->gradients[thread].loss = 0;
    }
    CV_TRY(threads > 1 ? cv_pool_run(cv_group_pool(self->group), self->tasks, add_rows, self)
                       : add_rows(self, 0, 0));
    *loss += self->gradients[0].loss;
    for (cv_gradient *gradient = self->gradients + 1; gradient < self->gradients + threads;
         gradient++) {
        for (size_t i = 0; i < gradient->count; i++)
            add_sums(self->gradients, gradient->touched[i],
                     gradient->sums + gradient->touched[i] * outputs, outputs);
        *loss += gradient->loss;
        clear(gradient, outputs);
    }
    return COVEY_OK;
}

/* A message is the sums of the touched features, and then those features. */
static covey_status write_message(cv_descent *self, size_t sum_bytes)
{
    const cv_gradient *gradient = self->gradients;
    size_t outputs = self->problem->model.outputs;
    CV_TRY(CV_RESIZE(self->message, gradient->count * (sum_bytes + sizeof *gradient->touched)));
    int64_t *sums = (int64_t *)self->message.data;
    for (size_t i = 0; i < gradient->count; i++)
        for (size_t k = 0; k < outputs; k++)
            *sums++ = gradient->sums[gradient->touched[i] * outputs + k];
    memcpy(sums, gradient->touched, gradient->count * sizeof *gradient->touched);
    return COVEY_OK;
}

covey_status cv_descent_share(cv_descent *self, covey_status status)
{
    size_t workers = (size_t)covey_group_workers(self->group);
    size_t rank = (size_t)covey_group_rank(self->group);
    size_t outputs = self->problem->model.outputs;
    size_t sum_bytes = outputs * sizeof(int64_t);
    if (workers == 1)
        return status;
    while (self->incoming.count < workers)
        CV_TRY(CV_PUSH(self->incoming, (cv_bytes){0}));
    CV_TRY(CV_RESERVE(self->outgoing, workers));
    CV_THEN(status, write_message(self, sum_bytes));
    for (size_t peer = 0; peer < workers; peer++)
        self->outgoing.data[peer] = self->message;
    CV_TRY(cv_group_exchange(self->group, status, self->outgoing.data, self->incoming.data));
    for (size_t peer = 0; peer < workers; peer++) {
        const cv_bytes *message = &self->incoming.data[peer];
        size_t count = peer == rank ? 0 : message->count / (sum_bytes + sizeof(uint32_t));
        const int64_t *sums = (const int64_t *)message->data;
        for (size_t i = 0; i < count; i++)
            add_sums(self->gradients, ((const uint32_t *)(sums + count * outputs))[i],
                     sums + i * outputs, outputs);
    }
    return COVEY_OK;
}

/* The square of a copy's gradient is about `copies` times that of the whole step's, since it comes
 * from that many fewer rows. */
void cv_descent_apply(cv_descent *self, int64_t batch, int copies)
{
    const cv_linear_problem *problem = self->problem;
    cv_gradient *gradient = self->gradients;
    size_t outputs = problem->model.outputs;
    float scale = (float)copies / ((float)batch * UNIT);
    float share = 1 / (float)copies;
    /* The bias must make up for the shifts of all features, so it has a higher rate. */
    float rates[] = {(float)(self->learning_rate / problem->summary.typical_length),
                     (float)self->learning_rate};
    float *squares = self->weights + self->count;
    for (size_t i = 0; i < gradient->count; i++) {
        float penalty = self->penalties[gradient->touched[i]];
        float rate = rates[gradient->touched[i] == problem->model.features];
        for (size_t at = gradient->touched[i] * outputs, end = at + outputs; at < end; at++) {
            float slope = scale * (float)gradient->sums[at] + penalty * self->weights[at];
            squares[at] += share * slope * slope;
            self->weights[at] -= rate * slope / sqrtf(squares[at] + 1e-24f);
        }
    }
    clear(gradient, outputs);
}
