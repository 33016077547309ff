/* The file has the protocol's name and the head. Then come the working folder and the program's
 * words, each ended by a zero byte. */
#include "launch/orders.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define ORDERS_FILE "orders"
/* It changes whenever this file or the messages do. */
#define PROTOCOL "covey orders 4"
#define WORDS_START (sizeof PROTOCOL + sizeof(orders_head))

static covey_status compose(const orders *given, cv_bytes *text)
{
    CV_TRY(cv_bytes_append(text, PROTOCOL, sizeof PROTOCOL));
    CV_TRY(cv_bytes_append(text, &given->head, sizeof given->head));
    CV_TRY(cv_bytes_append(text, given->working_folder, strlen(given->working_folder) + 1));
    for (char **word = given->program; *word; word++)
        CV_TRY(cv_bytes_append(text, *word, strlen(*word) + 1));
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

static covey_status parse(const char *path, cv_mapping file, cv_arena *arena, orders *found)
{
    char *text;
    char **words;
    if (file.bytes < WORDS_START || memcmp(file.data, PROTOCOL, sizeof PROTOCOL) != 0)
        return cv_fail(COVEY_ERR_MISMATCH, "has another version of Covey than the launcher; "
                                           "install the same one on every host");
    CV_TRY(CV_ARENA_NEW(arena, text, file.bytes + 1));
    CV_TRY(CV_ARENA_NEW(arena, words, file.bytes));
    memcpy(text, file.data, file.bytes);
    for (size_t at = WORDS_START, count = 0; at < file.bytes; at += strlen(text + at) + 1)
        words[count++] = text + at;
    *found = (orders){.working_folder = words[0], .program = words + 1};
    memcpy(&found->head, text + sizeof PROTOCOL, sizeof found->head);
    return found->program[0] ? COVEY_OK : cv_fail(COVEY_ERR_INPUT, "%s: truncated", path);
}

bool orders_are_written(const char *control_folder)
{
    char path[CV_PATH_MAX];
    struct stat file;
    return cv_path(path, "%s/" ORDERS_FILE, control_folder) == COVEY_OK && stat(path, &file) == 0 &&
           (size_t)file.st_size > WORDS_START;
}

covey_status orders_read(const char *control_folder, cv_arena *arena, orders *found)
{
    char path[CV_PATH_MAX];
    cv_mapping file;
    CV_TRY(cv_path(path, "%s/" ORDERS_FILE, control_folder));
    if (cv_mapping_open(path, &file) != COVEY_OK)
        return cv_fail(COVEY_ERR_IO,
                       "cannot see the run folder (%s); put --out on a file system that every "
                       "host has at the same path",
                       covey_last_error());
    covey_status status = parse(path, file, arena, found);
    cv_mapping_close(&file);
    return status;
}
