#include "launch/environment.h"

#include <fnmatch.h>
#include <unistd.h>

/* These describe the launcher's own login or task, and would be wrong for a worker. */
static const char *const not_passed[] = {
    "HOSTNAME=*", "HOST=*",   "SSH_*", "DISPLAY=*", "XDG_SESSION_*", "XDG_RUNTIME_DIR=*",
    "DBUS_*",     "KRB5CC*",  "PMI_*", "PMIX_*",    "PRTE_*",        "OMPI_COMM_WORLD_*",
    "HYDRA_*",    "SLURMD_*", "_=*"};
/* A scheduler or MPI may set these for each host, and then the host's value stays. */
static const char *const hosts_own[] = {
    "OMPI_*",  "SLURM_*", "PBS_*", "LSB_*", "LSF_*", "*_VISIBLE_DEVICES=*", "GPU_DEVICE_ORDINAL=*",
    "TMPDIR=*"};

static bool is_among(const char *text, const char *const *patterns, size_t count)
{
    char name[256];
    snprintf(name, sizeof name, "%.*s=", (int)strcspn(text, "="), text);
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

covey_status environment_add_users(cv_bytes *messages)
{
    for (char **text = environ; *text; text++) {
        bool is_default = is_among(*text, hosts_own, CV_COUNT(hosts_own));
        if (strchr(*text, '=') && !is_among(*text, not_passed, CV_COUNT(not_passed)))
            CV_TRY(message_append(messages, is_default ? CV_MESSAGE_DEFAULT : CV_MESSAGE_VARIABLE,
                                  *text));
    }
    return COVEY_OK;
}

covey_status environment_add(cv_bytes *messages, const char *name, const char *value)
{
    char *text;
    if (asprintf(&text, value ? "%s=%s" : "%s", name, value) < 0)
        return cv_fail(COVEY_ERR_MEMORY, "out of memory for the workers' environment");
    covey_status status = message_append(messages, CV_MESSAGE_VARIABLE, text);
    free(text);
    return status;
}

/* `text` is NAME=VALUE, or a name alone to remove the variable. */
static void set_variable(const char *text, bool replaces)
{
    size_t length = strcspn(text, "=");
    char *name = strndup(text, length);
    if (name && text[length])
        setenv(name, text + length + 1, replaces);
    else if (name)
        unsetenv(name);
    free(name);
}

covey_status environment_receive(channel *launcher)
{
    cv_message_kind kind;
    char *text;
    do {
        while (channel_await(launcher, &kind, &text)) {
            if (kind == CV_MESSAGE_START)
                return COVEY_OK;
            set_variable(text, kind == CV_MESSAGE_VARIABLE);
        }
    } while (!launcher->has_ended);
    return cv_fail(COVEY_STOPPED, "the launcher hung up before the worker was started");
}
