/* Takes the place of the MPI plug-in, and makes each message and agreement a point of the plan.
 * Under the stand-in for mpirun the bytes travel by transport.c, and otherwise by the real plug-in.
 * A planned failure is what a backend gives when its deadline passes. */
#include "plan.h"
#include "transport.h"

#include "base/clock.h"
#include "group/mpi_backend.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *real_plugin;
static covey_backend inner;
static bool has_failed;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
EXPORTED void *dlopen(const char *path, int flags)
{
    void *(*real)(const char *, int);
    void *symbol = dlsym(RTLD_NEXT, "dlopen");
    memcpy(&real, &symbol, sizeof real);
    if (!path || strcmp(basename(path), CV_MPI_PLUGIN) != 0 || (flags & RTLD_NOLOAD))
        return real(path, flags);
    if (!getenv(ENV_TRANSPORT))
        real_plugin = real(path, flags);
    return real(NULL, flags);
}

static int count_active_threads(void)
{
    int active = 0;
    DIR *threads = opendir("/proc/self/task");
    for (const struct dirent *thread; threads && (thread = readdir(threads));) {
        char path[PATH_MAX];
        char state = 'S';
        snprintf(path, sizeof path, "/proc/self/task/%s/stat", thread->d_name);
        FILE *file = thread->d_name[0] != '.' ? fopen(path, "re") : NULL;
        if (file && fscanf(file, "%*d (%*[^)]) %c", &state) == 1)
            active += state == 'R' || state == 'D';
        if (file)
            fclose(file);
    }
    if (threads)
        closedir(threads);
    return active;
}

/* Whether a checkpoint is on disk by the next commit decides which messages follow. So the other
 * threads get to finish their work first, and every run passes the same points. It looks twice,
 * since one thread may wake another and fall asleep during a look. */
static void await_other_threads(void)
{
    for (int quiet_looks = 0; quiet_looks < 2;) {
        quiet_looks = count_active_threads() > 1 ? 0 : quiet_looks + 1;
        if (quiet_looks == 0)
            cv_sleep(1e-4);
    }
}

static covey_status fail_by_plan(void)
{
    has_failed = true;
    return COVEY_ERR_RESTART;
}

static covey_status start(void *context, int tag, const covey_message *sends, size_t send_count,
                          const covey_message *receives, size_t receive_count, void **batch)
{
    await_other_threads();
    for (size_t i = 0; i < send_count; i++) {
        char what[64];
        snprintf(what, sizeof what, "%zu bytes to %d", sends[i].bytes, sends[i].peer);
        fault_action action = plan_count(POINT_MESSAGE, "send", what);
        if (action != FAULT_KILL && action != FAULT_FAIL) {
            plan_act(action);
            continue;
        }
        /* Some peers have their messages of this batch, and the others never get theirs. */
        inner.start(context, tag, sends, i, NULL, 0, batch);
        plan_act(action);
        return fail_by_plan();
    }
    return inner.start(context, tag, sends, send_count, receives, receive_count, batch);
}

static covey_status agree(void *context, double seconds, uint32_t *flags)
{
    await_other_threads();
    if (plan_act(plan_count(POINT_AGREEMENT, "agree", "")))
        return fail_by_plan();
    covey_status status = inner.agree(context, seconds, flags);
    if (status == COVEY_OK && plan_act(plan_count(POINT_AGREED, "agreed", "")))
        return fail_by_plan();
    return status;
}

static covey_status shrink(void *context, double seconds, int *rank, int *workers)
{
    if (plan_act(plan_count(POINT_REGROUP, "regroup", "")))
        return fail_by_plan();
    return inner.shrink(context, seconds, rank, workers);
}

static const char *error_text(void *context)
{
    return has_failed ? "a planned failure" : inner.error(context);
}

covey_status covey_mpi_backend_create(bool may_shrink, bool (*should_give_up)(void),
                                      covey_backend *backend)
{
    cv_mpi_create_fn *create = transport_create;
    void *symbol = real_plugin ? dlsym(real_plugin, "covey_mpi_backend_create") : NULL;
    if (symbol)
        memcpy(&create, &symbol, sizeof create);
    covey_status status = create(may_shrink, should_give_up, &inner);
    *backend = inner;
    backend->start = start;
    backend->agree = agree;
    backend->shrink = inner.shrink ? shrink : NULL;
    backend->error = error_text;
    return status;
}
