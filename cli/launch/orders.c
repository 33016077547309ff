/* The file is words that each end with a zero byte: a head, the two lists of variables with an
 * empty word after each, and the program. */
#include "launch/orders.h"

#include "base/file.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* It changes whenever these words or the messages do. */
#define PROTOCOL "covey orders 2"

enum {
    HEAD_PROTOCOL,
    HEAD_LOCAL_NAME,
    HEAD_SECRET,
    HEAD_PORT,
    HEAD_ADDRESSES,
    HEAD_PATIENCE,
    HEAD_RELAYS_OUTPUT,
    HEAD_FILE_MASK,
    HEAD_WORKING_FOLDER,
    HEAD_WORDS
};

/* These describe the launcher's own login or task, and would be wrong for a worker. */
static const char *const not_passed[] = {
    "HOSTNAME=*", "HOST=*",   "SSH_*", "DISPLAY=*", "XDG_SESSION_*", "XDG_RUNTIME_DIR=*",
    "DBUS_*",     "KRB5CC*",  "PMI_*", "PMIX_*",    "PRTE_*",        "OMPI_COMM_WORLD_*",
    "HYDRA_*",    "SLURMD_*", "_=*"};
/* A scheduler or MPI may set these for each host, and then the host's value stays. */
static const char *const hosts_own[] = {
    "OMPI_*",  "SLURM_*", "PBS_*", "LSB_*", "LSF_*", "*_VISIBLE_DEVICES=*", "GPU_DEVICE_ORDINAL=*",
    "TMPDIR=*"};

static bool is_among(const char *variable, const char *const *patterns, size_t count)
{
    char name[256];
    snprintf(name, sizeof name, "%.*s=", (int)strcspn(variable, "="), variable);
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

static covey_status add(cv_bytes *text, const char *word)
{
    return cv_bytes_append(text, word, strlen(word) + 1);
}

static covey_status compose(const orders *given, cv_bytes *text)
{
    char patience[16];
    char file_mask[16];
    snprintf(patience, sizeof patience, "%d", given->patience);
    snprintf(file_mask, sizeof file_mask, "%d", (int)given->file_mask);
    const char *head[HEAD_WORDS] = {[HEAD_PROTOCOL] = PROTOCOL,
                                    [HEAD_LOCAL_NAME] = given->launcher.local_name,
                                    [HEAD_SECRET] = given->launcher.secret,
                                    [HEAD_PORT] = given->launcher.port,
                                    [HEAD_ADDRESSES] = given->launcher.addresses,
                                    [HEAD_PATIENCE] = patience,
                                    [HEAD_RELAYS_OUTPUT] = given->relays_output ? "1" : "",
                                    [HEAD_FILE_MASK] = file_mask,
                                    [HEAD_WORKING_FOLDER] = given->working_folder};
    for (size_t i = 0; i < HEAD_WORDS; i++)
        CV_TRY(add(text, head[i]));
    for (char **variable = given->users_variables; *variable; variable++)
        if (strchr(*variable, '=') && !is_among(*variable, not_passed, CV_COUNT(not_passed)))
            CV_TRY(add(text, *variable));
    CV_TRY(add(text, ""));
    for (char **variable = given->own_variables; *variable; variable++)
        CV_TRY(add(text, *variable));
    CV_TRY(add(text, ""));
    for (char **word = given->program; *word; word++)
        CV_TRY(add(text, *word));
    return COVEY_OK;
}

covey_status orders_write(const orders *given, const char *control_folder, const char *shown)
{
    char path[CV_PATH_MAX];
    cv_bytes text = {0};
    CV_TRY(cv_path(path, "%s/" ORDERS_FILE, control_folder));
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot write in the folder", shown);
    covey_status status = compose(given, &text);
    CV_THEN(status, cv_write_at(fd, shown, text.data, text.count, 0));
    if (close(fd) != 0)
        CV_THEN(status, cv_fail_errno(COVEY_ERR_IO, "%s: cannot write in the folder", shown));
    free(text.data);
    return status;
}

/* Copies the words, and ends their list with NULL. */
static covey_status split(const cv_mapping *file, cv_arena *arena, char ***words, size_t *count)
{
    char *text;
    CV_TRY(CV_ARENA_NEW(arena, text, file->bytes + 1));
    CV_TRY(CV_ARENA_NEW(arena, *words, file->bytes + 1));
    memcpy(text, file->data, file->bytes);
    *count = 0;
    for (size_t at = 0; at < file->bytes; at += strlen(text + at) + 1)
        (*words)[(*count)++] = text + at;
    return COVEY_OK;
}

/* Ends the list at its first empty word, and returns what follows that. */
static char **end_list(char **list)
{
    while (*list && (*list)[0])
        list++;
    if (!*list)
        return list;
    *list = NULL;
    return list + 1;
}

covey_status orders_read(const char *control_folder, cv_arena *arena, orders *found)
{
    char path[CV_PATH_MAX];
    cv_mapping file;
    char **words;
    size_t count;
    CV_TRY(cv_path(path, "%s/" ORDERS_FILE, control_folder));
    if (cv_mapping_open(path, &file) != COVEY_OK)
        return cv_fail(COVEY_ERR_IO,
                       "cannot see the run folder (%s); put --out on a file system that every "
                       "host has at the same path",
                       covey_last_error());
    covey_status status = split(&file, arena, &words, &count);
    cv_mapping_close(&file);
    CV_TRY(status);
    if (count < HEAD_WORDS || strcmp(words[HEAD_PROTOCOL], PROTOCOL) != 0)
        return cv_fail(COVEY_ERR_MISMATCH, "has another version of Covey than the launcher; "
                                           "install the same one on every host");
    *found = (orders){.patience = (int)strtol(words[HEAD_PATIENCE], NULL, 10),
                      .relays_output = words[HEAD_RELAYS_OUTPUT][0] != '\0',
                      .file_mask = (mode_t)strtol(words[HEAD_FILE_MASK], NULL, 10),
                      .working_folder = words[HEAD_WORKING_FOLDER],
                      .users_variables = words + HEAD_WORDS};
    contact *launcher = &found->launcher;
    snprintf(launcher->local_name, sizeof launcher->local_name, "%s", words[HEAD_LOCAL_NAME]);
    snprintf(launcher->secret, sizeof launcher->secret, "%s", words[HEAD_SECRET]);
    snprintf(launcher->port, sizeof launcher->port, "%s", words[HEAD_PORT]);
    snprintf(launcher->addresses, sizeof launcher->addresses, "%s", words[HEAD_ADDRESSES]);
    found->own_variables = end_list(found->users_variables);
    found->program = end_list(found->own_variables);
    return found->program[0] ? COVEY_OK : cv_fail(COVEY_ERR_INPUT, "%s: truncated", path);
}

static void set_variable(const char *variable, bool replaces)
{
    size_t length = strcspn(variable, "=");
    char *name = strndup(variable, length);
    if (name && variable[length])
        setenv(name, variable + length + 1, replaces);
    else if (name)
        unsetenv(name);
    free(name);
}

covey_status orders_adopt(const orders *given)
{
    for (char **variable = given->users_variables; *variable; variable++)
        set_variable(*variable, !is_among(*variable, hosts_own, CV_COUNT(hosts_own)));
    for (char **variable = given->own_variables; *variable; variable++)
        set_variable(*variable, true);
    umask(given->file_mask);
    if (given->working_folder[0] && chdir(given->working_folder) != 0)
        return cv_fail_errno(COVEY_ERR_IO, "cannot enter the working folder %s",
                             given->working_folder);
    return COVEY_OK;
}
