#include "launch/remote.h"

#include "launch/children.h"
#include "launch/hosts.h"
#include "launch/network.h"

#include <unistd.h>

/* Open MPI's setting, so that one serves both engines. */
#define AGENT_VARIABLE "PRTE_MCA_plm_ssh_agent"

bool is_local(const char *host_name)
{
    return !host_name || strcmp(host_name, "localhost") == 0 || is_this_host(host_name) ||
           is_own_address(host_name);
}

/* The other host's shell reads the line, and must find each word as it is. */
static covey_status quote(char *const *words, cv_bytes *line)
{
    CV_TRY(cv_bytes_append(line, "exec", 4));
    for (; *words; words++) {
        CV_TRY(cv_bytes_append(line, " '", 2));
        for (const char *at = *words; *at; at++)
            CV_TRY(*at == '\'' ? cv_bytes_append(line, "'\\''", 4) : cv_bytes_append(line, at, 1));
        CV_TRY(cv_bytes_append(line, "'", 1));
    }
    return cv_bytes_append(line, "", 1);
}

/* The agent may have words of its own, such as "ssh -p 2222". */
static void become_agent(const char *agent, const char *host_name, char *const *command)
{
    cv_bytes line = {0};
    if (quote(command, &line) == COVEY_OK)
        execl("/bin/sh", "sh", "-fc", "exec $0 \"$@\"", agent, host_name, line.data, NULL);
    free(line.data);
}

covey_status become_covey_on(const char *host_name, const char *const *words)
{
    char program[CV_PATH_MAX];
    char *command[5] = {program};
    const char *agent = getenv(AGENT_VARIABLE);
    CV_TRY(own_program(program));
    for (size_t i = 0; words[i]; i++)
        command[i + 1] = (char *)words[i];
    if (is_local(host_name))
        execv(program, command);
    else if (!agent && getenv("SLURM_JOB_ID"))
        execlp("srun", "srun", "--overlap", "--nodes=1", "--ntasks=1", "--mpi=none",
               "--cpu-bind=none", "--nodelist", host_name, program, command[1], command[2],
               command[3], NULL);
    else
        become_agent(agent ? agent : "ssh -x -oBatchMode=yes", host_name, command);
    return cv_fail_errno(COVEY_ERR_IO, "cannot start a process on %s",
                         host_name ? host_name : own_host_name());
}
