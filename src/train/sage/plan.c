#include "train/sage/plan.h"

#include <inttypes.h>
#include <stdio.h>

covey_status cv_sage_check_graph(const covey_graph *graph, const char *name)
{
    const covey_graph_info *info = covey_graph_describe(graph);
    if (info->node_type_count != 1 || info->edge_type_count != 1)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: GraphSAGE takes one type of node and of edge, and this "
                       "graph has %d and %d",
                       name, info->node_type_count, info->edge_type_count);
    return COVEY_OK;
}

static covey_status count_nodes(const covey_node_type *nodes, const char *name, cv_sage_plan *plan)
{
    if (nodes->classes < 2)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: the nodes have %s; import the graph with --nodes and "
                       "--label-column, or use --task link",
                       name, nodes->classes ? "only one class" : "no labels");
    plan->samples = nodes->split_counts[COVEY_SPLIT_TRAIN];
    if (plan->samples == 0)
        return cv_fail(COVEY_ERR_INPUT, "%s: no labelled node has the split \"train\"", name);
    return COVEY_OK;
}

static covey_status count_edges(covey_graph *graph, const char *name, cv_edge_shares held_out,
                                cv_sage_plan *plan)
{
    int64_t counts[4];
    if (plan->samples)
        return COVEY_OK;
    CV_TRY(cv_holdout_count(graph, held_out, counts));
    plan->samples = counts[COVEY_SPLIT_TRAIN];
    if (plan->samples == 0)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: no edge between two nodes is left to train on, with %" PRId64
                       " held out by --val-edges and --test-edges",
                       name, counts[COVEY_SPLIT_VAL] + counts[COVEY_SPLIT_TEST]);
    return COVEY_OK;
}

static void list_settings(const covey_graph *graph, const cv_sage_options *options,
                          cv_settings *settings)
{
    static const char *const optimizers[] = {"adam", "adagrad", "sgd"};
    char fanouts[COVEY_MAX_HOPS * 12];
    size_t used = 0;
    for (int hop = 0; hop < options->depth; hop++)
        used += (size_t)snprintf(fanouts + used, sizeof fanouts - used, "%s%d", hop ? "," : "",
                                 options->fanouts[hop]);
    cv_settings_add(settings, "the trainer", "sage");
    cv_settings_add(settings, "the graph's fingerprint", "%s",
                    covey_graph_describe(graph)->fingerprint);

    cv_settings_add(settings, "--fanout", "%s", fanouts);
    cv_settings_add(settings, "--hidden", "%" PRId64, options->hidden);
    cv_settings_add_number(settings, "--dropout", options->dropout);
    cv_settings_add_number(settings, "--lr", options->learning_rate);
    cv_settings_add_number(settings, "--weight-decay", options->weight_decay);
    if (options->precision == CV_BF16)
        cv_settings_add(settings, "--precision", "bf16");
    if (options->embedding) {
        cv_settings_add(settings, "--embedding", "%" PRId64, options->embedding);
        cv_settings_add(settings, "--embedding-optimizer", "%s",
                        optimizers[options->embedding_optimizer]);
        cv_settings_add_number(settings, "--embedding-lr", options->embedding_learning_rate);
    }
    if (options->task == CV_SAGE_LINK) {
        cv_settings_add(settings, "--task", "%s", cv_sage_task_names[options->task]);
        cv_settings_add(settings, "--negatives", "%" PRId64, options->negatives);
        cv_settings_add_number(settings, "--val-edges", options->held_out.val);
        cv_settings_add_number(settings, "--test-edges", options->held_out.test);
    }
}

covey_status cv_sage_plan_make(covey_graph *graph, const char *name, const cv_loop_options *loop,
                               const cv_sage_options *options, cv_sage_plan *plan)
{
    const covey_node_type *nodes = covey_graph_node_type(graph, 0);
    bool links = options->task == CV_SAGE_LINK;
    CV_TRY(cv_sage_check_graph(graph, name));
    if (nodes->features == 0 && options->embedding == 0)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: the nodes have no features; learn some with --embedding 64, or import "
                       "the graph with --features",
                       name);
    CV_TRY(links ? count_edges(graph, name, options->held_out, plan)
                 : count_nodes(nodes, name, plan));
    plan->shape = (cv_sage_shape){.task = (cv_sage_task)options->task,
                                  .depth = options->depth,
                                  .features = (size_t)nodes->features,
                                  .embedding = (size_t)options->embedding};
    CV_TRY(cv_sage_shape_lay_out(&plan->shape, (size_t)options->hidden,
                                 (size_t)(links ? options->hidden : nodes->classes)));
    list_settings(graph, options, &plan->settings);
    cv_settings_add_loop(&plan->settings, loop);
    return COVEY_OK;
}
