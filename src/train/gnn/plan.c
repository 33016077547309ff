#include "train/gnn/plan.h"

#include "train/gnn/columns.h"

#include <inttypes.h>
#include <stdio.h>

covey_status cv_gnn_check_graph(const covey_graph *graph, const char *name,
                                const cv_layer_kind *kind)
{
    const covey_graph_info *info = covey_graph_describe(graph);
    if (info->node_type_count != 1 || info->edge_type_count != 1)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: %s takes one type of node and of edge, and this graph has %d and %d",
                       name, kind->title, info->node_type_count, info->edge_type_count);
    return COVEY_OK;
}

static void list_settings(const covey_graph *graph, const cv_gnn_options *options,
                          cv_settings *settings)
{
    static const char *const optimizers[] = {"adam", "adagrad", "sgd"};
    char fanouts[COVEY_MAX_HOPS * 12];
    size_t used = 0;
    for (int hop = 0; hop < options->depth; hop++)
        used += (size_t)snprintf(fanouts + used, sizeof fanouts - used, "%s%d", hop ? "," : "",
                                 options->fanouts[hop]);
    cv_settings_add(settings, "the trainer", "%s", options->kind->name);
    cv_settings_add(settings, "the graph's fingerprint", "%s",
                    covey_graph_describe(graph)->fingerprint);
    cv_gnn_add_scaling(graph, settings);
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
    const cv_task *task = cv_tasks[options->task];
    if (options->task != 0)
        cv_settings_add(settings, "--task", "%s", task->name);
    if (task->add_settings)
        task->add_settings(options, settings);
}

covey_status cv_gnn_plan_make(covey_graph *graph, const char *name, const cv_loop_options *loop,
                              const cv_gnn_options *options, cv_gnn_plan *plan)
{
    const covey_node_type *nodes = covey_graph_node_type(graph, 0);
    const cv_task *task = cv_tasks[options->task];
    CV_TRY(cv_gnn_check_graph(graph, name, options->kind));
    if (nodes->features == 0 && options->embedding == 0)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: the nodes have no features; learn some with --embedding 64, or import "
                       "the graph with --features",
                       name);
    if (plan->samples == 0)
        CV_TRY(task->count_samples(graph, name, options, &plan->samples));
    plan->shape = (cv_shape){.kind = options->kind,
                             .depth = options->depth,
                             .features = (size_t)nodes->features,
                             .embedding = (size_t)options->embedding};
    CV_TRY(cv_shape_lay_out(&plan->shape, (size_t)options->hidden,
                            (size_t)(task->has_classes ? nodes->classes : options->hidden)));
    list_settings(graph, options, &plan->settings);
    cv_settings_add_loop(&plan->settings, loop);
    return COVEY_OK;
}
