#include "launch/discovery.h"

#include "console.h"
#include "launch/children.h"

#include "io/io.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define INTERVAL_SECONDS 1.0
#define MOST_SECONDS 60.0
#define MOST_BYTES (16 << 20)

/* As for horovodrun, a text that names no file is a command for the shell. */
static void become_script(const discovery *self)
{
    dup2(self->listing, STDOUT_FILENO);
    if (cv_path_exists(self->script))
        execl("/bin/sh", "sh", "-c", strchr(self->script, '/') ? "exec \"$0\"" : "exec \"./$0\"",
              self->script, NULL);
    else
        execl("/bin/sh", "sh", "-c", self->script, NULL);
    _exit(EXIT_FAILED);
}

static covey_status start(discovery *self)
{
    self->started_at = cv_now();
    self->listing = memfd_create("hosts", MFD_CLOEXEC);
    pid_t child = self->listing < 0 ? -1 : child_start();
    if (child == 0)
        become_script(self);
    if (child > 0) {
        self->child = child;
        return COVEY_OK;
    }
    cv_set_system_error("%s: cannot run the script", self->script);
    cv_close(&self->listing);
    return COVEY_ERR_IO;
}

/* The known hosts are named first, so a name's number is its place in their list. */
static covey_status merge(const discovery *self, const host_list *listed, host_list *hosts,
                          bool *has_taken_away)
{
    cv_names names = {0};
    cv_int64s slots = {0};
    uint32_t number;
    covey_status status = CV_RESIZE(slots, hosts->count + listed->count);
    for (size_t i = 0; status == COVEY_OK && i < slots.count; i++)
        slots.data[i] = 0;
    for (size_t i = 0; i < hosts->count; i++)
        CV_THEN(status, cv_names_add(&names, hosts->data[i].name, &number));
    for (const host *at = listed->data; status == COVEY_OK && at < listed->data + listed->count;
         at++) {
        status = cv_names_add(&names, at->name, &number);
        if (status == COVEY_OK && number == hosts->count)
            status = hosts_add(hosts, at->name, 0, at->extras);
        if (status == COVEY_OK)
            slots.data[number] = at->slots ? at->slots : self->default_slots;
    }
    for (size_t i = 0; status == COVEY_OK && i < hosts->count; i++) {
        host *one = &hosts->data[i];
        *has_taken_away |= one->has_served && slots.data[i] < one->slots;
        one->is_lost = slots.data[i] == 0 || (one->is_lost && !one->is_withdrawn);
        one->is_withdrawn = slots.data[i] == 0;
        one->slots = slots.data[i];
    }
    cv_names_free(&names);
    free(slots.data);
    return status;
}

static covey_status take_answer(discovery *self, int outcome, host_list *hosts,
                                bool *has_taken_away)
{
    char path[32];
    host_list listed = {0};
    if (outcome != 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "%s: the discovery script ended with %s %d",
                       self->script, WIFEXITED(outcome) ? "code" : "signal",
                       WIFEXITED(outcome) ? WEXITSTATUS(outcome) : WTERMSIG(outcome));
    snprintf(path, sizeof path, "/proc/self/fd/%d", self->listing);
    bool is_empty = lseek(self->listing, 0, SEEK_END) == 0;
    covey_status status = is_empty ? COVEY_OK : hosts_read_listing(path, self->script, &listed);
    CV_THEN(status, merge(self, &listed, hosts, has_taken_away));
    self->has_answered |= status == COVEY_OK;
    hosts_free(&listed);
    return status;
}

covey_status discovery_follow(discovery *self, host_list *hosts, bool *has_taken_away)
{
    int outcome = 0;
    struct stat printed = {0};
    if (!self->child)
        return self->started_at == 0 || cv_now() - self->started_at >= INTERVAL_SECONDS
                   ? start(self)
                   : COVEY_OK;
    bool is_running = child_is_running(self->child, &outcome);
    fstat(self->listing, &printed);
    covey_status status;
    if (printed.st_size > MOST_BYTES)
        status = cv_fail(COVEY_ERR_INPUT, "%s: the discovery script may print at most %d MiB",
                         self->script, MOST_BYTES >> 20);
    else if (!is_running)
        status = take_answer(self, outcome, hosts, has_taken_away);
    else if (cv_now() - self->started_at > MOST_SECONDS)
        status = cv_fail(COVEY_ERR_INPUT, "%s: the discovery script did not end in %g seconds",
                         self->script, MOST_SECONDS);
    else
        return COVEY_OK;
    discovery_close(self);
    return status;
}

void discovery_close(discovery *self)
{
    if (self->child)
        cv_close(&self->listing);
    child_discard(&self->child, 0);
}
