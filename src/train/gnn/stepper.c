#include "train/gnn/stepper.h"

covey_status cv_gnn_list_seeds(cv_gnn_run *run, cv_batch *batch, cv_gnn_seeds *seeds)
{
    bool links = run->task->learns_edges;
    size_t count = (size_t)batch->slice_count;
    CV_TRY(CV_RESIZE(seeds->slices, count));
    CV_TRY(CV_RESERVE(seeds->targets, batch->starts[count]));
    CV_TRY(run->task->find_seeds(run, batch->starts[count], batch->samples, seeds->targets.data));
    for (size_t i = 0; i < count; i++)
        seeds->slices.data[i] =
            (covey_seeds){.step = (uint64_t)batch->step,
                          .slice = (uint64_t)batch->first_slice + i,
                          .count = batch->starts[i + 1] - batch->starts[i],
                          .ids = batch->samples + batch->starts[i],
                          .targets = links ? seeds->targets.data + batch->starts[i] : NULL};
    return COVEY_OK;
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

cv_pass cv_gnn_pass(const cv_gnn_run *run, const cv_batch *batch, size_t slice)
{
    uint64_t step_key = cv_draw(cv_key(run->loop->seed, CV_STREAM_DROPOUT), (uint64_t)batch->step);
    return (cv_pass){.samples = batch->starts[slice + 1] - batch->starts[slice],
                     .loss_scale = 1 / (double)batch->size,
                     .dropout_key = cv_draw(step_key, (uint64_t)batch->first_slice + slice)};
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
