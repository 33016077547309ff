/* The CPU's backend: each thread takes a slice, while the next batch is sampled. */
#include "control/control.h"
#include "train/sage/backend.h"
#include "train/sage/gradient.h"

#define ADAM_BLOCK 32768

/* A batch's samples. There are two, so that one is drawn while the other is trained on. */
typedef struct loaded {
    covey_neighbor_sampler *sampler;
    int64_t step; /* -1 for none */
    cv_sage_seeds seeds;
    CV_VECTOR(const covey_sample *) samples;
} loaded;

typedef struct stepper {
    cv_sage_run *run;
    const cv_kernels *kernels;
    bool has_sparse_features;
    cv_arena arena;
    uint64_t version; /* counts the steps begun, since a rollback repeats their numbers */

    loaded loads[2]; /* by the step's parity */
    const cv_batch *batch;
    cv_sage_space *spaces;       /* by thread */
    CV_VECTOR(void *) gradients; /* by slice of this worker, each followed by the slice's loss */
    float *gradient;
    cv_adam adam;

    /* With embeddings: the nodes of this worker's slices end to end, and a row for each. */
    cv_int64s nodes;
    CV_VECTOR(size_t) node_starts;
    cv_floats embeddings;
    cv_floats embedding_gradients;
} stepper;

static covey_status create(cv_sage_run *run, void **result)
{
    stepper *self;
    CV_TRY(CV_NEW(self, 1));
    *result = self;
    self->run = run;
    self->kernels = cv_kernels_for(cv_cpu_detect());
    CV_TRY(CV_ARENA_NEW(&self->arena, self->gradient, run->shape->parameters + 1));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->spaces, (size_t)cv_group_threads(run->group)));
    covey_sampling_options sampling = cv_sage_sampling(run);
    run->graph->sends_bf16 = run->options->precision == CV_BF16;
    for (size_t i = 0; i < CV_COUNT(self->loads); i++)
        CV_TRY(covey_neighbor_sampler_create(run->graph, &sampling, &self->loads[i].sampler));
    return COVEY_OK;
}

static void destroy(void *context)
{
    stepper *self = context;
    for (int thread = 0; self->spaces && thread < cv_group_threads(self->run->group); thread++)
        cv_sage_space_free(&self->spaces[thread]);
    for (size_t i = 0; i < CV_COUNT(self->loads); i++) {
        covey_neighbor_sampler_destroy(self->loads[i].sampler);
        cv_sage_seeds_free(&self->loads[i].seeds);
        free(self->loads[i].samples.data);
    }
    free(self->nodes.data);
    free(self->node_starts.data);
    free(self->embeddings.data);
    free(self->embedding_gradients.data);
    free(self->gradients.data);
    cv_arena_free(&self->arena);
    free(self);
}

static covey_status attach(void *context)
{
    stepper *self = context;
    const cv_sage_run *run = self->run;
    int first;
    int count;
    covey_group_slices(run->group, (int)run->loop->slices, &first, &count);
    while (self->gradients.count < (size_t)count) {
        float *gradient;
        CV_TRY(CV_ARENA_NEW(&self->arena, gradient, run->shape->parameters + 1));
        CV_TRY(CV_PUSH(self->gradients, gradient));
    }
    for (size_t i = 0; i < CV_COUNT(self->loads); i++) {
        self->loads[i].step = -1;
        CV_TRY(CV_RESERVE(self->loads[i].samples, (size_t)count));
    }
    CV_TRY(CV_RESERVE(self->node_starts, (size_t)count));
    return cv_sage_keep_sparse(run->graph, run->shape, &self->has_sparse_features);
}

static covey_status load(stepper *self, cv_batch *batch)
{
    loaded *into = &self->loads[batch->step % 2];
    CV_TRY(cv_sage_list_seeds(self->run, batch, &into->seeds));
    CV_TRY(covey_neighbor_sample(into->sampler, into->seeds.slices.data, into->seeds.slices.count,
                                 into->samples.data));
    into->step = batch->step;
    return COVEY_OK;
}

