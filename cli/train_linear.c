#include "commands.h"
#include "console.h"
#include "train.h"

#include "io/io.h"
#include "train/train.h"

#define LEAST_PERIODS 50

typedef struct job {
    training run;
    const char *train;
    const char *valid;
    const char *test;
    int loss;
    cv_read_options reading;
    cv_linear_options linear;
    cv_settings settings;
} job;

static covey_status read_mix(void *target, const flag *option, const char *text)
{
    int64_t *mix = target;
    *mix = 0;
    if (strcmp(text, "all") == 0 ||
        (cv_parse_integer(text, mix) && *mix >= 2 && *mix <= MAX_WORKERS))
        return COVEY_OK;
    return cv_fail(COVEY_ERR_ARGUMENT, "%s is \"%s\"; it takes all, or a group size from 2 to %d",
                   option->name, text, MAX_WORKERS);
}

static covey_status parse(void *context, char **words)
{
    job *self = context;
    cv_loop_options *loop = &self->run.loop;
    cv_linear_options *linear = &self->linear;
    self->loss = CV_LOSSES;
    *loop = (cv_loop_options){.batch = 256};
    *linear = (cv_linear_options){.learning_rate = 1, .weight_decay = -1};
    flag columns[ROW_FLAGS];
    row_flags(&self->reading, columns);
    const flag flags[] = {
        {"FILE", NULL, FLAG_TEXT, &self->train, ROW_FORMATS},
        {"--valid", "FILE", FLAG_TEXT, &self->valid, "rows to compare settings by"},
        {"--test", "FILE", FLAG_TEXT, &self->test, "rows to score the model on"},
        {"--loss", "logistic|hinge|squared", FLAG_CHOICE, &self->loss,
         "(logistic for classes, squared for quantities)"},
        {"--mix", "K|all", FLAG_CALL, &linear->mix,
         "average weights in groups of K, or add all gradients (all)", .call = read_mix},
        {"--mix-hosts", NULL, FLAG_SWITCH, &linear->mix_hosts,
         "average fully within a host, and make the groups of hosts"},
        {"--mix-overlap", NULL, FLAG_SWITCH, &linear->overlap,
         "mix during the next step, and not before it"},
        {"--mix-every", "N", FLAG_INTEGER, &linear->mix_every,
         "take N steps alone, and share them during the next N", 1, 1e9},
        {"--epochs", "E", FLAG_INTEGER, &loop->epochs,
         "passes over the rows (5, or more for few rows)", 1, 1e9},
        {"--steps", "N", FLAG_INTEGER, &loop->steps, "train exactly N steps instead", 1, 1e12},
        {"--batch", "GLOBAL", FLAG_INTEGER, &loop->batch, "rows per step, over all workers (256)",
         1, 1e9},
        {"--slices", "S", FLAG_INTEGER, &loop->slices, "has no effect, since the sums are exact", 1,
         COVEY_MAX_SLICES},
        {"--lr", "X", FLAG_NUMBER, &linear->learning_rate,
         "Adagrad's rate, over a row's typical length (1)", 1e-30, 1e30},
        {"--weight-decay", "X", FLAG_NUMBER, &linear->weight_decay, "L2 penalty (1 / rows)", 0,
         1e6},
        {"--commit-every", "STEPS", FLAG_INTEGER, &linear->commit_every,
         "(64, or more for a wide model)", 1, 1e9},
        {0}};
    syntax form = {
        "train linear",
        "Trains logistic regression, a linear SVM or least squares. The same command again\n"
        "resumes the run, and more --epochs or --steps extend it. --timeout is 60 unless given.",
        {flags, columns}};
    CV_TRY(training_parse(&self->run, form, words));
    loop->slices = 0;
    if ((linear->mix_hosts || linear->overlap || linear->mix_every) && !linear->mix)
        return cv_fail(
            COVEY_ERR_ARGUMENT,
            "--mix-every, --mix-hosts and --mix-overlap need a group size, such as --mix 2");
    if (linear->mix_every && (linear->overlap || linear->commit_every))
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "--mix-every always mixes during the next steps, and commits each "
                       "exchange; leave out %s",
                       linear->overlap ? "--mix-overlap" : "--commit-every");
    return COVEY_OK;
}

/* The outer optimiser overshoots before it settles, and the training loss does not show that. */
static void warn_of_few_periods(const job *self)
{
    int64_t steps = cv_loop_steps(&self->run.loop, self->run.samples);
    if (steps / LEAST_PERIODS < self->linear.mix_every)
        say("warning: with --mix-every %" PRId64 ", these %" PRId64 " steps are shared fewer than "
            "%d times, which may give a poor model; lower it, or train longer",
            self->linear.mix_every, steps, LEAST_PERIODS);
}

static covey_status prepare(void *context, const char *folder)
{
    job *self = context;
    cv_linear_problem problem = {0};
    covey_status status = cv_linear_problem_make(
        self->train, self->valid, self->test, self->reading, (cv_loss)self->loss, folder, &problem);
    if (status == COVEY_OK) {
        describe_rows(self->train, &problem.model.schema, problem.train.count);
        cv_linear_settle(&problem, &self->run.loop, &self->linear, &self->settings);
        self->run.samples = (int64_t)problem.train.count;
        warn_of_few_periods(self);
    }
    cv_linear_problem_free(&problem);
    return status;
}

int train_linear_command(char **words)
{
    job self = {.run = {.model_file = CV_MODEL_FILE,
                        .settings = &self.settings,
                        .prepare = prepare,
                        .context = &self}};
    covey_status status = parse(&self, words);
    return status == COVEY_OK ? training_launch(&self.run, "linear-worker", words)
                              : conclude(status);
}

static covey_status work(void *context, covey_group *group)
{
    job *self = context;
    char folder[CV_PATH_MAX];
    cv_linear_problem problem = {0};
    covey_status status = cv_path(folder, "%s/" CV_ROWS_FOLDER, self->run.loop.run_folder);
    CV_THEN(status, cv_linear_problem_open(folder, &problem));
    if (status == COVEY_OK)
        cv_linear_settle(&problem, &self->run.loop, &self->linear, &self->settings);
    CV_THEN(status,
            cv_linear_train(group, &problem, &self->run.loop, &self->linear, &self->settings));
    cv_linear_problem_free(&problem);
    return status;
}

int linear_worker_command(char **words)
{
    job self = {.run.context = &self};
    return training_work(&self.run, words, parse, work);
}
