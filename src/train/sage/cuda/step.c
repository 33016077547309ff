/* The GPU's backend. While it computes one batch, the next is sampled on a queue of its own. */
#include "control/control.h"
#include "embedding/embedding.h"
#include "train/sage/cuda/infer.h"
#include "train/sage/cuda/loader.h"
#include "train/sage/cuda/optimizer.h"

/* A commit copies the model to main memory, which takes about as long as a step. */
#define COMMIT_EVERY 16
#define LANES 2

#define MODEL_ADVICE "lower --hidden, --slices, --embedding, --batch or --gpu-cache"

typedef struct stepper {
    cv_sage_run *run;
    cv_gpu_queue *queue; /* of the table and the optimiser */
    /* A slice's products are too small to fill a GPU, so several queues share the slices. */
    cv_gpu_space lanes[LANES];

    cv_gpu_loader *loader;
    const cv_gpu_batch *present;
    cv_gpu_model model;
    cv_gpu_optimizer optimizer;
    CV_VECTOR(cv_gpu_pass) passes;

    /* With embeddings: the nodes of this worker's slices end to end, and a row for each. */
    size_t node_count;
    cv_int64s nodes;
    cv_floats embeddings;
    cv_floats embedding_gradients;
} stepper;

static covey_status create_queues(stepper *self)
{
    cv_gpu_queue_options options = {.gpu = self->run->options->gpu->gpu, .advice = MODEL_ADVICE};
    CV_TRY(cv_gpu_queue_create(options, &self->queue));
    options.advice = CV_GPU_STEP_ADVICE;
    for (size_t lane = 0; lane < LANES; lane++)
        CV_TRY(cv_gpu_queue_create(options, &self->lanes[lane].queue));
    return COVEY_OK;
}

static covey_status create(cv_sage_run *run, void **result)
{
    stepper *self;
    CV_TRY(CV_NEW(self, 1));
    *result = self;
    self->run = run;
    self->model = (cv_gpu_model){.layout = cv_gpu_layout_of(run->shape),
                                 .is_bf16 = run->options->precision == CV_BF16,
                                 .dropout = run->options->dropout};
    CV_TRY(create_queues(self));
    self->optimizer =
        (cv_gpu_optimizer){.run = run, .layout = &self->model.layout, .queue = self->queue};
    CV_TRY(cv_gpu_optimizer_create(&self->optimizer));
    self->model.weights =
        self->model.is_bf16 ? (void *)self->optimizer.narrow : self->optimizer.parameters;
    return run->table ? cv_table_move_to_gpu(run->table, self->queue) : COVEY_OK;
}

static void destroy(void *context)
{
    stepper *self = context;
    for (size_t lane = 0; lane < LANES; lane++)
        cv_gpu_queue_destroy(self->lanes[lane].queue);
    cv_gpu_queue_destroy(self->queue);
    cv_gpu_loader_destroy(self->loader);
    free(self->optimizer.nodes.data);
    free(self->passes.data);
    free(self);
}

/* A step that a lost worker cut short may have left work behind. A whole graph stays where it is.
 */
static covey_status attach(void *context)
{
    stepper *self = context;
    for (size_t lane = 0; lane < LANES; lane++)
        CV_TRY(cv_gpu_wait(self->lanes[lane].queue));
    CV_TRY(cv_gpu_optimizer_upload(&self->optimizer));
    if (self->loader && !self->run->options->shards_graph) {
        cv_gpu_loader_forget(self->loader);
        return COVEY_OK;
    }
    cv_gpu_loader_destroy(self->loader);
    self->loader = NULL;
    CV_TRY(cv_gpu_loader_create(self->run, &self->loader));
    self->model.features = cv_gpu_loader_features(self->loader);
    return COVEY_OK;
}

static covey_status pull_embeddings(stepper *self, const cv_batch *batch)
{
    const cv_gpu_sample *samples = self->present->samples;
    size_t count = 0;
    for (int s = 0; s < batch->slice_count; s++)
        count += samples[s].nodes->handles.count;
    size_t values = count * self->run->shape->embedding;
    CV_TRY(CV_GPU_RESERVE(self->queue, CV_GPU_DEVICE, self->nodes, count));
    CV_TRY(CV_GPU_RESERVE(self->queue, CV_GPU_DEVICE, self->embeddings, values));
    CV_TRY(CV_GPU_RESERVE(self->queue, CV_GPU_DEVICE, self->embedding_gradients, values));
    self->node_count = 0;
    for (int s = 0; s < batch->slice_count; s++) {
        const cv_uint64s *handles = &samples[s].nodes->handles;
        CV_GPU_LAUNCH_BESIDE(self->queue, list_ids, handles->count, .handles = handles->data,
                             .ids = self->nodes.data + self->node_count);
        self->node_count += handles->count;
    }
    return cv_table_pull_on_gpu(self->run->table, self->nodes.data, count, self->embeddings.data);
}

