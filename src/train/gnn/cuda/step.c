/* The stepper for a GPU. While it computes one batch, the next is sampled on a queue of its own. */
#include "control/control.h"
#include "embedding/embedding.h"
#include "train/gnn/cuda/loader.h"
#include "train/gnn/cuda/optimizer.h"

/* A commit copies the model to main memory, which takes about as long as a step. */
#define COMMIT_EVERY 16
#define PASS_QUEUES 2

#define MODEL_ADVICE "lower --hidden, --slices, --embedding, --batch or --gpu-cache"

typedef struct stepper {
    cv_gnn_run *run;
    cv_gpu_queue *queue; /* of the table and the optimiser */
    cv_nn_space space;   /* on that queue */
    /* A slice's products are too small to fill a GPU, so several queues share the slices. */
    cv_nn_space pass_spaces[PASS_QUEUES];

    cv_gpu_loader *loader;

    cv_network network;
    cv_gpu_optimizer optimizer;
    CV_VECTOR(cv_pass) passes; /* those with seeds */
    cv_step_embeddings embeddings;
} stepper;

static covey_status create_queues(stepper *self)
{
    const cv_nn_backend *backend = cv_nn_backend_for(self->run->shape, true);
    cv_gpu_queue_options options = {.gpu = self->run->options->gpu->gpu, .advice = MODEL_ADVICE};
    CV_TRY(cv_gpu_queue_create(options, &self->queue));
    CV_TRY(cv_nn_open(backend, self->queue, &self->space));
    options.advice = CV_GPU_STEP_ADVICE;
    for (size_t i = 0; i < PASS_QUEUES; i++) {
        cv_gpu_queue *queue;
        CV_TRY(cv_gpu_queue_create(options, &queue));
        CV_TRY(cv_nn_open(backend, queue, &self->pass_spaces[i]));
    }
    return COVEY_OK;
}

static covey_status create(cv_gnn_run *run, void **result)
{
    stepper *self;
    CV_TRY(CV_NEW(self, 1));
    *result = self;
    self->run = run;
    self->network = cv_gnn_network(run);
    CV_TRY(create_queues(self));
    self->optimizer =
        (cv_gpu_optimizer){.run = run, .space = &self->space, .network = &self->network};
    CV_TRY(cv_gpu_optimizer_create(&self->optimizer));
    return run->table ? cv_table_move_to_gpu(run->table, self->queue) : COVEY_OK;
}

static void destroy(void *context)
{
    stepper *self = context;
    for (size_t i = 0; i < PASS_QUEUES; i++) {
        cv_nn_close(&self->pass_spaces[i]);
        cv_gpu_queue_destroy(self->pass_spaces[i].queue);
    }
    cv_nn_close(&self->space);
    cv_gpu_queue_destroy(self->queue);
    cv_gpu_loader_destroy(self->loader);
    free(self->optimizer.nodes.data);
    free(self->passes.data);
    free(self);
}

/* A step that a lost worker cut short may have left work behind. */
static covey_status attach(void *context)
{
    stepper *self = context;
    for (size_t i = 0; i < PASS_QUEUES; i++)
        CV_TRY(cv_gpu_wait(self->pass_spaces[i].queue));
    CV_TRY(cv_gpu_optimizer_upload(&self->optimizer));
    if (self->loader && !self->run->options->shards_graph) {
        cv_gpu_loader_forget(self->loader);
        return COVEY_OK;
    }
    cv_gpu_loader_destroy(self->loader);
    self->loader = NULL;
    CV_TRY(cv_gpu_loader_create(self->run, &self->loader));
    cv_gpu_loader_lend(self->loader, &self->network);
    return COVEY_OK;
}

static size_t embedded_nodes(const cv_shape *shape, const cv_pass *pass, int type)
{
    return shape->inputs[type].embedding ? cv_pass_rows(pass, shape, type, CV_INPUTS) : 0;
}

