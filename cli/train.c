#include "train.h"

#include "commands.h"
#include "console.h"
#include "launch/children.h"
#include "signals.h"

#include "elastic/elastic.h"
#include "graph/graph.h"

/* In one word, the launcher tells its workers an epoch's samples, the settings' checksum and
 * `older_steps_version`. */
#define FINDINGS_BYTES 64

covey_status training_parse(training *self, syntax form, char **words)
{
    cv_loop_options *loop = &self->loop;
    self->launch = (launch_options){.command = form.command, .workers = 1, .timeout = 60};
    loop->min_workers = 1;
    flag launch[LAUNCH_FLAGS];
    launch_flags(&self->launch, launch);
    const flag flags[] = {{"--out", "RUN", FLAG_TEXT, &loop->run_folder,
                           "the folder for the model, events and checkpoints", .required = true},
                          {"--seed", "S", FLAG_SEED, &loop->seed, "the seed (0)"},
                          {"--threads", "T", FLAG_INTEGER, &self->threads,
                           "per worker (its share of the host's cores)", 1, COVEY_MAX_THREADS},
                          {"--checkpoint-every", "STEPS", FLAG_INTEGER, &loop->checkpoint_every,
                           "(every 5 seconds)", 1, 1e12},
                          {"--min-workers", "W", FLAG_INTEGER, &loop->min_workers,
                           "restart rather than go on with fewer (1)", 1, MAX_WORKERS},
                          launch_replace_flag(&self->launch),
                          {0}};
    size_t own = form.lists[1] ? 2 : 1;
    form.lists[own] = flags;
    form.lists[own + 1] = launch;
    CV_TRY(parse_flags(&form, words));
    if (loop->min_workers > self->launch.workers)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "--min-workers is %" PRId64 ", which is more than -n %" PRId64,
                       loop->min_workers, self->launch.workers);
    if (!loop->slices)
        loop->slices = cv_default_slices(loop->batch);
    self->launch.min_workers = loop->min_workers;
    self->launch.run_folder = loop->run_folder;
    loop->data_folder = self->rows_folder;
    return cv_path(self->rows_folder, "%s/" CV_ROWS_FOLDER, loop->run_folder);
}

flag training_device_flag(training *self)
{
    return (flag){"--device", "cpu|cuda", FLAG_CHOICE, &self->device,
                  "cuda, for NVIDIA GPUs, is experimental (cpu)"};
}

/* If the last one won, as with other flags, the first one's columns would be trained on. */
static covey_status set_ignored(void *target, const flag *option, const char *text)
{
    const char **list = target;
    if (*list)
        return cv_fail(COVEY_ERR_ARGUMENT, "%s is given twice; give one list, such as %.60s,%.60s",
                       option->name, *list, text);
    *list = text;
    return COVEY_OK;
}

void row_flags(cv_read_options *options, flag *list)
{
    *options =
        (cv_read_options){.reading.note = say_note, .is_stopped = stop_was_asked, .index_base = -1};
    const flag flags[ROW_FLAGS] = {
        {"--label-column", "NAME", FLAG_TEXT, &options->role_columns[CV_ROLE_LABEL],
         "(label, class, target or y, or else the last)"},
        {"--label-kind", CV_LABEL_KINDS, FLAG_CHOICE, &options->label_kind,
         "what the labels are (auto)"},
        {"--weight-column", "NAME", FLAG_TEXT, &options->role_columns[CV_ROLE_WEIGHT],
         "each row's weight (none)"},
        {"--split-column", "NAME", FLAG_TEXT, &options->split_column,
         "whether each row is for train, val or test (none)"},
        {"--feature-columns", "LIST", FLAG_TEXT, &options->feature_columns, "(all the others)"},
        {"--ignore-columns", "LIST", FLAG_CALL, &options->ignored_columns, "leave these out",
         .call = set_ignored},
        {"--text-columns", "LIST", FLAG_TEXT, &options->text_columns,
         "read these as categories even if they hold numbers"},
        {"--keep-na", NULL, FLAG_SWITCH, &options->keeps_na,
         "among categories, NA and None are no missing values"},
        HEADER_FLAG(options->reading),
        ENCODING_FLAG(options->reading),
        {"--index-base", "0|1", FLAG_INTEGER, &options->index_base,
         "the first LIBSVM index (1, unless the file uses 0)", 0, 1},
        {0}};
    memcpy(list, flags, sizeof flags);
}

void describe_rows(const char *path, const cv_schema *schema, size_t rows)
{
    char texts[64] = "";
    char labels[200] = "quantities as labels";
    size_t text_fields = 0;
    size_t classes = schema->classes.count;
    for (size_t i = 0; i < schema->fields.count; i++)
        text_fields += schema->fields.data[i].kind == CV_KIND_TEXT;
    if (text_fields)
        snprintf(texts, sizeof texts, " (%zu of text)", text_fields);
    if (classes)
        snprintf(labels, sizeof labels, "%zu classes, \"%.40s\" %s \"%.40s\"", classes,
                 schema->classes.data[0], classes == 2 ? "and" : "to",
                 schema->classes.data[classes - 1]);
    say("%s: %zu rows, %zu features%s, %s", path, rows, schema->width - schema->index_base, texts,
        labels);
}

