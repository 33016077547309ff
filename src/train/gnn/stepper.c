#include "train/gnn/stepper.h"

covey_status cv_loaded_batch_begin(cv_loaded_batch *self, cv_gnn_run *run, cv_batch *batch)
{
    size_t count = (size_t)batch->slice_count;
    uint64_t step_key = cv_draw(cv_key(run->loop->seed, CV_STREAM_DROPOUT), (uint64_t)batch->step);
    CV_TRY(CV_RESIZE(self->seeds, count));
    CV_TRY(CV_RESIZE(self->passes, count));
    CV_TRY(CV_RESERVE(self->targets, batch->starts[count]));
    CV_TRY(run->task->find_seeds(run, batch->starts[count], batch->samples, self->targets.data));
    for (size_t i = 0; i < count; i++) {
        size_t start = batch->starts[i];
        covey_seeds *seeds = &self->seeds.data[i];
        *seeds =
            (covey_seeds){.step = (uint64_t)batch->step,
                          .slice = (uint64_t)batch->first_slice + i,
                          .count = batch->starts[i + 1] - start,
                          .ids = batch->samples + start,
                          .targets = run->task->learns_edges ? self->targets.data + start : NULL};
        self->passes.data[i] = (cv_pass){.samples = seeds->count,
                                         .loss_scale = 1 / (double)batch->size,
                                         .dropout_key = cv_draw(step_key, seeds->slice)};
    }
    return COVEY_OK;
}

void cv_loaded_batch_deal(cv_loaded_batch *self, const cv_gnn_run *run,
                          const cv_step_embeddings *embeddings)
{
    const cv_array *labels = cv_gnn_labels(run, run->graph);
    size_t first_node = 0;
    size_t first_seed = 0;
    for (cv_pass *pass = self->passes.data; pass < self->passes.data + self->passes.count; pass++) {
        if (labels)
            pass->labels = self->labels.data + first_seed * cv_row_bytes(&labels->kind);
        if (self->factors.data)
            pass->factors = (const cv_factors *)self->factors.data + first_node;
        if (self->features.data)
            pass->features = (const float *)self->features.data + first_node * run->shape->features;
        if (run->table) {
            pass->embeddings = embeddings->rows.data + first_node * run->shape->embedding;
            pass->embedding_gradients =
                embeddings->gradients.data + first_node * run->shape->embedding;
        }
        first_node += cv_pass_rows(pass, run->shape, -1);
        first_seed += (size_t)pass->node_counts[0];
    }
}

void cv_loaded_batch_free(cv_loaded_batch *self)
{
    free(self->seeds.data);
    free(self->targets.data);
    free(self->passes.data);
}

cv_array *cv_gnn_labels(const cv_gnn_run *run, covey_graph *graph)
{
    return run->task->labels == CV_NO_LABELS ? NULL : &graph->nodes[0].arrays[run->task->labels];
}

covey_sampling_options cv_gnn_sampling(const cv_gnn_run *run)
{
    bool links = run->task->learns_edges;
    return (covey_sampling_options){.size = sizeof(covey_sampling_options),
                                    .hops = run->options->depth,
                                    .fanouts = run->options->fanouts,
                                    .seed = run->loop->seed,
                                    .negatives = links ? (int)run->options->negatives : 0,
                                    .hide_seed_edges = links,
                                    .node_features = true};
}

cv_network cv_gnn_network(const cv_gnn_run *run)
{
    return (cv_network){.shape = run->shape,
                        .parameters = run->parameters,
                        .is_bf16 = run->options->precision == CV_BF16,
                        .dropout = run->options->dropout};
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

covey_status cv_gnn_infer_on_cpu(const cv_gnn_run *run, cv_outputs *outputs)
{
    cv_network network = cv_gnn_network(run);
    cv_inference inference = {.graph = run->graph,
                              .held_out_only = !run->task->learns_edges,
                              .pull = pull_from_table,
                              .context = run->table};
    return cv_nn_cpu.infer(NULL, &network, &inference, outputs);
}
