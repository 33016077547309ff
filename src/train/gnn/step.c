/* The stepper for main memory: each thread takes a slice, while the next batch is sampled. */
#include "control/control.h"
#include "graph/graph.h"
#include "train/gnn/stepper.h"

#define ADAM_BLOCK 32768

typedef struct stepper {
    cv_gnn_run *run;
    const cv_nn_backend *backend;
    cv_nn_space *spaces; /* by thread */
    cv_network network;
    cv_node_extras extras;

    /* By the step's parity. */
    covey_neighbor_sampler *samplers[2];
    CV_VECTOR(const covey_sample *) samples[2];
    cv_loaded_batch loads[2];

    cv_loaded_batch *present;
    cv_shared_rows shared;
    cv_step_embeddings embeddings;
    CV_VECTOR(void *) gradients; /* by slice of this worker */
    float *gradient;             /* their sum over all workers */
    cv_adam adam;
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
    *self = (stepper){.run = run,
                      .backend = cv_nn_backend_for(run->shape, false),
                      .network = cv_gnn_network(run)};
    *result = self;
    CV_TRY(CV_NEW(self->spaces, (size_t)threads));
    for (int thread = 0; thread < threads; thread++)
        CV_TRY(cv_nn_open(self->backend, NULL, &self->spaces[thread]));
    CV_TRY(cv_matmul_warm_up());
    covey_sampling_options sampling = cv_gnn_sampling(run);
    run->graph->sends_bf16 = self->network.is_bf16 && run->shape->is_fused;
    for (size_t i = 0; i < CV_COUNT(self->loads); i++) {
        CV_TRY(covey_neighbor_sampler_create(run->graph, &sampling, &self->samplers[i]));
        cv_sampler_draw_by_node(self->samplers[i], cv_gnn_draws_by_node(run));
    }
    return allocate_gradient(self, &self->gradient);
}

static void destroy(void *context)
{
    stepper *self = context;
    for (int thread = 0; self->spaces && thread < cv_group_threads(self->run->group); thread++)
        cv_nn_close(&self->spaces[thread]);
    for (size_t i = 0; i < CV_COUNT(self->loads); i++) {
        covey_neighbor_sampler_destroy(self->samplers[i]);
        cv_loaded_batch_free(&self->loads[i]);
        free(self->samples[i].data);
        free(self->loads[i].labels.data);
        for (int type = 0; type < self->run->shape->node_types; type++)
            free(self->loads[i].factors[type].data);
    }
    cv_node_extras_free(&self->extras);
    cv_shared_rows_free(&self->shared);
    free(self->spaces);

    free(self->gradients.data);
    free(self->embeddings.nodes.data);
    free(self->embeddings.rows.data);
    free(self->embeddings.gradients.data);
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
        CV_TRY(CV_RESIZE(self->samples[i], (size_t)count));
    }

    CV_TRY(cv_node_extras_find(&self->extras, run, run->graph));
    if (!self->backend->takes_sparse_features)
        return COVEY_OK;
    return cv_nn_keep_sparse(run->graph, run->shape, &self->network.has_sparse_features);
}

static void describe_sample(const cv_shape *shape, const covey_sample *sample, cv_pass *pass)
{
    const covey_sampled_pairs *pairs = covey_sample_pairs(sample);
    for (int type = 0; type < shape->node_types; type++) {
        const covey_sampled_nodes *nodes = covey_sample_nodes(sample, type);
        pass->nodes[type] = (cv_pass_nodes){
            .counts = nodes->hop_counts, .ids = nodes->ids, .feature_rows = nodes->features};
    }
    for (int type = 0; type < shape->edge_types; type++) {
        const covey_sampled_edges *edges = covey_sample_edges(sample, type);
        pass->edges[type] = (cv_pass_edges){
            .counts = edges->hop_counts, .offsets = edges->offsets, .neighbors = edges->neighbors};
    }
    pass->pairs = pairs->count;
    pass->sources = pairs->sources;
    pass->targets = pairs->targets;
}

