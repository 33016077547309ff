/* The groups that the commands work in. */
#include "commands.h"
#include "console.h"

#include "group/group.h"

#include <signal.h>

covey_status lone_group_create(int threads, covey_group **group)
{
    covey_backend single;
    cv_backend_single(&single);
    covey_group_options options = {.size = sizeof options, .backend = &single, .threads = threads};
    return covey_group_create(&options, group);
}

covey_status worker_group_create(int threads, covey_group **group)
{
    covey_group_options options = COVEY_GROUP_OPTIONS_INIT;
    options.threads = threads;
    /* Over TCP, Open MPI's write to a worker that has just died would kill this one too. */
    signal(SIGPIPE, SIG_IGN);
    return covey_group_create(&options, group);
}

int worker_conclude(covey_group *group, covey_status status)
{
    if (status == COVEY_OK || status == COVEY_STOPPED)
        covey_group_finish(group);
    else
        report_error();
    covey_group_destroy(group);
    return exit_code_of(status);
}
