#include "launch/environment.h"

#include <fnmatch.h>
#include <stdio.h>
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

covey_status environment_add_users(environment *self)
{
    for (char **text = environ; *text; text++) {
        variable added = {.is_default = is_among(*text, hosts_own, CV_COUNT(hosts_own))};
        if (!strchr(*text, '=') || is_among(*text, not_passed, CV_COUNT(not_passed)))
            continue;
        CV_TRY(CV_ARENA_COPY(&self->arena, added.text, *text));
        CV_TRY(CV_PUSH(self->list, added));
    }
    return COVEY_OK;
}

covey_status environment_add(environment *self, const char *name, const char *value)
{
    variable added = {0};
    size_t bytes = strlen(name) + 1 + (value ? strlen(value) + 1 : 0);
    CV_TRY(CV_ARENA_NEW(&self->arena, added.text, bytes));
    snprintf(added.text, bytes, "%s=%s", name, value ? value : "");
    return CV_PUSH(self->list, added);
}

void environment_free(environment *self)
{
    free(self->list.data);
    cv_arena_free(&self->arena);
}

void environment_send(const environment *self, channel *keeper)
{
    for (size_t i = 0; i < self->list.count; i++) {
        const variable *sent = &self->list.data[i];
        channel_send(keeper, sent->is_default ? CV_MESSAGE_DEFAULT : CV_MESSAGE_VARIABLE,
                     sent->text);
    }
    channel_send(keeper, CV_MESSAGE_START, "");
}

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
    const char *text;
    while (channel_await(launcher, &kind, &text)) {
        if (kind == CV_MESSAGE_START)
            return COVEY_OK;
        set_variable(text, kind == CV_MESSAGE_VARIABLE);
    }
    return cv_fail(COVEY_ERR_IO, "the launcher went silent before the worker was started");
}
