#include "launch/shift.h"

#include "console.h"
#include "launch/mpirun.h"
#include "launch/probe.h"
#include "launch/results.h"

/* The launcher leaves a site's choice of transport alone, and that decides how the run recovers. */
static covey_status find_transport(launch *run, launch_options *options)
{
    if (options->transport[0] || !may_recover_in_place(options))
        return COVEY_OK;
    char found[TRANSPORT_BYTES] = RECOVERING_TRANSPORT;
    if (mpi_chooses_transport(options))
        CV_TRY(probe_transport(options, &run->folder, found));
    memcpy(options->transport, found, sizeof found);
    memcpy(run->options.transport, found, sizeof found);
    if (!recovers_in_place(options))
        say("note: MPI's transport here (pml %s) cannot recover in place, so after a loss the "
            "workers restart from the last checkpoint",
            found);
    return COVEY_OK;
}

static covey_status note_data(launch *run, bool is_successor, inputs *data)
{
    const launch_options *options = &run->options;
    CV_TRY(inputs_note(options->data_folder, options->data_files, data));
    if (!options->owns_data)
        return is_successor ? COVEY_OK : results_heed_note(&run->folder, data->summary);
    if (!run->own_data)
        run->own_data = data->summary;
    if (data->summary == run->own_data)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_IO,
                   "%s has been changed; the same command makes it anew, and resumes the run",
                   options->data_folder);
}

static covey_status start(launch *run, const char *succession, shift *self)
{
    launch_options *options = &self->options;
    hosts_place(&run->need.hosts, options->workers);
    if (!succession)
        CV_TRY(run_folder_locate(&run->folder));
    CV_TRY(own_program((char[CV_PATH_MAX]){0}));
    CV_TRY(check_mpi(options));
    CV_TRY(find_transport(run, options));
    if (options->data_folder)
        CV_TRY(note_data(run, succession != NULL, &self->data));
    output_target output = options->model_file ? OUTPUT_LOGGED : OUTPUT_SHOWN;
    attempt_plan plan = {.options = options,
                         .folder = &run->folder,
                         .program = options->program,
                         .processes = options->engine == ENGINE_TORCH ? 0 : options->workers,
                         .is_restart = run->events.started,
                         .is_users = !options->model_file,
                         .succession = succession,
                         .targets = {output, output}};
    cv_failure failure = cv_failure_of(attempt_start(&plan, &self->job));
    if (failure.status != COVEY_OK)
        attempt_end(&self->job);
    return cv_failure_raise(&failure);
}

covey_status shift_start(launch *run, const char *succession, shift **result)
{
    shift *self;
    CV_TRY(CV_NEW(self, 1));
    self->options = run->options;
    self->options.workers = run->need.workers;
    self->data.fd = -1;
    self->version = run->need.version;
    covey_status status = start(run, succession, self);
    if (status == COVEY_OK)
        *result = self;
    else
        shift_free(self);
    return status;
}

void shift_free(shift *self)
{
    attempt_free(&self->job);
    inputs_free(&self->data);
    free(self);
}
