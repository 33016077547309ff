/* The stepper for main memory: each thread takes a slice, while the next batch is sampled. */
#include "control/control.h"
#include "train/gnn/stepper.h"

#define ADAM_BLOCK 32768

/* A batch's samples. There are two, so that one is drawn while the other is trained on. */
typedef struct loaded {
    covey_neighbor_sampler *sampler;
    int64_t step; /* -1 for none */
    cv_gnn_seeds seeds;
    CV_VECTOR(const covey_sample *) samples;
    /* For the slices' seeds and nodes, end to end. */
    cv_bytes labels;
    cv_bytes factors;
} loaded;

typedef struct stepper {
    cv_gnn_run *run;
    const cv_nn_backend *backend;
    cv_nn_space *spaces; /* by thread */
    cv_network network;
    cv_own_factors factors;
    loaded loads[2]; /* by the step's parity */

    CV_VECTOR(cv_pass) passes;   /* by slice of this worker */
    CV_VECTOR(void *) gradients; /* of those */
    float *gradient;             /* their sum over all workers */
    cv_adam adam;

    /* With embeddings: the nodes of this worker's slices end to end, and a row for each. */
    cv_int64s nodes;
    cv_floats embeddings;
    cv_floats embedding_gradients;
} stepper;

static covey_status allocate_gradient(stepper *self, void *gradient)
{
    return cv_nn_allocate(self->spaces, (self->run->shape->parameters + 1) * sizeof(float),
                          gradient);
}

static covey_status create(cv_gnn_run *run, void **result)
{
    stepper *self;
    int threads = cv_group_threads(run->group);
    CV_TRY(CV_NEW(self, 1));
    *self = (stepper){.run = run, .backend = &cv_nn_cpu, .network = cv_gnn_network(run)};
    *result = self;
    CV_TRY(CV_NEW(self->spaces, (size_t)threads));
    for (int thread = 0; thread < threads; thread++)
        CV_TRY(cv_nn_open(self->backend, NULL, &self->spaces[thread]));
    covey_sampling_options sampling = cv_gnn_sampling(run);
    run->graph->sends_bf16 = self->network.is_bf16;
    for (size_t i = 0; i < CV_COUNT(self->loads); i++)
        CV_TRY(covey_neighbor_sampler_create(run->graph, &sampling, &self->loads[i].sampler));
    return allocate_gradient(self, &self->gradient);
}

static void destroy(void *context)
{
    stepper *self = context;
    for (int thread = 0; self->spaces && thread < cv_group_threads(self->run->group); thread++)
        cv_nn_close(&self->spaces[thread]);
    for (loaded *load = self->loads; load < self->loads + CV_COUNT(self->loads); load++) {
        covey_neighbor_sampler_destroy(load->sampler);
        free(load->seeds.slices.data);
        free(load->seeds.targets.data);
        free(load->samples.data);
        free(load->labels.data);
        free(load->factors.data);
    }
    cv_arena_free(&self->factors.arena);
    free(self->spaces);
    free(self->passes.data);
    free(self->gradients.data);
    free(self->nodes.data);
    free(self->embeddings.data);
    free(self->embedding_gradients.data);
    free(self);
}

static covey_status attach(void *context)
{
    stepper *self = context;
    const cv_gnn_run *run = self->run;
    int first;
    int count;
    covey_group_slices(run->group, (int)run->loop->slices, &first, &count);
    while (self->gradients.count < (size_t)count) {
        float *gradient;
        CV_TRY(allocate_gradient(self, &gradient));
        CV_TRY(CV_PUSH(self->gradients, gradient));
    }
    for (size_t i = 0; i < CV_COUNT(self->loads); i++) {
        self->loads[i].step = -1;
        CV_TRY(CV_RESIZE(self->loads[i].samples, (size_t)count));
    }
    CV_TRY(CV_RESIZE(self->passes, (size_t)count));
    CV_TRY(cv_own_factors_find(run->graph, run->shape->kind, &self->factors));
    if (!self->backend->takes_sparse_features)
        return COVEY_OK;
    return cv_nn_keep_sparse(run->graph, run->shape, &self->network.has_sparse_features);
}

static cv_array *labels_of(const cv_gnn_run *run)
{
    return run->task->labels == CV_NO_LABELS ? NULL
                                             : &run->graph->nodes[0].arrays[run->task->labels];
}

static covey_status load(stepper *self, cv_batch *batch)
{
    loaded *into = &self->loads[batch->step % 2];
    cv_array *labels = labels_of(self->run);
    CV_TRY(cv_gnn_list_seeds(self->run, batch, &into->seeds));
    CV_TRY(covey_neighbor_sample(into->sampler, into->seeds.slices.data, into->seeds.slices.count,
                                 into->samples.data));
    if (labels)
        CV_TRY(cv_samples_copy_rows(into->sampler, 0, labels, true, &into->labels));
    if (self->factors.rows)
        CV_TRY(cv_samples_copy_rows(into->sampler, 0, &self->factors.array, false, &into->factors));
    into->step = batch->step;
    return COVEY_OK;
}