static covey_status pull_embeddings(stepper *self, const cv_loaded_batch *from)
{
    const cv_shape *shape = self->run->shape;
    cv_int64s *ids = &self->embeddings.nodes;
    size_t count = 0;
    for (size_t s = 0; s < from->passes.count; s++)
        for (int type = 0; type < shape->node_types; type++)
            count += embedded_nodes(shape, &from->passes.data[s], type);
    ids->count = 0;
    CV_TRY(CV_GPU_RESERVE(self->queue, CV_GPU_DEVICE, *ids, count));
    CV_TRY(CV_GPU_RESERVE(self->queue, CV_GPU_DEVICE, self->embeddings.rows,
                          count * shape->embedding));
    CV_TRY(CV_GPU_RESERVE(self->queue, CV_GPU_DEVICE, self->embeddings.gradients,
                          count * shape->embedding));
    for (size_t s = 0; s < from->passes.count; s++) {
        for (int type = 0; type < shape->node_types; type++) {
            size_t nodes = embedded_nodes(shape, &from->passes.data[s], type);
            CV_GPU_LAUNCH_BESIDE(
                self->queue, list_ids, nodes, .handles = from->passes.data[s].nodes[type].handles,
                .first_row = shape->inputs[type].first_row, .ids = ids->data + ids->count);
            ids->count += nodes;
        }
    }
    return cv_table_pull_on_gpu(self->run->table, ids->data, count, self->embeddings.rows.data);
}

/* A slice without seeds has no pass, and a gradient of zeros. */
static covey_status list_passes(stepper *self, const cv_loaded_batch *from)
{
    size_t stride = self->optimizer.gradient_stride;
    self->passes.count = 0;
    for (size_t s = 0; s < from->passes.count; s++) {
        cv_pass pass = from->passes.data[s];
        pass.gradient = self->optimizer.gradients.data + s * stride;
        if (pass.samples)
            CV_TRY(CV_PUSH(self->passes, pass));
        else
            cv_gpu_fill(self->queue, pass.gradient, 0, stride * sizeof(float));
    }
    return COVEY_OK;
}

static covey_status compute(stepper *self)
{
    size_t count = self->passes.count;
    size_t most = CV_MIN((count + PASS_QUEUES - 1) / PASS_QUEUES, self->space.backend->most_passes);
    size_t used = count ? CV_MIN((count + most - 1) / most, PASS_QUEUES) : 0;
    for (size_t first = 0, turn = 0; first < count; first += most, turn++) {
        cv_nn_space *space = &self->pass_spaces[turn % PASS_QUEUES];
        cv_gpu_follow(space->queue, self->queue);
        CV_TRY(cv_nn_gradients(space, &self->network, &self->run->loss, self->passes.data + first,
                               CV_MIN(count - first, most)));
        cv_control_report_progress();
    }
    for (size_t i = 0; i < used; i++)
        cv_gpu_follow(self->queue, self->pass_spaces[i].queue);
    return COVEY_OK;
}

static covey_status take_step(void *context, cv_batch *batch, cv_batch *next, double *loss)
{
    stepper *self = context;
    const cv_gnn_run *run = self->run;
    cv_loaded_batch *loaded;
    CV_TRY(cv_gpu_load(self->loader, batch, self->queue, &loaded));
    if (run->table)
        CV_TRY(pull_embeddings(self, loaded));
    cv_loaded_batch_deal(loaded, run, &self->embeddings);
    CV_TRY(list_passes(self, loaded));
    CV_TRY(compute(self));

    if (next)
        CV_TRY(cv_gpu_load(self->loader, next, NULL, &loaded));
    CV_TRY(cv_gpu_optimizer_step(&self->optimizer, batch, loss));
    if (!run->table)
        return COVEY_OK;
    return cv_table_update_on_gpu(run->table, self->embeddings.nodes.data,
                                  self->embeddings.nodes.count, self->embeddings.gradients.data,
                                  run->options->embedding_learning_rate);
}

static covey_status download(void *context)
{
    return cv_gpu_optimizer_download(&((stepper *)context)->optimizer);
}

static covey_status pull_from_table(void *table, covey_ids ids, float *rows)
{
    return cv_table_pull_on_gpu(table, ids.values, ids.count, rows);
}

static covey_status infer(void *context, cv_outputs *outputs)
{
    stepper *self = context;
    cv_inference inference = cv_gnn_inference(self->run);
    bool is_wide = inference.may_leave_unfinished && cv_outputs_are_wide(self->run->shape);
    /* In a sharded graph all neighbours' rows have to travel, and the CPU's way sends the fewest.
     */
    if (self->run->options->shards_graph || is_wide || !self->space.backend->infer) {
        CV_TRY(download(self));
        return cv_gnn_infer_on_cpu(self->run, outputs);
    }
    inference.pull = pull_from_table;
    return self->space.backend->infer(&self->space, &self->network, &inference, outputs);
}

const cv_stepper cv_gpu_stepper = {.create = create,
                                   .attach = attach,
                                   .step = take_step,
                                   .infer = infer,
                                   .download = download,
                                   .commit_every = COMMIT_EVERY,
                                   .destroy = destroy};
