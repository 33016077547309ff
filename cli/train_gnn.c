#include "commands.h"
#include "console.h"
#include "train.h"

#include "io/io.h"
#include "nn/nn.h"
#include "train/train.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct job {
    training run;
    char command[32];
    const char *graph;
    int64_t cache_megabytes;
    int64_t gpu_cache_megabytes;
    cv_gnn_options gnn;
    cv_gnn_plan plan;
    cv_metric_name metric; /* which the launcher chooses, and tells its workers */
} job;

static covey_status read_fanouts(void *target, const flag *option, const char *text)
{
    cv_gnn_options *gnn = target;
    gnn->depth = 0;
    for (const char *at = text; at; gnn->depth++) {
        char word[24];
        int64_t value;
        at += strspn(at, " ");
        int length = (int)strcspn(at, ",");
        snprintf(word, sizeof word, "%.*s", length, at);
        if (gnn->depth == COVEY_MAX_HOPS || !cv_parse_integer(word, &value) || value < -1 ||
            value > INT32_MAX)
            return cv_fail(
                COVEY_ERR_ARGUMENT,
                "%s is \"%s\"; it takes 1 to %d counts such as 15,10,5, where -1 means all "
                "neighbours",
                option->name, text, COVEY_MAX_HOPS);
        gnn->fanouts[gnn->depth] = (int)value;
        at = at[length] ? at + length + 1 : NULL;
    }
    return COVEY_OK;
}

static covey_status read_metric(void *target, const flag *option, const char *text)
{
    (void)option;
    return cv_metric_parse(text, target);
}

