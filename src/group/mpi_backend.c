#include "group/mpi_backend.h"

#include "base/base.h"

#include <dlfcn.h>
#include <mpi.h>
#include <sched.h>
#include <unistd.h>
#if COVEY_HAVE_ULFM
#include <mpi-ext.h>
#endif

/* MPI counts are ints, so a longer message travels in pieces. */
#define PIECE_BYTES ((size_t)1 << 30)
/* A wait polls for this long, and then naps between polls so that it stops costing a core. */
#define POLL_SECONDS 0.02
#define NAP_SECONDS 50e-6
/* How long requests get to end after a revoke. */
#define DRAIN_SECONDS 2.0

typedef struct batch {
    struct batch *next_spare;
    int capacity;
    int count;
    int ended;
    MPI_Request requests[];
} batch;

typedef struct context {
    MPI_Comm comm;
    bool started_mpi;
    bool may_shrink;
    bool (*should_give_up)(void);
    bool agreement_failed;
    int flags; /* an abandoned agreement may still write here, so it is not on the stack */
    int merged_flags;
    batch *spare;
    char error[MPI_MAX_ERROR_STRING + 64];
} context;

/* Returns false once `seconds` have passed since `began`, or there is no use in waiting. */
static bool idle(const context *self, double began, double seconds)
{
    double waited = cv_now() - began;
    if (waited > POLL_SECONDS)
        cv_sleep(NAP_SECONDS);
    else
        sched_yield();
    return waited < seconds && !(waited > POLL_SECONDS && self->should_give_up());
}

static covey_status describe(context *self, int code)
{
    int length;
    MPI_Error_string(code, self->error, &length);
    return self->may_shrink ? COVEY_ERR_WORKER_LOST : COVEY_ERR_RESTART;
}

static covey_status time_out(context *self, double seconds)
{
    if (self->should_give_up())
        snprintf(self->error, sizeof self->error, "a worker is lost, and the run restarts");
    else
        snprintf(self->error, sizeof self->error, "no answer in %g seconds", seconds);
    return COVEY_ERR_RESTART;
}

static void recycle(context *self, batch *work)
{
    work->next_spare = self->spare;
    self->spare = work;
}

/* Ends a batch that met an error. Its buffers go back to the caller, so recovering in place is safe
 * only if MPI has let go of every one. */
static covey_status abandon(context *self, batch *work, int code)
{
    covey_status status = describe(self, code);
#if COVEY_HAVE_ULFM
    if (self->may_shrink)
        MPIX_Comm_revoke(self->comm);
#endif
    double began = cv_now();
    for (int i = 0; i < work->count && status == COVEY_ERR_WORKER_LOST; i++) {
        while (work->requests[i] != MPI_REQUEST_NULL && status == COVEY_ERR_WORKER_LOST) {
            int done = 0;
            bool failed = MPI_Test(&work->requests[i], &done, MPI_STATUS_IGNORE) != MPI_SUCCESS;
            if (done || failed)
                break;
            if (!idle(self, began, DRAIN_SECONDS))
                status = time_out(self, DRAIN_SECONDS);
        }
    }
    recycle(self, work);
    return status;
}

static batch *take_batch(context *self, int capacity)
{
    batch *work = self->spare;
    if (work)
        self->spare = work->next_spare;
    if (!work || work->capacity < capacity) {
        free(work);
        work = malloc(sizeof *work + (size_t)capacity * sizeof(MPI_Request));
        if (!work)
            return NULL;
        work->capacity = capacity;
    }
    work->count = 0;
    work->ended = 0;
    return work;
}

static int count_pieces(const covey_message *messages, size_t count)
{
    size_t pieces = 0;
    for (size_t i = 0; i < count; i++)
        pieces += (messages[i].bytes + PIECE_BYTES - 1) / PIECE_BYTES;
    return (int)pieces;
}

static int post(context *self, batch *work, int tag, const covey_message *message, bool send)
{
    int code = MPI_SUCCESS;
    for (size_t at = 0; at < message->bytes && code == MPI_SUCCESS; at += PIECE_BYTES) {
        char *data = (char *)message->data + at;
        int bytes = (int)(message->bytes - at < PIECE_BYTES ? message->bytes - at : PIECE_BYTES);
        MPI_Request *request = &work->requests[work->count];
        code = send ? MPI_Isend(data, bytes, MPI_BYTE, message->peer, tag, self->comm, request)
                    : MPI_Irecv(data, bytes, MPI_BYTE, message->peer, tag, self->comm, request);
        work->count += code == MPI_SUCCESS;
    }
    return code;
}

