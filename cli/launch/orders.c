/* The file is words that each end with a zero byte: a head, and then the program. */
#include "launch/orders.h"

#include "base/base.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define ORDERS_FILE "orders"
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
    HEAD_OUTLIVES_WORKER,
    HEAD_FILE_MASK,
    HEAD_WORKING_FOLDER,
    HEAD_WORDS
};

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
                                    [HEAD_OUTLIVES_WORKER] = given->outlives_worker ? "1" : "",
                                    [HEAD_FILE_MASK] = file_mask,
                                    [HEAD_WORKING_FOLDER] = given->working_folder};
    for (size_t i = 0; i < HEAD_WORDS; i++)
        CV_TRY(add(text, head[i]));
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
                      .outlives_worker = words[HEAD_OUTLIVES_WORKER][0] != '\0',
                      .file_mask = (mode_t)strtol(words[HEAD_FILE_MASK], NULL, 10),
                      .working_folder = words[HEAD_WORKING_FOLDER],
                      .program = words + HEAD_WORDS};
    contact *launcher = &found->launcher;
    snprintf(launcher->local_name, sizeof launcher->local_name, "%s", words[HEAD_LOCAL_NAME]);
    snprintf(launcher->secret, sizeof launcher->secret, "%s", words[HEAD_SECRET]);
    snprintf(launcher->port, sizeof launcher->port, "%s", words[HEAD_PORT]);
    snprintf(launcher->addresses, sizeof launcher->addresses, "%s", words[HEAD_ADDRESSES]);
    return found->program[0] ? COVEY_OK : cv_fail(COVEY_ERR_INPUT, "%s: truncated", path);
}
