#include "train/sage/backend.h"

#include "base/base.h"

/* Turns the numbers of training edges into their sources, and lists their targets. */
static covey_status list_edges(cv_sage_run *run, int64_t *samples, size_t count,
                               cv_sage_seeds *seeds)
{
    CV_TRY(CV_RESERVE(seeds->edges, count));
    CV_TRY(CV_RESERVE(seeds->targets, count));
    CV_TRY(cv_holdout_pull(&run->holdout, samples, count, seeds->edges.data));
    for (size_t i = 0; i < count; i++) {
        samples[i] = seeds->edges.data[i].source;
        seeds->targets.data[i] = seeds->edges.data[i].target;
    }
    return COVEY_OK;
}

covey_status cv_sage_list_seeds(cv_sage_run *run, cv_batch *batch, cv_sage_seeds *seeds)
{
    bool links = run->shape->task == CV_SAGE_LINK;
    size_t count = (size_t)batch->slice_count;
    size_t total = batch->starts[count];
    CV_TRY(CV_RESIZE(seeds->slices, count));
    CV_TRY(links
               ? list_edges(run, batch->samples, total, seeds)
               : covey_graph_split_nodes(run->graph, 0, COVEY_SPLIT_TRAIN, total, batch->samples));
    for (size_t i = 0; i < count; i++)
        seeds->slices.data[i] =
            (covey_seeds){.step = (uint64_t)batch->step,
                          .slice = (uint64_t)batch->first_slice + i,
                          .count = batch->starts[i + 1] - batch->starts[i],
                          .ids = batch->samples + batch->starts[i],
                          .targets = links ? seeds->targets.data + batch->starts[i] : NULL};
    return COVEY_OK;
}

void cv_sage_seeds_free(cv_sage_seeds *seeds)
{
    free(seeds->slices.data);
    free(seeds->targets.data);
    free(seeds->edges.data);
}

covey_sampling_options cv_sage_sampling(const cv_sage_run *run)
{
    bool links = run->shape->task == CV_SAGE_LINK;
    return (covey_sampling_options){.size = sizeof(covey_sampling_options),
                                    .hops = run->options->depth,
                                    .fanouts = run->options->fanouts,
                                    .seed = run->loop->seed,
                                    .negatives = links ? (int)run->options->negatives : 0,
                                    .hide_seed_edges = links,
                                    .node_features = true,
                                    .labels = !links};
}

uint64_t cv_sage_dropout_key(const cv_sage_run *run, const cv_batch *batch, size_t slice)
{
    uint64_t step_key = cv_draw(cv_key(run->loop->seed, CV_STREAM_DROPOUT), (uint64_t)batch->step);
    return cv_draw(step_key, (uint64_t)batch->first_slice + slice);
}

cv_adam cv_sage_adam(const cv_sage_run *run, const cv_batch *batch)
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

covey_status cv_sage_infer_on_cpu(const cv_sage_run *run, bool held_out_only,
                                  cv_sage_outputs *outputs)
{
    cv_sage_weights weights = {.shape = run->shape,
                               .parameters = run->parameters,
                               .pull = pull_from_table,
                               .context = run->table};
    return cv_sage_infer(run->group, run->graph, &weights, held_out_only, outputs);
}