static covey_status start(void *opaque, int tag, const covey_message *sends, size_t send_count,
                          const covey_message *receives, size_t receive_count, void **result)
{
    context *self = opaque;
    batch *work =
        take_batch(self, count_pieces(sends, send_count) + count_pieces(receives, receive_count));
    if (!work) {
        snprintf(self->error, sizeof self->error, "out of memory");
        return COVEY_ERR_MEMORY;
    }
    int code = MPI_SUCCESS;
    /* Sends are posted first. Posting a receive can start the peer's long message, and the
     * handshake for ours would then wait behind it, so the two directions would not overlap. */
    for (size_t i = 0; i < send_count && code == MPI_SUCCESS; i++)
        code = post(self, work, tag, &sends[i], true);
    for (size_t i = 0; i < receive_count && code == MPI_SUCCESS; i++)
        code = post(self, work, tag, &receives[i], false);
    if (code != MPI_SUCCESS)
        return abandon(self, work, code);
    *result = work;
    return COVEY_OK;
}

/* One request at a time: when MPI_Testany meets an error, Open MPI also frees the other requests
 * that a revoke has marked, and aborts the job once such a send ends. Waiting in order loses
 * nothing, since whichever worker is waiting on the lost one revokes. */
static covey_status test(void *opaque, void *handle, bool *done)
{
    batch *work = handle;
    for (; work->ended < work->count; work->ended++) {
        int ended = 0;
        int code = MPI_Test(&work->requests[work->ended], &ended, MPI_STATUS_IGNORE);
        if (code != MPI_SUCCESS)
            return abandon(opaque, work, code);
        if (!ended)
            break;
    }
    *done = work->ended == work->count;
    if (*done)
        recycle(opaque, work);
    return COVEY_OK;
}

static covey_status wait_for(void *opaque, void *handle, double seconds)
{
    double began = cv_now();
    for (;;) {
        bool done = false;
        covey_status status = test(opaque, handle, &done);
        if (status != COVEY_OK || done)
            return status;
        if (!idle(opaque, began, seconds)) {
            recycle(opaque, handle);
            return time_out(opaque, seconds);
        }
    }
}

static covey_status agree(void *opaque, double seconds, uint32_t *flags)
{
    context *self = opaque;
    MPI_Request request;
    int code;
    /* ULFM's agreement ANDs, so the flags travel inverted. */
    self->flags = (int)~*flags;
#if COVEY_HAVE_ULFM
    self->merged_flags = self->flags;
    if (self->may_shrink)
        code = MPIX_Comm_iagree(self->comm, &self->merged_flags, &request);
    else
#endif
        code = MPI_Iallreduce(&self->flags, &self->merged_flags, 1, MPI_INT, MPI_BAND, self->comm,
                              &request);
    double began = cv_now();
    for (int done = 0; code == MPI_SUCCESS && !done;) {
        code = MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        if (code == MPI_SUCCESS && !done && !idle(self, began, seconds))
            return time_out(self, seconds);
    }
    self->agreement_failed = code != MPI_SUCCESS;
    if (self->agreement_failed)
        return describe(self, code);
    *flags = ~(uint32_t)self->merged_flags;
    return COVEY_OK;
}

#if COVEY_HAVE_ULFM
/* A revoke does not interrupt an agreement, so a worker that failed elsewhere must still join the
 * one that others may be waiting in. This flag, which callers never use, fails it for everyone. */
#define FLAG_RECOVERING (UINT32_C(1) << 31)

static covey_status agree_unless_recovering(void *opaque, double seconds, uint32_t *flags)
{
    context *self = opaque;
    uint32_t merged = *flags & ~FLAG_RECOVERING;
    covey_status status = agree(self, seconds, &merged);
    if (status == COVEY_OK && (merged & FLAG_RECOVERING)) {
        self->agreement_failed = true;
        return describe(self, MPIX_ERR_REVOKED);
    }
    if (status == COVEY_OK)
        *flags = merged;
    return status;
}

static covey_status shrink(void *opaque, double seconds, int *rank, int *workers)
{
    context *self = opaque;
    uint32_t flags = FLAG_RECOVERING;
    if (!self->agreement_failed && agree(self, seconds, &flags) == COVEY_ERR_RESTART)
        return COVEY_ERR_RESTART;
    self->agreement_failed = false;
    /* Open MPI 5.0 has no shrink with a deadline; the launcher's watchdog is this call's. The old
     * communicator is kept, because freeing one that has lost a member can block. */
    MPI_Comm survivors;
    int code = MPIX_Comm_shrink(self->comm, &survivors);
    if (code != MPI_SUCCESS) {
        describe(self, code);
        return COVEY_ERR_RESTART;
    }
    self->comm = survivors;
    MPI_Comm_set_errhandler(self->comm, MPI_ERRORS_RETURN);
    MPI_Comm_rank(self->comm, rank);
    MPI_Comm_size(self->comm, workers);
    return COVEY_OK;
}
#endif