static covey_status parse(void *context, char **words)
{
    job *self = context;
    cv_loop_options *loop = &self->run.loop;
    cv_gnn_options *gnn = &self->gnn;
    self->cache_megabytes = 256;
    self->gpu_cache_megabytes = CV_UNSET;
    *loop = (cv_loop_options){.epochs = 20, .batch = 1024};
    *gnn = cv_gnn_options_unset(cv_layer_kind_named(words[0] ? words[0] : ""));
    if (!gnn->kind)
        return cv_fail(COVEY_ERR_ARGUMENT, "only `covey train` starts its workers");
    const flag flags[] = {
        {"GRAPH", NULL, FLAG_TEXT, &self->graph, "the folder of an imported graph"},
        {"--task", CV_GOALS, FLAG_CHOICE, &gnn->goal,
         "learn the nodes' labels, or the edges (node)"},
        {"--target", "TYPE", FLAG_TEXT, &gnn->target,
         "the node type, or the edge type as in user:rates:movie"},
        {"--metric", "NAME", FLAG_CALL, &gnn->metric,
         "accuracy, auc, macro_f1, rmse, mrr or recall_at_K (by the labels)", .call = read_metric},
        {"--class-weights", CV_CLASS_WEIGHTS, FLAG_CHOICE, &gnn->balances_classes,
         "balanced makes rare classes count more (none)"},
        {"--early-stopping", "EPOCHS", FLAG_INTEGER, &gnn->patience,
         "stop after so many with no better metric", 1, 1e9},
        {"--fanout", "LIST", FLAG_CALL, gnn,
         "neighbours per hop, one layer each (15,10,5; to rank, 10)", .call = read_fanouts},
        {"--hidden", "H", FLAG_INTEGER, &gnn->hidden, "width of the hidden layers (256)", 1, 65536},
        {"--heads", "H", FLAG_INTEGER, &gnn->heads, "for gat: the heads that share that width (4)",
         1, 1024},
        {"--dropout", "P", FLAG_NUMBER, &gnn->dropout, "share of hidden values dropped (0.5)", 0,
         0.9999},
        {"--epochs", "E", FLAG_INTEGER, &loop->epochs,
         "passes over the training nodes or edges (20)", 1, 1e9},
        {"--steps", "N", FLAG_INTEGER, &loop->steps, "train exactly N steps instead", 1, 1e12},
        {"--batch", "GLOBAL", FLAG_INTEGER, &loop->batch, "seeds per step, over all workers (1024)",
         1, 1e9},
        {"--slices", "S", FLAG_INTEGER, &loop->slices,
         "pieces of a batch (batch / 256, from 8 to 1024)", 1, COVEY_MAX_SLICES},
        {"--lr", "X", FLAG_NUMBER, &gnn->learning_rate, "Adam's learning rate (0.005)", 1e-30,
         1e30},
        {"--weight-decay", "X", FLAG_NUMBER, &gnn->weight_decay, "L2 penalty (0)", 0, 1e30},
        {"--precision", "fp32|bf16", FLAG_CHOICE, &gnn->precision,
         "of the products and the rows (fp32)"},
        {"--embedding", "D", FLAG_INTEGER, &gnn->embedding,
         "learn D values per node (64 without features; to rank, 256)", 0, COVEY_MAX_TABLE_WIDTH},
        {"--embedding-optimizer", "adam|adagrad|sgd", FLAG_CHOICE, &gnn->embedding_optimizer,
         "(adam)"},
        {"--embedding-lr", "X", FLAG_NUMBER, &gnn->embedding_learning_rate, "(--lr)", 1e-30, 1e30},
        {"--negatives", "K", FLAG_INTEGER, &gnn->negatives, "random pairs per training edge (1)", 1,
         1000},
        {"--split", CV_SPLIT_METHODS, FLAG_CHOICE, &gnn->held_out.method,
         "which edges are held out (column, or to rank time, or hash)"},
        {"--val-edges", "SHARE", FLAG_NUMBER, &gnn->held_out.val,
         "held out to choose the epoch (0.05; by time, 0.1)", 0, 0.49},
        {"--test-edges", "SHARE", FLAG_NUMBER, &gnn->held_out.test, "held out for the test (0.1)",
         0, 0.49},
        {"--cache", "MB", FLAG_INTEGER, &self->cache_megabytes,
         "other workers' features that each keeps (256)", 0, 1e9},
        training_device_flag(&self->run),
        {"--gpu-cache", "MB", FLAG_INTEGER, &self->gpu_cache_megabytes,
         "of the graph that each keeps on its GPU (half of what is free)", 0, 1e9},
        {"--shard-graph", NULL, FLAG_SWITCH, &gnn->shards_graph,
         "each GPU gets its worker's parts, and not the whole graph"},
        {0}};
    char summary[384];
    snprintf(self->command, sizeof self->command, "train %s", gnn->kind->name);
    snprintf(
        summary, sizeof summary,
        "Trains %s to predict %s.\nThe same command again resumes the run, and more --epochs or "
        "--steps extend it.\n--timeout is 60 unless given.",
        gnn->kind->title,
        gnn->kind->matrices ? "labels or links"
                            : "links. It implies --task link and --metric recall_at_20, and takes\n"
                              "no --dropout, --weight-decay, --heads or --class-weights");
    syntax form = {.command = self->command, .summary = summary, .lists = {flags}};
    CV_TRY(training_parse(&self->run, form, words + 1));
    loop->data_folder = self->graph;
    if (self->run.device != DEVICE_CUDA &&
        (self->gpu_cache_megabytes != CV_UNSET || gnn->shards_graph))
        return cv_fail(COVEY_ERR_ARGUMENT, "--gpu-cache and --shard-graph need --device cuda");
    gnn->gpu = self->run.device == DEVICE_CUDA ? &self->run.gpu : NULL;
    gnn->gpu_cache_bytes = self->gpu_cache_megabytes * (1 << 20);
    return COVEY_OK;
}

static void describe_split(const cv_gnn_plan *plan)
{
    if (plan->task->learns_edges &&
        (plan->task->ranks || plan->options.held_out.method != CV_SPLIT_BY_HASH))
        say("%" PRId64 " edges to train on, %" PRId64 " for validation and %" PRId64
            " for the test",
            plan->samples, plan->held_out[0], plan->held_out[1]);
    if (plan->options.patience && plan->held_out[0] == 0)
        say("warning: nothing is held out for validation, so --early-stopping has no effect");
}

