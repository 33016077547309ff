#include "train/gnn/plan.h"

#include "train/gnn/columns.h"
#include "train/gnn/target.h"

#include <inttypes.h>
#include <stdio.h>

static void list_model_settings(const cv_gnn_options *options, cv_settings *settings)
{
    static const char *const optimizers[] = {"adam", "adagrad", "sgd"};
    char fanouts[COVEY_MAX_HOPS * 12];
    size_t used = 0;
    for (int hop = 0; hop < options->depth; hop++)
        used += (size_t)snprintf(fanouts + used, sizeof fanouts - used, "%s%d", hop ? "," : "",
                                 options->fanouts[hop]);
    cv_settings_add(settings, "--fanout", "%s", fanouts);
    cv_settings_add(settings, "--hidden", "%" PRId64, options->hidden);
    if (options->kind->attends)
        cv_settings_add(settings, "--heads", "%" PRId64, options->heads);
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
}

static void list_task_settings(const covey_graph *graph, cv_gnn_plan *plan)
{
    static const char *const methods[] = {"hash", "time", "cutoff", "column"};
    const cv_gnn_options *options = &plan->options;
    cv_settings *settings = &plan->settings;
    bool links = plan->task->learns_edges;
    if (cv_shape_is_typed(&plan->shape))
        cv_settings_add(settings, "--target", "%s",
                        links ? cv_edge_type_name(graph, plan->type).text
                              : graph->nodes[plan->type].info.name);
    if (options->balances_classes)
        cv_settings_add(settings, "--class-weights", "balanced");
    if (!links)
        return;
    cv_settings_add(settings, "--task", "link");
    cv_settings_add(settings, "--negatives", "%" PRId64, options->negatives);
    if (options->held_out.method != CV_SPLIT_BY_HASH)
        cv_settings_add(settings, "--split", "%s", methods[options->held_out.method]);
    if (options->held_out.method == CV_SPLIT_BY_COLUMN)
        return;
    cv_settings_add_number(settings, "--val-edges", options->held_out.val);
    cv_settings_add_number(settings, "--test-edges", options->held_out.test);
}

void cv_gnn_plan_set_metric(cv_gnn_plan *plan, cv_metric metric)
{
    cv_settings *settings = &plan->settings;
    cv_settings_remove(settings, "--metric");
    plan->options.metric = metric;
    if (metric.kind != plan->task->usual_metric)
        cv_settings_add(settings, "--metric", "%s", cv_metric_title("", metric).text);
}

void cv_gnn_plan_set_steps_version(cv_gnn_plan *plan, int version)
{
    cv_settings_remove(&plan->settings, CV_STEPS_SETTING);
    plan->options.steps_version = version;
    if (version > 1)
        cv_settings_add(&plan->settings, CV_STEPS_SETTING, "%d", version);
}

static covey_status count_samples(covey_graph *graph, const char *name, cv_gnn_plan *plan)
{
    static const char *const causes[] = {
        "--val-edges and --test-edges", "their times, of which too few differ",
        "their times, of which too few differ", "the edges' own splits"};
    int64_t counts[4];
    if (plan->task->learns_edges)
        CV_TRY(cv_holdout_count(graph, plan->options.held_out, counts));
    else
        memcpy(counts, graph->nodes[plan->type].info.split_counts, sizeof counts);
    plan->samples = counts[COVEY_SPLIT_TRAIN];
    memcpy(plan->held_out, counts + COVEY_SPLIT_VAL, sizeof plan->held_out);
    if (plan->samples)
        return COVEY_OK;
    if (!plan->task->learns_edges)
        return cv_fail(COVEY_ERR_INPUT, "%s: no labelled node has the split \"train\"", name);
    return cv_fail(
        COVEY_ERR_INPUT,
        "%s: no edge between two nodes is left to train on, with %" PRId64 " held out by %s", name,
        counts[COVEY_SPLIT_VAL] + counts[COVEY_SPLIT_TEST], causes[plan->options.held_out.method]);
}

/* Embeddings are for the types without features if there are any, but ranking needs them for all.
 */
static void describe_types(const covey_graph *graph, const cv_gnn_plan *plan, cv_shape *shape)
{
    bool all_have_features = true;
    int64_t rows = 0;
    for (int type = 0; type < shape->node_types; type++)
        all_have_features &= graph->nodes[type].info.features > 0;
    for (int type = 0; type < shape->node_types; type++) {
        const covey_node_type *nodes = &graph->nodes[type].info;
        cv_node_inputs *inputs = &shape->inputs[type];
        inputs->features = shape->kind->matrices ? (size_t)nodes->features : 0;
        if (!inputs->features || all_have_features || plan->task->ranks)
            inputs->embedding = (size_t)plan->options.embedding;
        inputs->first_row = rows;
        rows += inputs->embedding ? nodes->count : 0;
    }
    for (int type = 0; type < shape->edge_types; type++) {
        shape->ends[type][CV_SOURCE] = graph->edges[type].info.source;
        shape->ends[type][CV_TARGET] = graph->edges[type].info.target;
    }
    for (int end = CV_SOURCE; end <= CV_TARGET; end++)
        shape->output_types[end] =
            plan->task->learns_edges ? shape->ends[plan->type][end] : plan->type;
}

static covey_status lay_out(const covey_graph *graph, cv_gnn_plan *plan)
{
    const cv_gnn_options *options = &plan->options;
    cv_shape *shape = &plan->shape;
    *shape = (cv_shape){.kind = options->kind,
                        .depth = options->depth,
                        .hidden = (size_t)options->hidden,
                        .heads = (size_t)options->heads,
                        .adds_embedding = plan->task->ranks && options->embedding,
                        .node_types = graph->info.node_type_count,
                        .edge_types = graph->info.edge_type_count};
    shape->outputs = !plan->task->learns_edges ? graph->nodes[plan->type].labels.count
                     : shape->adds_embedding   ? (size_t)options->embedding
                                               : shape->hidden;
    describe_types(graph, plan, shape);
    return cv_shape_lay_out(shape);
}

covey_status cv_gnn_plan_make(covey_graph *graph, const char *name, const cv_loop_options *loop,
                              const cv_gnn_options *options, cv_gnn_plan *plan)
{
    plan->options = *options;
    CV_TRY(cv_gnn_options_settle(&plan->options, graph, name, &plan->type));
    bool links = plan->options.goal == CV_GOAL_LINKS;
    cv_node_array labels = links ? CV_NO_LABELS : graph->nodes[plan->type].labels.array;
    const cv_task *const *task = cv_tasks;
    while ((*task)->labels != labels || (*task)->ranks != cv_metric_ranks(plan->options.metric))
        task++;
    plan->task = *task;
    if (plan->samples == 0)
        CV_TRY(count_samples(graph, name, plan));
    CV_TRY(lay_out(graph, plan));
    cv_settings_add(&plan->settings, "the trainer", "%s", options->kind->name);
    cv_settings_add(&plan->settings, "the graph's fingerprint", "%s", graph->info.fingerprint);
    cv_gnn_add_scaling(graph, &plan->settings);
    list_model_settings(&plan->options, &plan->settings);
    list_task_settings(graph, plan);
    cv_settings_add_loop(&plan->settings, loop);
    cv_gnn_plan_set_steps_version(plan, CV_LATEST_STEPS_VERSION);
    cv_gnn_plan_set_metric(plan, plan->options.metric);
    return COVEY_OK;
}