/* A slice without seeds has no pass, and a gradient of zeros. */
static covey_status list_passes(stepper *self, const cv_batch *batch)
{
    const cv_gpu_optimizer *optimizer = &self->optimizer;
    size_t start = 0;
    self->passes.count = 0;
    for (size_t s = 0; s < (size_t)batch->slice_count; s++) {
        cv_gpu_pass pass = {.sample = &self->present->samples[s],
                            .dropout_key = cv_sage_dropout_key(self->run, batch, s),
                            .features = self->present->features.data[s],
                            .labels = self->present->labels.data[s],
                            .loss_scale = 1 / (double)batch->size,
                            .edge_count = batch->starts[s + 1] - batch->starts[s],
                            .gradient = optimizer->gradients.data + s * optimizer->gradient_stride};
        if (self->run->table) {
            pass.embeddings = self->embeddings.data + start;
            pass.embedding_gradients = self->embedding_gradients.data + start;
            start += pass.sample->nodes->handles.count * self->run->shape->embedding;
        }
        if (pass.edge_count)
            CV_TRY(CV_PUSH(self->passes, pass));
        else
            cv_gpu_fill(self->queue, pass.gradient, 0, optimizer->gradient_stride * sizeof(float));
    }
    return COVEY_OK;
}

static covey_status compute(stepper *self)
{
    size_t count = self->passes.count;
    size_t most = CV_MIN((count + LANES - 1) / LANES, CV_GPU_MOST_JOBS);
    size_t lanes = count ? CV_MIN((count + most - 1) / most, LANES) : 0;
    for (size_t first = 0, turn = 0; first < count; first += most, turn++) {
        cv_gpu_space *lane = &self->lanes[turn % LANES];
        cv_gpu_follow(lane->queue, self->queue);
        CV_TRY(cv_gpu_gradients(&self->model, self->passes.data + first,
                                CV_MIN(count - first, most), lane));
        cv_control_report_progress();
    }
    for (size_t lane = 0; lane < lanes; lane++)
        cv_gpu_follow(self->queue, self->lanes[lane].queue);
    return COVEY_OK;
}

static covey_status take_step(void *context, cv_batch *batch, cv_batch *next, double *loss)
{
    stepper *self = context;
    const cv_sage_run *run = self->run;
    CV_TRY(cv_gpu_load(self->loader, batch, &self->present));
    cv_gpu_follow(self->queue, self->present->queue);
    if (run->table)
        CV_TRY(pull_embeddings(self, batch));
    CV_TRY(list_passes(self, batch));
    CV_TRY(compute(self));
    const cv_gpu_batch *ahead;
    if (next)
        CV_TRY(cv_gpu_load(self->loader, next, &ahead));
    CV_TRY(cv_gpu_optimizer_step(&self->optimizer, batch, loss));
    if (!run->table)
        return COVEY_OK;
    return cv_table_update_on_gpu(run->table, self->nodes.data, self->node_count,
                                  self->embedding_gradients.data,
                                  run->options->embedding_learning_rate);
}

static covey_status settle(void *context)
{
    return cv_gpu_optimizer_download(&((stepper *)context)->optimizer);
}

static covey_status infer(void *context, bool held_out_only, cv_sage_outputs *outputs)
{
    stepper *self = context;
    /* All neighbours' rows would have to travel, and the CPU's way sends the fewest. */
    if (self->run->options->shards_graph) {
        CV_TRY(settle(self));
        return cv_sage_infer_on_cpu(self->run, held_out_only, outputs);
    }
    cv_gpu_inference inference = {.graph = self->run->graph,
                                  .whole = cv_gpu_loader_graph(self->loader),
                                  .queue = self->queue,
                                  .model = &self->model,
                                  .parameters = self->optimizer.parameters,
                                  .table = self->run->table};
    return cv_gpu_infer(&inference, outputs);
}

const cv_sage_backend cv_sage_on_gpu = {.create = create,
                                        .attach = attach,
                                        .step = take_step,
                                        .infer = infer,
                                        .settle = settle,
                                        .commit_every = COMMIT_EVERY,
                                        .destroy = destroy};
