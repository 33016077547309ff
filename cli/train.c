/* `covey train sage` checks what it can and launches workers, which read the same flags. */
#include "commands.h"
#include "console.h"
#include "launch/launcher.h"
#include "launch/records.h"

#include "base/cpu.h"
#include "elastic/events.h"
#include "graph/format.h"
#include "io/number.h"
#include "train/sage/trainer.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct job {
    const char *graph;
    int64_t threads;
    int64_t cache_megabytes;
    launch_options launch;
    cv_loop_options loop;
    cv_sage_options sage;
    cv_sage_plan plan;
} job;

static covey_status read_fanouts(void *target, const flag *option, const char *text)
{
    cv_sage_options *sage = target;
    sage->depth = 0;
    for (const char *at = text; at; sage->depth++) {
        char word[24];
        int64_t value;
        at += strspn(at, " ");
        int length = (int)strcspn(at, ",");
        snprintf(word, sizeof word, "%.*s", length, at);
        if (sage->depth == COVEY_MAX_HOPS || !cv_parse_integer(word, &value) || value < -1 ||
            value > INT32_MAX)
            return cv_fail(
                COVEY_ERR_ARGUMENT,
                "%s is \"%s\"; it takes 1 to %d counts such as 15,10,5, where -1 means all "
                "neighbours",
                option->name, text, COVEY_MAX_HOPS);
        sage->fanouts[sage->depth] = (int)value;
        at = at[length] ? at + length + 1 : NULL;
    }
    return COVEY_OK;
}

static covey_status parse(char **words, job *self)
{
    *self = (job){.cache_megabytes = 256,
                  .launch = {.workers = 1, .timeout = 60, .is_trainer = true},
                  .loop = {.epochs = 20, .batch = 1024, .min_workers = 1},
                  .sage = {.depth = 3,
                           .fanouts = {15, 10, 5},
                           .hidden = 256,
                           .dropout = 0.5,
                           .learning_rate = 0.005}};
    cv_loop_options *loop = &self->loop;
    cv_sage_options *sage = &self->sage;
    flag launch[LAUNCH_FLAGS];
    launch_flags(&self->launch, launch);
    const flag flags[] = {
        {"GRAPH", NULL, FLAG_TEXT, &self->graph, "a graph with features and labels"},
        {"--out", "RUN", FLAG_TEXT, &loop->run_folder,
         "the folder for the model, events and checkpoints", .required = true},
        {"--fanout", "LIST", FLAG_CALL, sage,
         "neighbours per hop from the seeds, one layer each (15,10,5)", .call = read_fanouts},
        {"--hidden", "H", FLAG_INTEGER, &sage->hidden, "width of the hidden layers (256)", 1,
         65536},
        {"--dropout", "P", FLAG_NUMBER, &sage->dropout, "share of hidden values dropped (0.5)", 0,
         0.9999},
        {"--epochs", "E", FLAG_INTEGER, &loop->epochs, "passes over the training nodes (20)", 1,
         1e9},
        {"--steps", "N", FLAG_INTEGER, &loop->steps, "train exactly N steps instead", 1, 1e12},
        {"--batch", "GLOBAL", FLAG_INTEGER, &loop->batch, "seeds per step, over all workers (1024)",
         1, 1e9},
        {"--slices", "S", FLAG_INTEGER, &loop->slices,
         "pieces of a batch (batch / 256, from 8 to 1024)", 1, COVEY_MAX_SLICES},
        {"--lr", "X", FLAG_NUMBER, &sage->learning_rate, "Adam's learning rate (0.005)", 1e-30,
         1e30},
        {"--weight-decay", "X", FLAG_NUMBER, &sage->weight_decay, "L2 penalty (0)", 0, 1e30},
        {"--seed", "S", FLAG_SEED, &loop->seed, "the seed (0)"},
        {"--threads", "T", FLAG_INTEGER, &self->threads,
         "per worker (its share of the host's cores)", 1, COVEY_MAX_THREADS},
        {"--cache", "MB", FLAG_INTEGER, &self->cache_megabytes,
         "other workers' features that each keeps (256)", 0, 1e9},
        {"--checkpoint-every", "STEPS", FLAG_INTEGER, &loop->checkpoint_every, "(every 5 seconds)",
         1, 1e12},
        {"--min-workers", "W", FLAG_INTEGER, &loop->min_workers,
         "restart rather than go on with fewer (1)", 1, MAX_WORKERS},
        {0}};
    syntax form = {
        "train sage",
        "Trains GraphSAGE to classify nodes. The same command again resumes the run, and more\n"
        "--epochs or --steps extend it. --timeout is 60 unless given.",
        {flags, launch}};
    CV_TRY(parse_flags(&form, words));
    if (loop->min_workers > self->launch.workers)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "--min-workers is %" PRId64 ", which is more than -n %" PRId64,
                       loop->min_workers, self->launch.workers);
    if (!loop->slices)
        loop->slices = cv_default_slices(loop->batch);
    self->launch.run_folder = loop->run_folder;
    return COVEY_OK;
}

