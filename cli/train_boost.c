#include "commands.h"
#include "console.h"
#include "train.h"

#include "boost/boost.h"
#include "io/io.h"
#include "train/train.h"

typedef struct job {
    training run;
    const char *paths[CV_BOOST_SETS];
    cv_read_options reading;
    cv_decimal seed;
    cv_boost_problem problem; /* with only the flags' parameters, until it is opened */
    cv_settings settings;
} job;

static covey_status read_param(void *target, const flag *option, const char *text)
{
    cv_boost_problem *asked = target;
    char *name;
    CV_TRY(CV_ARENA_COPY(&asked->arena, name, text));
    char *value = strchr(name, '=');
    if (!value || value == name || !value[1] || strpbrk(name, " \t") == value - 1)
        return cv_fail(COVEY_ERR_ARGUMENT, "%s is \"%s\"; it takes KEY=VALUE, such as max_depth=6",
                       option->name, text);
    *value++ = '\0';
    if (strcmp(name, "early_stopping_rounds") == 0)
        return cv_parse_integer(value, &asked->patience) && asked->patience >= 0
                   ? COVEY_OK
                   : cv_fail(COVEY_ERR_ARGUMENT,
                             "%s is \"%s\"; it takes a whole number, or 0 for never", name, value);
    if (asked->param_count > CV_MAX_PARAMS)
        return cv_fail(COVEY_ERR_ARGUMENT, "there may be at most %d of %s", CV_MAX_PARAMS,
                       option->name);
    asked->params[asked->param_count++] = (covey_setting){.name = name, .value = value};
    return COVEY_OK;
}

static covey_status parse(void *context, char **words)
{
    job *self = context;
    cv_boost_problem *asked = &self->problem;
    asked->patience = -1;
    asked->params[asked->param_count++] = (covey_setting){.name = "seed", .value = self->seed.text};
    flag columns[ROW_FLAGS];
    row_flags(&self->reading, columns);
    const flag flags[] = {
        {"FILE", NULL, FLAG_TEXT, &self->paths[CV_BOOST_TRAIN], ROW_FORMATS},
        {"--rounds", "R", FLAG_INTEGER, &self->run.loop.steps, "boosting rounds", 1, 1e9,
         .required = true},
        {"--param", "KEY=VALUE", FLAG_CALL, asked, "one of XGBoost's parameters; it may repeat",
         .call = read_param},
        {"--test", "FILE", FLAG_TEXT, &self->paths[CV_BOOST_TEST], "rows to score the model on"},
        {"--valid", "FILE", FLAG_TEXT, &self->paths[CV_BOOST_VALID],
         "rows to choose the best round by"},
        {"--early-stopping", "ROUNDS", FLAG_INTEGER, &asked->patience,
         "stop after so many without a better one; 0 never (20)", 0, 1e9},
        {"--group-column", "NAME", FLAG_TEXT, &self->reading.role_columns[CV_ROLE_GROUP],
         "each row's query, for ranking"},
        training_device_flag(&self->run),
        {0}};
    syntax form = {
        "train boost",
        "Trains boosted trees with XGBoost. The same command again resumes the run, and more\n"
        "--rounds extend it. --timeout is 60 unless given. The run folder gets " CV_BOOST_MODEL_FILE
        ", and\n" CV_IMPORTANCES_FILE " with what each column adds to the model.",
        {flags, columns}};
    CV_TRY(training_parse(&self->run, form, words));
    self->seed = cv_decimal_of((int64_t)self->run.loop.seed);
    self->run.launch.recovery = RECOVERY_RESTART;
    return COVEY_OK;
}

static covey_status open_problem(job *self, const char *folder)
{
    cv_boost_problem_free(&self->problem);
    CV_TRY(cv_boost_problem_open(folder, &self->problem));
    self->run.samples = (int64_t)self->problem.sets[CV_BOOST_TRAIN].count;
    self->run.loop.batch = self->run.samples;
    return cv_boost_list_settings(&self->problem, &self->settings);
}

static covey_status check_params(void *context, int64_t workers)
{
    const job *self = ((const training *)context)->context;
    cv_params params = {0};
    covey_status status =
        cv_params_read(self->problem.params, self->problem.param_count, (int)workers, &params);
    if (self->run.device == DEVICE_CUDA)
        CV_THEN(status, cv_boost_check_gpu_support(&params, (int)workers));
    cv_params_free(&params);
    return status;
}

/* The launcher opens the problem as the workers will, so that both list the same settings. */
static covey_status prepare(void *context, const char *folder)
{
    job *self = context;
    cv_boost_problem *problem = &self->problem;
    CV_TRY(check_params(&self->run, self->run.launch.workers));
    CV_TRY(cv_boost_problem_make(self->paths, self->reading, folder, problem));
    describe_rows(self->paths[CV_BOOST_TRAIN], &problem->schema,
                  problem->sets[CV_BOOST_TRAIN].count);
    covey_status status = open_problem(self, folder);
    for (cv_boost_set set = CV_BOOST_TRAIN; set < CV_BOOST_SETS; set++)
        cv_rows_close(&problem->sets[set]);
    return status;
}

int train_boost_command(char **words)
{
    job self = {.run = {.model_file = CV_BOOST_MODEL_FILE,
                        .settings = &self.settings,
                        .prepare = prepare,
                        .context = &self}};
    covey_status status = parse(&self, words);
    self.run.launch.check_workers = check_params;
    int code =
        status == COVEY_OK ? training_launch(&self.run, "boost-worker", words) : conclude(status);
    cv_boost_problem_free(&self.problem);
    return code;
}

static covey_status work(void *context, covey_group *group)
{
    job *self = context;
    char folder[CV_PATH_MAX];
    CV_TRY(cv_path(folder, "%s/" CV_ROWS_FOLDER, self->run.loop.run_folder));
    CV_TRY(open_problem(self, folder));
    return cv_boost_train(group, &self->problem, &self->run.loop, &self->settings,
                          self->run.device == DEVICE_CUDA ? &self->run.gpu : NULL);
}

int boost_worker_command(char **words)
{
    job self = {.run.context = &self};
    int code = training_work(&self.run, words, parse, work);
    cv_boost_problem_free(&self.problem);
    return code;
}
