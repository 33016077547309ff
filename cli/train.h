/* What the `covey train` commands share. Each checks what it can and launches workers, which read
 * the same flags. */
#ifndef CV_CLI_TRAIN_H
#define CV_CLI_TRAIN_H

#include "launch/launcher.h"

#include "group/group.h"
#include "train/train.h"

typedef enum device_kind {
    DEVICE_CPU,
    DEVICE_CUDA
} device_kind;

typedef struct training {
    int64_t threads;
    int device;            /* a device_kind */
    cv_gpu_choice gpu;     /* a worker's, with DEVICE_CUDA */
    launch_options launch; /* its context is this struct */
    cv_loop_options loop;
    const char *model_file;
    const cv_settings *settings;
    char rows_folder[CV_PATH_MAX];
    int64_t samples;         /* in an epoch; the launcher tells its workers */
    int older_steps_version; /* 0, unless the run has one to keep; it tells them that too */
    char *added_flag[2];     /* optional: the workers get it and its value after their first word */
    /* Optional: sets `settings` and `samples`, and puts the workers' files in `folder`. */
    covey_status (*prepare)(void *context, const char *folder);
    /* Optional: may change the settings to suit the run folder, which is then locked. */
    void (*adapt)(void *context);
    void *context;
} training;

/* Reads the flags of `form` and those of all trainers. `self->loop` holds the defaults. */
covey_status training_parse(training *self, syntax form, char **words);

/* For the trainers that can use a GPU. */
flag training_device_flag(training *self);

#define ROW_FLAGS 12
#define ROW_FORMATS "delimited text, Parquet, LIBSVM or .npy; part files too"

/* For the trainers that read rows: sets the defaults, and fills a list of ROW_FLAGS flags. */
void row_flags(cv_read_options *options, flag *list);
/* Says what a training file turned out to hold. */
void describe_rows(const char *path, const cv_schema *schema, size_t rows);

void training_warn_of_idle_threads(const training *self);

/* Runs the hidden command `worker` on all workers, prints the metrics, and gives the exit code. */
int training_launch(training *self, const char *worker, char **words);

/* In a worker: `parse` calls training_parse, and `work` trains. Both get `self->context`. */
int training_work(training *self, char **words, covey_status (*parse)(void *context, char **words),
                  covey_status (*work)(void *context, covey_group *group));

#endif