static void warn_of_idle_cores(const job *self, int parts)
{
    int64_t workers = self->launch.workers;
    int64_t shared = self->launch.hostfile ? 1 : CV_MAX(cv_cpu_cores() / workers, 1);
    int64_t threads = workers * (self->threads ? self->threads : shared);
    if (threads > self->loop.slices)
        say("warning: %" PRId64 " threads share %" PRId64
            " slice%s, so some will idle; more --slices would "
            "use them, and give another model",
            threads, self->loop.slices, self->loop.slices == 1 ? "" : "s");
    if (workers > parts)
        say("warning: %" PRId64 " workers share %d part%s, so some will hold none of the graph",
            workers, parts, parts == 1 ? "" : "s");
}

/* Runs once the launcher holds the folder's lock. */
static covey_status check_run(const void *context)
{
    const job *self = context;
    return cv_run_check(self->loop.run_folder, CV_SAGE_MODEL_FILE, &self->plan.settings,
                        self->launch.steps);
}

static covey_status prepare(char **words, job *self, cv_arena *arena)
{
    local_graph opened = {0};
    CV_TRY(parse(words, self));
    covey_status status = local_graph_open(self->graph, 1, &opened);
    CV_THEN(status,
            cv_sage_plan_make(opened.graph, self->graph, &self->loop, &self->sage, &self->plan));
    if (status == COVEY_OK)
        warn_of_idle_cores(self, covey_graph_describe(opened.graph)->parts);
    local_graph_close(&opened);
    CV_TRY(status);

    char manifest[CV_PATH_MAX];
    CV_TRY(cv_path(manifest, "%s/" CV_GRAPH_MANIFEST, self->loop.run_folder));
    if (cv_path_exists(manifest))
        return cv_fail(COVEY_ERR_ARGUMENT, "--out %s is a graph; a run needs a folder of its own",
                       self->loop.run_folder);

    size_t count = 0;
    while (words[count])
        count++;
    launch_options *launch = &self->launch;
    CV_TRY(CV_ARENA_NEW(arena, launch->program, count + 3));
    CV_TRY(CV_ARENA_NEW(arena, launch->program[0], CV_PATH_MAX));
    CV_TRY(own_program(launch->program[0]));
    CV_TRY(CV_ARENA_COPY(arena, launch->program[1], "sage-worker"));
    memcpy(launch->program + 2, words, count * sizeof *words);
    launch->steps = cv_loop_steps(&self->loop, self->plan.samples);
    launch->samples_per_step =
        (double)self->plan.samples /
        (double)cv_loop_steps(&(cv_loop_options){.epochs = 1, .batch = self->loop.batch},
                              self->plan.samples);
    launch->check = check_run;
    launch->check_context = self;
    return COVEY_OK;
}

static covey_status print_metrics(const char *folder)
{
    char path[CV_PATH_MAX];
    cv_mapping metrics;
    CV_TRY(cv_path(path, "%s/" CV_METRICS_FILE, folder));
    CV_TRY(cv_mapping_open(path, &metrics));
    fwrite(metrics.data, 1, metrics.bytes, stdout);
    cv_mapping_close(&metrics);
    return COVEY_OK;
}

int train_sage_command(char **words)
{
    job self;
    cv_arena arena = {0};
    covey_status status = prepare(words, &self, &arena);
    int code = status == COVEY_OK ? launch_run(&self.launch) : conclude(status);
    cv_arena_free(&arena);
    return code == EXIT_DONE ? conclude(print_metrics(self.loop.run_folder)) : code;
}

int sage_worker_command(char **words)
{
    job self;
    covey_group *group = NULL;
    covey_graph *graph = NULL;
    covey_group_options options = COVEY_GROUP_OPTIONS_INIT;
    covey_status status = parse(words, &self);
    options.threads = (int)self.threads;
    if (getenv(CV_ENV_RUN))
        self.loop.run_folder = getenv(CV_ENV_RUN);
    CV_THEN(status, covey_group_create(&options, &group));
    CV_THEN(status, covey_graph_open(group, self.graph, &graph));
    CV_THEN(status, cv_sage_plan_make(graph, self.graph, &self.loop, &self.sage, &self.plan));
    if (status == COVEY_OK) {
        covey_graph_set_cache(graph, (size_t)self.cache_megabytes << 20);
        status = cv_sage_train(group, graph, &self.loop, &self.sage, &self.plan);
    }
    if (status == COVEY_OK || status == COVEY_STOPPED)
        covey_group_finish(group);
    else
        record_error(covey_last_error());
    covey_graph_close(graph);
    covey_group_destroy(group);
    return exit_code_of(status);
}
