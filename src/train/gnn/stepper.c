#include "train/gnn/stepper.h"

covey_status cv_loaded_batch_begin(cv_loaded_batch *self, cv_gnn_run *run, cv_batch *batch)
{
    size_t count = (size_t)batch->slice_count;
    size_t node_types = (size_t)run->shape->node_types;
    size_t edge_types = (size_t)run->shape->edge_types;
    uint64_t step_key = cv_draw(cv_key(run->loop->seed, CV_STREAM_DROPOUT), (uint64_t)batch->step);
    CV_TRY(CV_RESIZE(self->seeds, count));
    CV_TRY(CV_RESIZE(self->passes, count));
    CV_TRY(CV_RESERVE(self->targets, batch->starts[count]));
    CV_TRY(CV_RESIZE(self->nodes, count * node_types));
    CV_TRY(CV_RESIZE(self->edges, count * edge_types));
    memset(self->nodes.data, 0, self->nodes.count * sizeof *self->nodes.data);
    CV_TRY(run->task->find_seeds(run, batch, self->targets.data));
    for (size_t i = 0; i < count; i++) {
        size_t start = batch->starts[i];
        covey_seeds *seeds = &self->seeds.data[i];
        *seeds =
            (covey_seeds){.step = (uint64_t)batch->step,
                          .slice = (uint64_t)batch->first_slice + i,
                          .type = run->type,
                          .count = batch->starts[i + 1] - start,
                          .ids = batch->samples + start,
                          .targets = run->task->learns_edges ? self->targets.data + start : NULL};
        self->passes.data[i] = (cv_pass){.nodes = self->nodes.data + i * node_types,
                                         .edges = self->edges.data + i * edge_types,
                                         .samples = seeds->count,
                                         .loss_scale = 1 / (double)batch->size,
                                         .dropout_key = cv_draw(step_key, seeds->slice)};
    }
    return COVEY_OK;
}

void cv_loaded_batch_deal(cv_loaded_batch *self, const cv_gnn_run *run,
                          const cv_step_embeddings *embeddings)
{
    const cv_shape *shape = run->shape;
    size_t first_nodes[COVEY_MAX_TYPES] = {0};
    size_t first_seed = 0;
    size_t first_value = 0;
    for (cv_pass *pass = self->passes.data; pass < self->passes.data + self->passes.count; pass++) {
        if (self->labels.data)
            pass->labels = self->labels.data + first_seed * run->loss.label_bytes;
        first_seed += (size_t)pass->nodes[shape->output_types[CV_TARGET]].counts[0];
        for (int type = 0; type < shape->node_types; type++) {
            cv_pass_nodes *nodes = &pass->nodes[type];
            cv_node_inputs inputs = shape->inputs[type];
            size_t first = first_nodes[type];
            size_t count = cv_pass_rows(pass, shape, type, CV_INPUTS);
            if (self->factors[type].data)
                nodes->factors = (const cv_factors *)self->factors[type].data +
                                 first * cv_factor_count(shape, type);
            if (self->features[type].data)
                nodes->features =
                    (const float *)self->features[type].data + first * inputs.features;
            if (inputs.embedding) {
                nodes->embeddings = embeddings->rows.data + first_value;
                nodes->embedding_gradients = embeddings->gradients.data + first_value;
            }
            first_nodes[type] += count;
            first_value += count * inputs.embedding;
        }
    }
}

void cv_loaded_batch_free(cv_loaded_batch *self)
{
    free(self->seeds.data);
    free(self->targets.data);
    free(self->passes.data);
    free(self->nodes.data);
    free(self->edges.data);
}

covey_status cv_node_extras_find(cv_node_extras *self, const cv_gnn_run *run, covey_graph *graph)
{
    const cv_task *task = run->task;
    if (task->labels != CV_NO_LABELS)
        self->labels = &graph->nodes[run->type].arrays[task->labels];
    if (task->make_labels) {
        CV_TRY(task->make_labels(run, graph, &self->made_labels));
        self->labels = &self->made_labels.array;
    }
    for (int type = 0; type < run->shape->node_types; type++)
        CV_TRY(cv_own_factors_find(graph, run->shape, type, &self->factors[type]));
    return COVEY_OK;
}

void cv_node_extras_free(cv_node_extras *self)
{
    cv_arena_free(&self->made_labels.arena);
    for (size_t type = 0; type < CV_COUNT(self->factors); type++)
        cv_arena_free(&self->factors[type].arena);
}

covey_sampling_options cv_gnn_sampling(const cv_gnn_run *run)
{
    bool links = run->task->learns_edges;
    return (covey_sampling_options){.size = sizeof(covey_sampling_options),
                                    .hops = run->options->depth,
                                    .fanouts = run->options->fanouts,
                                    .seed = run->loop->seed,
                                    .negatives = links ? (int)run->options->negatives : 0,
                                    .negative_kind = run->task->ranks ? COVEY_NEGATIVES_TRIPLET
                                                                      : COVEY_NEGATIVES_BINARY,
                                    .hide_seed_edges = links,
                                    .node_features = run->shape->kind->matrices > 0};
}

/* Only a hidden layer of a fused network has rows that slices can share. */
bool cv_gnn_draws_by_node(const cv_gnn_run *run)
{
    return run->options->steps_version > 1 && run->shape->is_fused && run->shape->depth > 1;
}

cv_network cv_gnn_network(const cv_gnn_run *run)
{
    return (cv_network){.shape = run->shape,
                        .parameters = run->parameters,
                        .is_bf16 = run->options->precision == CV_BF16,
                        .dropout = run->options->dropout,
                        .adds_node_by_node = run->options->steps_version == 1};
}

cv_adam cv_gnn_adam(const cv_gnn_run *run, const cv_batch *batch)
{
    double steps = (double)batch->step + 1;
    return (cv_adam){.step_size =
                         (float)(run->options->learning_rate / (1 - pow(CV_ADAM_BETA1, steps))),
                     .inverse_root_bias = (float)(1 / sqrt(1 - pow(CV_ADAM_BETA2, steps))),
                     .weight_decay = (float)run->options->weight_decay};
}

static covey_status pull_from_table(void *table, covey_ids ids, float *rows)
{
    return covey_table_pull(table, ids, rows);
}

cv_inference cv_gnn_inference(const cv_gnn_run *run)
{
    bool of_nodes = !run->task->learns_edges;
    return (cv_inference){.graph = run->graph,
                          .may_leave_unfinished = of_nodes,
                          .held_out_only = of_nodes,
                          .context = run->table};
}

covey_status cv_gnn_infer_on_cpu(const cv_gnn_run *run, cv_outputs *outputs)
{
    cv_inference inference = cv_gnn_inference(run);
    inference.pull = pull_from_table;
    return cv_infer(run->shape, run->parameters, &inference, outputs);
}