static covey_status load(stepper *self, cv_batch *batch)
{
    const cv_shape *shape = self->run->shape;
    covey_neighbor_sampler *sampler = self->samplers[batch->step % 2];
    const covey_sample **samples = self->samples[batch->step % 2].data;
    cv_loaded_batch *into = &self->loads[batch->step % 2];
    cv_node_extras *extras = &self->extras;
    cv_node_copy copies[1 + COVEY_MAX_TYPES];
    size_t copy_count = 0;
    if (extras->labels)
        copies[copy_count++] = (cv_node_copy){.type = shape->output_types[CV_TARGET],
                                              .array = extras->labels,
                                              .of_seeds = true,
                                              .rows = &into->labels};
    for (int type = 0; shape->kind->factors && type < shape->node_types; type++)
        copies[copy_count++] = (cv_node_copy){
            .type = type, .array = &extras->factors[type].array, .rows = &into->factors[type]};
    CV_TRY(cv_sampler_copy_also(sampler, copies, copy_count));
    CV_TRY(cv_loaded_batch_begin(into, self->run, batch));
    CV_TRY(covey_neighbor_sample(sampler, into->seeds.data, into->seeds.count, samples));
    for (size_t slice = 0; slice < into->passes.count; slice++) {
        describe_sample(shape, samples[slice], &into->passes.data[slice]);
        into->passes.data[slice].gradient = self->gradients.data[slice];
    }
    into->step = batch->step;
    return COVEY_OK;
}

static covey_status pull_embeddings(stepper *self, const cv_batch *batch)
{
    const cv_shape *shape = self->run->shape;
    cv_int64s *ids = &self->embeddings.nodes;
    ids->count = 0;
    for (int slice = 0; slice < batch->slice_count; slice++) {
        for (int type = 0; type < shape->node_types; type++) {
            const covey_sampled_nodes *nodes =
                covey_sample_nodes(self->samples[batch->step % 2].data[slice], type);
            CV_TRY(CV_RESERVE(*ids, ids->count + nodes->count));
            for (size_t i = 0; shape->inputs[type].embedding && i < nodes->count; i++)
                ids->data[ids->count++] = shape->inputs[type].first_row + nodes->ids[i];
        }
    }
    size_t values = ids->count * shape->embedding;
    CV_TRY(CV_RESERVE(self->embeddings.rows, values));
    CV_TRY(CV_RESERVE(self->embeddings.gradients, values));
    return covey_table_pull(self->run->table, cv_ids_of(ids->data, ids->count),
                            self->embeddings.rows.data);
}

static covey_status share_tile(void *context, size_t tile, int thread)
{
    stepper *self = context;
    CV_TRY(self->backend->share(&self->spaces[thread], &self->network, &self->shared, tile));
    cv_control_report_progress();
    return COVEY_OK;
}

static covey_status share_rows(stepper *self)
{
    const cv_gnn_run *run = self->run;
    if (!cv_gnn_draws_by_node(run) || !self->backend->share || self->network.has_sparse_features ||
        self->present->passes.count < 2)
        return COVEY_OK;
    CV_TRY(cv_shared_rows_find(&self->shared, run->shape, self->present->passes.data,
                               self->present->passes.count));
    return cv_pool_run(cv_group_pool(run->group), cv_shared_tiles(&self->shared), share_tile, self);
}

static covey_status compute_slice(void *context, size_t slice, int thread)
{
    const stepper *self = context;
    CV_TRY(cv_nn_gradients(&self->spaces[thread], &self->network, &self->run->loss,
                           &self->present->passes.data[slice], 1));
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
    const cv_int64s *nodes = &self->embeddings.nodes;
    cv_loaded_batch *present = &self->loads[batch->step % 2];
    cv_pool *pool = cv_group_pool(run->group);
    size_t count = run->shape->parameters;
    if (present->step != batch->step)
        CV_TRY(load(self, batch));
    if (run->table)
        CV_TRY(pull_embeddings(self, batch));
    cv_loaded_batch_deal(present, run, &self->embeddings);
    self->present = present;
    CV_TRY(cv_nn_prepare(self->spaces, &self->network));
    CV_TRY(share_rows(self));
    cv_job computing;
    cv_failure loading = {0};
    cv_pool_start(pool, &computing, present->passes.count, compute_slice, self);
    if (next)
        cv_failure_keep(&loading, load(self, next));
    CV_TRY(cv_pool_finish(pool, &computing));
    CV_TRY(cv_failure_raise(&loading));
    CV_TRY(covey_group_sum_slices(run->group, (int)run->loop->slices, COVEY_FLOAT32, count + 1,
                                  self->gradients.data, self->gradient));
    *loss = self->gradient[count];
    if (run->table)
        CV_TRY(covey_table_update(run->table, cv_ids_of(nodes->data, nodes->count),
                                  self->embeddings.gradients.data,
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