static covey_status pull_embeddings(stepper *self, const loaded *from)
{
    size_t width = self->run->shape->embedding;
    self->nodes.count = 0;
    for (size_t slice = 0; slice < from->samples.count; slice++) {
        const covey_sampled_nodes *nodes = covey_sample_nodes(from->samples.data[slice], 0);
        size_t start = self->nodes.count;
        CV_TRY(CV_RESIZE(self->nodes, start + nodes->count));
        memcpy(self->nodes.data + start, nodes->ids, nodes->count * sizeof *nodes->ids);
    }
    CV_TRY(CV_RESERVE(self->embeddings, self->nodes.count * width));
    CV_TRY(CV_RESERVE(self->embedding_gradients, self->nodes.count * width));
    return covey_table_pull(self->run->table, cv_ids_of(self->nodes.data, self->nodes.count),
                            self->embeddings.data);
}

static void list_passes(stepper *self, const cv_batch *batch, const loaded *from)
{
    const cv_gnn_run *run = self->run;
    const cv_array *labels = labels_of(run);
    size_t first_node = 0;
    size_t first_seed = 0;
    for (size_t slice = 0; slice < from->samples.count; slice++) {
        const covey_sampled_nodes *nodes = covey_sample_nodes(from->samples.data[slice], 0);
        const covey_sampled_edges *edges = covey_sample_edges(from->samples.data[slice], 0);
        const covey_sampled_pairs *pairs = covey_sample_pairs(from->samples.data[slice]);
        cv_pass *pass = &self->passes.data[slice];
        *pass = cv_gnn_pass(run, batch, slice);
        pass->node_counts = nodes->hop_counts;
        pass->edge_counts = edges->hop_counts;
        pass->offsets = edges->offsets;
        pass->neighbors = edges->neighbors;
        pass->feature_rows = nodes->features;
        pass->pairs = pairs->count;
        pass->sources = pairs->sources;
        pass->targets = pairs->targets;
        pass->gradient = self->gradients.data[slice];
        if (labels)
            pass->labels = from->labels.data + first_seed * cv_row_bytes(&labels->kind);
        if (self->factors.rows)
            pass->factors = (const cv_factors *)from->factors.data + first_node;
        if (run->table) {
            pass->embeddings = self->embeddings.data + first_node * run->shape->embedding;
            pass->embedding_gradients =
                self->embedding_gradients.data + first_node * run->shape->embedding;
        }
        first_node += nodes->count;
        first_seed += (size_t)nodes->hop_counts[0];
    }
}

static covey_status compute_slice(void *context, size_t slice, int thread)
{
    const stepper *self = context;
    CV_TRY(cv_nn_gradients(&self->spaces[thread], &self->network, &self->run->task->loss,
                           &self->passes.data[slice], 1));
    cv_control_report_progress();
    return COVEY_OK;
}

static covey_status update_block(void *context, size_t block, int thread)
{
    const stepper *self = context;
    const cv_gnn_run *run = self->run;
    size_t at = block * ADAM_BLOCK;
    cv_update update = {.adam = self->adam,
                        .count = CV_MIN(run->shape->parameters - at, ADAM_BLOCK),
                        .gradient = self->gradient + at,
                        .first = run->moments[0] + at,
                        .second = run->moments[1] + at,
                        .parameters = run->parameters + at};
    self->backend->update(&self->spaces[thread], update);
    return COVEY_OK;
}

static covey_status take_step(void *context, cv_batch *batch, cv_batch *next, double *loss)
{
    stepper *self = context;
    const cv_gnn_run *run = self->run;
    const loaded *present = &self->loads[batch->step % 2];
    cv_pool *pool = cv_group_pool(run->group);
    size_t count = run->shape->parameters;
    if (present->step != batch->step)
        CV_TRY(load(self, batch));
    if (run->table)
        CV_TRY(pull_embeddings(self, present));
    list_passes(self, batch, present);
    if (self->backend->prepare)
        CV_TRY(self->backend->prepare(self->spaces, &self->network));
    cv_job computing;
    cv_failure loading = {0};
    cv_pool_start(pool, &computing, self->passes.count, compute_slice, self);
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
    self->adam = cv_gnn_adam(run, batch);
    return cv_pool_run(pool, (count + ADAM_BLOCK - 1) / ADAM_BLOCK, update_block, self);
}

static covey_status infer(void *context, cv_outputs *outputs)
{
    return cv_gnn_infer_on_cpu(((const stepper *)context)->run, outputs);
}

const cv_stepper cv_cpu_stepper = {
    .create = create, .attach = attach, .step = take_step, .infer = infer, .destroy = destroy};