void training_warn_of_idle_threads(const training *self)
{
    int64_t workers = self->launch.workers;
    int64_t shared = self->launch.hostfile ? 1 : CV_MAX(cv_cpu_cores() / workers, 1);
    int64_t threads = workers * (self->threads ? self->threads : shared);
    if (threads > self->loop.slices)
        say("warning: %" PRId64 " threads share %" PRId64 " slice%s, so some will idle; more "
            "--slices would use them, and give another model",
            threads, self->loop.slices, self->loop.slices == 1 ? "" : "s");
}

/* Runs once the launcher holds the folder's lock. */
static covey_status prepare_run(void *context)
{
    training *self = context;
    launch_options *launch = &self->launch;
    if (self->prepare) {
        CV_TRY(cv_folder_create(self->rows_folder));
        CV_TRY(self->prepare(self->context, self->rows_folder));
    }
    if (self->adapt)
        self->adapt(self->context);
    snprintf(launch->program[2], FINDINGS_BYTES, "%" PRId64 " %" PRIu64 " %d", self->samples,
             cv_settings_checksum(self->settings), self->older_steps_version);
    cv_loop_options one_epoch = {.epochs = 1, .batch = self->loop.batch};
    launch->steps = cv_loop_steps(&self->loop, self->samples);
    launch->samples_per_step =
        (double)self->samples / (double)cv_loop_steps(&one_epoch, self->samples);
    return cv_run_check(self->loop.run_folder, self->model_file, self->settings, launch->steps);
}

static covey_status plan_launch(training *self, const char *worker, char **words, cv_arena *arena)
{
    char manifest[CV_PATH_MAX];
    CV_TRY(cv_path(manifest, "%s/" CV_GRAPH_MANIFEST, self->loop.run_folder));
    if (cv_path_exists(manifest))
        return cv_fail(COVEY_ERR_ARGUMENT, "--out %s is a graph; a run needs a folder of its own",
                       self->loop.run_folder);
    size_t count = 0;
    while (words[count])
        count++;
    launch_options *launch = &self->launch;
    CV_TRY(CV_ARENA_NEW(arena, launch->program, count + 4 + CV_COUNT(self->added_flag)));
    CV_TRY(CV_ARENA_NEW(arena, launch->program[0], CV_PATH_MAX));
    CV_TRY(own_program(launch->program[0]));
    CV_TRY(CV_ARENA_COPY(arena, launch->program[1], worker));
    CV_TRY(CV_ARENA_NEW(arena, launch->program[2], FINDINGS_BYTES));
    memcpy(launch->program + 3, words, count * sizeof *words);
    if (self->added_flag[0]) {
        memcpy(launch->program + 4, self->added_flag, sizeof self->added_flag);
        memcpy(launch->program + 4 + CV_COUNT(self->added_flag), words + 1,
               (count - 1) * sizeof *words);
    }
    launch->model_file = self->model_file;
    launch->data_folder = self->loop.data_folder;
    launch->data_files = self->prepare ? "*" : "{" CV_GRAPH_COMMON ",part-*}/*.npy";
    launch->owns_data = self->prepare != NULL;
    launch->prepare = prepare_run;
    launch->context = self;
    return COVEY_OK;
}

int training_launch(training *self, const char *worker, char **words)
{
    cv_arena arena = {0};
    if (self->device == DEVICE_CUDA)
        say("warning: --device cuda is experimental, and has never been run on a GPU");
    covey_status status = plan_launch(self, worker, words, &arena);
    int code = status == COVEY_OK ? launch_run(&self->launch) : conclude(status);
    cv_arena_free(&arena);
    return code;
}

/* The workers look for the GPUs, since the launcher's own host may have none. */
static covey_status choose_gpu(training *self, covey_group *group)
{
    covey_status status = cv_group_choose_gpu(group, &self->gpu);
    if (status == COVEY_ERR_UNSUPPORTED)
        return cv_fail(COVEY_ERR_ARGUMENT, "--device cuda: %s", covey_last_error());
    return status;
}

int training_work(training *self, char **words, covey_status (*parse)(void *context, char **words),
                  covey_status (*work)(void *context, covey_group *group))
{
    covey_group *group = NULL;
    covey_status status = parse(self->context, words + (words[0] != NULL));
    char *rest = NULL;
    self->samples = strtoll(words[0] ? words[0] : "", &rest, 10);
    self->loop.settings_checksum = strtoull(rest, &rest, 10);
    self->older_steps_version = (int)strtol(rest, NULL, 10);
    if (getenv(CV_ENV_RUN))
        self->loop.run_folder = getenv(CV_ENV_RUN);
    CV_THEN(status, worker_group_create((int)self->threads, &group));
    if (self->device == DEVICE_CUDA)
        CV_THEN(status, choose_gpu(self, group));
    CV_THEN(status, work(self->context, group));
    return worker_conclude(group, status);
}
