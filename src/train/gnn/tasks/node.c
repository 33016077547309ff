/* Node classification: a node's outputs are the logits of its classes. */
#include "train/gnn/task.h"

#include <inttypes.h>

static covey_status count_samples(covey_graph *graph, const char *name,
                                  const cv_gnn_options *options, int64_t *samples)
{
    (void)options;
    const covey_node_type *nodes = covey_graph_node_type(graph, 0);
    if (nodes->classes < 2)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: the nodes have %s; import the graph with --nodes and "
                       "--label-column, or use --task link",
                       name, nodes->classes ? "only one class" : "no labels");
    *samples = nodes->split_counts[COVEY_SPLIT_TRAIN];
    if (*samples == 0)
        return cv_fail(COVEY_ERR_INPUT, "%s: no labelled node has the split \"train\"", name);
    return COVEY_OK;
}

static covey_status find_seeds(cv_gnn_run *run, size_t count, int64_t *samples, int64_t *targets)
{
    (void)targets;
    return covey_graph_split_nodes(run->graph, 0, COVEY_SPLIT_TRAIN, count, samples);
}

static double cross_entropy(const cv_pass *pass, const float *logits, size_t classes,
                            float *gradients)
{
    const int32_t *labels = pass->labels;
    double loss = 0;
    for (size_t i = 0; i < pass->samples; i++) {
        if (labels[i] < 0)
            continue;
        float *row = memcpy(gradients + i * classes, logits + i * classes, classes * sizeof *row);
        double right = row[labels[i]];
        loss += cv_softmax(row, classes) - right;
        row[labels[i]] -= 1;
        for (size_t c = 0; c < classes; c++)
            row[c] *= (float)pass->loss_scale;
    }
    return loss;
}

static int64_t held_out(const cv_gnn_run *run, covey_split split)
{
    return covey_graph_node_type(run->graph, 0)->split_counts[split];
}

static covey_status score(const cv_gnn_run *run, const cv_outputs *outputs, double scores[2])
{
    int64_t counts[3] = {0}; /* right in each split, then the nodes whose logit is not finite */
    const float *row = outputs->values;
    for (size_t p = 0; p < outputs->part_count; p++) {
        const covey_part_nodes *part = &outputs->parts[p];
        for (size_t i = 0; i < part->count; i++, row += outputs->stride) {
            if (part->splits[i] < COVEY_SPLIT_VAL)
                continue;
            size_t best = cv_best_class(row, cv_shape_outputs(run->shape));
            counts[part->splits[i] - COVEY_SPLIT_VAL] += (int32_t)best == part->labels[i];
            counts[2] += !isfinite(row[best]);
        }
    }
    CV_TRY(covey_group_allreduce(run->group, COVEY_SUM, COVEY_INT64, CV_COUNT(counts), counts));
    if (counts[2])
        return cv_fail(COVEY_ERR_NUMERIC,
                       "the model's output is not finite for %" PRId64
                       " held-out nodes; " CV_DIVERGED_ADVICE,
                       counts[2]);
    for (int which = 0; which < 2; which++) {
        int64_t nodes = held_out(run, COVEY_SPLIT_VAL + which);
        scores[which] = nodes ? (double)counts[which] / (double)nodes : NAN;
    }
    return COVEY_OK;
}

const cv_task cv_node_task = {.name = "node",
                              .metrics = {"val_accuracy", "test_accuracy"},
                              .loss = {.on_host = cross_entropy, .on_gpu = cv_gpu_cross_entropy},
                              .labels = CV_NODE_LABELS,
                              .has_classes = true,
                              .count_samples = count_samples,
                              .find_seeds = find_seeds,
                              .held_out = held_out,
                              .score = score};
