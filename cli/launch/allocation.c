/* Finds the hosts that a scheduler has given to the job which this command runs in. */
#include "launch/hosts.h"

/* Schedulers and hosts differ in whether a name has its domain. */
static bool is_this_host(const char *name)
{
    const char *own = own_host_name();
    const char *slurms = getenv("SLURMD_NODENAME");
    size_t length = strcspn(own, ".");
    return (slurms && strcmp(name, slurms) == 0) ||
           (strcspn(name, ".") == length && strncmp(name, own, length) == 0);
}

/* Such a file has a line for each slot. */
static covey_status read_slot_file(const char *variable, host_list *hosts)
{
    if (hosts_read_file(getenv(variable), hosts) != COVEY_OK)
        return cv_fail(COVEY_ERR_INPUT, "%s: %s; name the hosts with --hostfile", variable,
                       covey_last_error());
    for (size_t i = 0; i < hosts->count; i++)
        hosts->data[i].slots = CV_MAX(hosts->data[i].slots, 1);
    return COVEY_OK;
}

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && value[0];
}

covey_status hosts_read_allocation(host_list *hosts)
{
    if (is_set("SLURM_JOB_NODELIST"))
        CV_TRY(
            hosts_read_slurm(getenv("SLURM_JOB_NODELIST"), getenv("SLURM_TASKS_PER_NODE"), hosts));
    else if (is_set("PBS_NODEFILE"))
        CV_TRY(read_slot_file("PBS_NODEFILE", hosts));
    else if (is_set("LSB_MCPU_HOSTS"))
        CV_TRY(hosts_read_lsf(getenv("LSB_MCPU_HOSTS"), hosts));
    else if (is_set("LSB_DJOB_HOSTFILE"))
        CV_TRY(read_slot_file("LSB_DJOB_HOSTFILE", hosts));
    /* An allocation of this very host has nothing to add. */
    if (hosts->count == 1 && is_this_host(hosts->data[0].name))
        hosts->count = 0;
    return COVEY_OK;
}