static covey_status pull_embeddings(stepper *self, const cv_batch *batch)
{
    size_t width = self->run->shape->embedding;
    self->nodes.count = 0;
    for (int slice = 0; slice < batch->slice_count; slice++) {
        const covey_sampled_nodes *nodes =
            covey_sample_nodes(self->loads[batch->step % 2].samples.data[slice], 0);
        size_t start = self->nodes.count;
        self->node_starts.data[slice] = start;
        CV_TRY(CV_RESIZE(self->nodes, start + nodes->count));
        memcpy(self->nodes.data + start, nodes->ids, nodes->count * sizeof *nodes->ids);
    }
    CV_TRY(CV_RESERVE(self->embeddings, self->nodes.count * width));
    CV_TRY(CV_RESERVE(self->embedding_gradients, self->nodes.count * width));
    return covey_table_pull(self->run->table, cv_ids_of(self->nodes.data, self->nodes.count),
                            self->embeddings.data);
}

static covey_status compute_slice(void *context, size_t slice, int thread)
{
    const stepper *self = context;
    const cv_sage_run *run = self->run;
    const cv_batch *batch = self->batch;
    const covey_sample *sample = self->loads[batch->step % 2].samples.data[slice];
    cv_sage_pass pass = {.kernels = self->kernels,
                         .shape = run->shape,
                         .parameters = run->parameters,
                         .version = self->version,
                         .is_bf16 = run->options->precision == CV_BF16,
                         .has_sparse_features = self->has_sparse_features,
                         .nodes = covey_sample_nodes(sample, 0),
                         .edges = covey_sample_edges(sample, 0),
                         .dropout = run->options->dropout,
                         .dropout_key = cv_sage_dropout_key(run, batch, slice),
                         .loss_scale = 1 / (double)batch->size,
                         .pairs = covey_sample_pairs(sample),
                         .edge_count = batch->starts[slice + 1] - batch->starts[slice]};
    if (run->table) {
        size_t start = self->node_starts.data[slice] * run->shape->embedding;
        pass.embeddings = self->embeddings.data + start;
        pass.embedding_gradients = self->embedding_gradients.data + start;
    }
    float *gradient = self->gradients.data[slice];
    double loss;
    CV_TRY(cv_sage_gradient(&pass, &self->spaces[thread], gradient, &loss));
    gradient[run->shape->parameters] = (float)loss;
    cv_control_report_progress();
    return COVEY_OK;
}

static covey_status update_block(void *context, size_t block, int thread)
{
    (void)thread;
    const stepper *self = context;
    const cv_sage_run *run = self->run;
    size_t at = block * ADAM_BLOCK;
    self->kernels->adam(self->adam, self->gradient + at,
                        CV_MIN(run->shape->parameters - at, ADAM_BLOCK), run->moments[0] + at,
                        run->moments[1] + at, run->parameters + at);
    return COVEY_OK;
}

static covey_status take_step(void *context, cv_batch *batch, cv_batch *next, double *loss)
{
    stepper *self = context;
    const cv_sage_run *run = self->run;
    cv_pool *pool = cv_group_pool(run->group);
    size_t count = run->shape->parameters;
    if (self->loads[batch->step % 2].step != batch->step)
        CV_TRY(load(self, batch));
    if (run->table)
        CV_TRY(pull_embeddings(self, batch));
    self->batch = batch;
    self->version++;
    cv_job computing;
    cv_failure loading = {0};
    cv_pool_start(pool, &computing, (size_t)batch->slice_count, compute_slice, self);
    if (next)
        cv_failure_keep(&loading, load(self, next));
    CV_TRY(cv_pool_finish(pool, &computing));
    CV_TRY(cv_failure_raise(&loading));
    CV_TRY(covey_group_sum_slices(run->group, (int)run->loop->slices, COVEY_FLOAT32, count + 1,
                                  self->gradients.data, self->gradient));
    *loss = self->gradient[count];
    if (run->table)
        CV_TRY(covey_table_update(run->table, cv_ids_of(self->nodes.data, self->nodes.count),
                                  self->embedding_gradients.data,
                                  run->options->embedding_learning_rate));
    self->adam = cv_sage_adam(run, batch);
    return cv_pool_run(pool, (count + ADAM_BLOCK - 1) / ADAM_BLOCK, update_block, self);
}

static covey_status infer(void *context, bool held_out_only, cv_sage_outputs *outputs)
{
    return cv_sage_infer_on_cpu(((const stepper *)context)->run, held_out_only, outputs);
}

const cv_sage_backend cv_sage_on_cpu = {
    .create = create, .attach = attach, .step = take_step, .infer = infer, .destroy = destroy};