static covey_status finish(void *opaque)
{
    context *self = opaque;
    /* A program's own binding, such as mpi4py, ends MPI before the process's exit handlers run. */
    int has_ended = 0;
    MPI_Finalized(&has_ended);
    if (has_ended)
        return COVEY_OK;
    if (self->started_mpi)
        MPI_Finalize();
    else
        MPI_Comm_free(&self->comm);
    return COVEY_OK;
}

static void destroy(void *opaque)
{
    context *self = opaque;
    while (self->spare) {
        batch *work = self->spare;
        self->spare = work->next_spare;
        free(work);
    }
    free(self);
}

static const char *error_text(void *opaque)
{
    return ((context *)opaque)->error;
}

static const char *plugin_path(void)
{
    static const char anchor = 0;
    Dl_info info;
    return dladdr(&anchor, &info) ? info.dli_fname : "";
}

/* Whether this plug-in's MPI is in the bundle beside it, and the bundle's path. */
static bool find_bundled_mpi(char *home)
{
    const char *plugin = plugin_path();
    int folder = (int)(basename(plugin) - plugin);
    char mpirun[CV_PATH_MAX];
    snprintf(home, CV_PATH_MAX, "%.*s" CV_BUNDLE, folder, plugin);
    snprintf(mpirun, sizeof mpirun, "%s/" CV_BUNDLE_MPIRUN, home);
    return access(mpirun, F_OK) == 0;
}

/* A bundled Open MPI learns from these variables where its files are, whoever started the process.
 * They are set only while it starts, since they would mislead any other MPI of the program's. */
static bool start_mpi(void)
{
    static const char *const names[] = {"OPAL_PREFIX", "PMIX_PREFIX", "PRTE_PREFIX"};
    char *before[CV_COUNT(names)];
    char home[CV_PATH_MAX];
    bool is_bundled = find_bundled_mpi(home);
    /* The modules of some other MPIs need their library's symbols to be global. */
    if (!is_bundled)
        dlopen(plugin_path(), RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
    size_t count = is_bundled ? CV_COUNT(names) : 0;
    for (size_t i = 0; i < count; i++) {
        const char *value = getenv(names[i]);
        before[i] = value ? strdup(value) : NULL;
        setenv(names[i], home, 1);
    }
    int provided;
    int code = MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
    for (size_t i = 0; i < count; i++) {
        if (before[i])
            setenv(names[i], before[i], 1);
        else
            unsetenv(names[i]);
        free(before[i]);
    }
    return code == MPI_SUCCESS;
}

static bool join(context *self)
{
    int running = 0;
    MPI_Initialized(&running);
    self->started_mpi = !running;
    if (running)
        return MPI_Comm_dup(MPI_COMM_WORLD, &self->comm) == MPI_SUCCESS;
    /* With MPI to itself the group needs no duplicate, whose making could meet a lost worker. */
    self->comm = MPI_COMM_WORLD;
    return start_mpi();
}

covey_status covey_mpi_backend_create(bool may_shrink, bool (*should_give_up)(void),
                                      covey_backend *backend)
{
    context *self = calloc(1, sizeof *self);
    if (!self)
        return COVEY_ERR_MEMORY;
    if (!join(self)) {
        free(self);
        return COVEY_ERR_RESTART;
    }
    self->should_give_up = should_give_up;
    self->may_shrink = COVEY_HAVE_ULFM && may_shrink;
    MPI_Comm_set_errhandler(self->comm, MPI_ERRORS_RETURN);
    if (self->may_shrink) {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    }
    *backend = (covey_backend){.size = sizeof *backend,
                               .context = self,
                               .start = start,
                               .test = test,
                               .wait = wait_for,
                               .agree = agree,
                               .finish = finish,
                               .destroy = destroy,
                               .error = error_text,
                               .takes_shorter = true};
#if COVEY_HAVE_ULFM
    if (self->may_shrink) {
        backend->agree = agree_unless_recovering;
        backend->shrink = shrink;
    }
#endif
    MPI_Comm_rank(self->comm, &backend->rank);
    MPI_Comm_size(self->comm, &backend->workers);
    return COVEY_OK;
}