static covey_status make_plan(job *self)
{
    local_graph opened = {0};
    int64_t workers = self->run.launch.workers;
    covey_status status = local_graph_open(self->graph, 1, &opened);
    CV_THEN(status,
            cv_gnn_plan_make(opened.graph, self->graph, &self->run.loop, &self->gnn, &self->plan));
    int parts = status == COVEY_OK ? covey_graph_describe(opened.graph)->parts : 0;
    local_graph_close(&opened);
    CV_TRY(status);
    self->run.samples = self->plan.samples;
    describe_split(&self->plan);
    if (self->run.device == DEVICE_CUDA)
        return COVEY_OK;
    training_warn_of_idle_threads(&self->run);
    if (self->gnn.precision == CV_BF16 && !cv_matmul_has_bf16())
        say("warning: bf16 needs a CPU with AVX512-BF16 and oneDNN 3; here it is emulated, and "
            "slower than fp32");
    if (workers > parts)
        say("warning: %" PRId64 " workers share %d part%s, so some will hold none of the graph",
            workers, parts, parts == 1 ? "" : "s");
    return COVEY_OK;
}

/* A run that was begun with the task's usual metric keeps it, whatever the default is by now. */
static void choose_metric(job *self)
{
    cv_gnn_plan *plan = &self->plan;
    cv_metric chosen = plan->options.metric;
    cv_metric usual = {.kind = plan->task->usual_metric};
    if (!self->gnn.metric.kind && plan->task == &cv_class_task && chosen.kind != usual.kind) {
        cv_gnn_plan_set_metric(plan, usual);
        if (!cv_run_has(self->run.loop.run_folder, &plan->settings)) {
            cv_gnn_plan_set_metric(plan, chosen);
            say("note: most training nodes have one class, so AUC chooses the epoch; see --metric "
                "and --class-weights");
        }
    }
    self->metric = cv_metric_title("", plan->options.metric);
}

static void suit_run_folder(void *context)
{
    job *self = context;
    if (cv_run_lacks(self->run.loop.run_folder, CV_STEPS_SETTING)) {
        self->run.older_steps_version = 1;
        cv_gnn_plan_set_steps_version(&self->plan, self->run.older_steps_version);
    }
    choose_metric(self);
}

int train_gnn(char **words, bool kills_a_worker)
{
    job self = {.run = {.model_file = CV_MODEL_FILE,
                        .settings = &self.plan.settings,
                        .added_flag = {"--metric", self.metric.text},
                        .adapt = suit_run_folder,
                        .context = &self}};
    covey_status status = parse(&self, words);
    self.run.launch.kills_a_worker = kills_a_worker;
    CV_THEN(status, make_plan(&self));
    int code =
        status == COVEY_OK ? training_launch(&self.run, "gnn-worker", words) : conclude(status);
    cv_shape_free(&self.plan.shape);
    return code;
}

static covey_status work(void *context, covey_group *group)
{
    job *self = context;
    covey_graph *graph;
    CV_TRY(covey_graph_open(group, self->graph, &graph));
    covey_graph_set_cache(graph, (size_t)self->cache_megabytes << 20);
    self->plan.samples = self->run.samples;
    const cv_loop_options *loop = &self->run.loop;
    covey_status status = cv_gnn_plan_make(graph, self->graph, loop, &self->gnn, &self->plan);
    if (self->run.older_steps_version)
        cv_gnn_plan_set_steps_version(&self->plan, self->run.older_steps_version);
    CV_THEN(status, cv_gnn_scale_columns(graph, self->graph));
    CV_THEN(status, cv_gnn_train(group, graph, loop, &self->plan));
    cv_shape_free(&self->plan.shape);
    covey_graph_close(graph);
    return status;
}

int gnn_worker_command(char **words)
{
    job self = {.run.context = &self};
    return training_work(&self.run, words, parse, work);
}
