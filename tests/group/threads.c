#include "group/threads.h"

#include <assert.h>

typedef struct held_message {
    int from;
    int to;
    int tag;
    cv_bytes bytes;
    struct held_message *next;
} held_message;

typedef struct batch {
    int tag;
    size_t count;
    covey_message receives[];
} batch;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    const char *names; /* by rank */
    int size;
    bool takes_shorter;
    bool is_broken;
    held_message *messages;
    int waiting; /* for an agreement */
    int forming; /* in `form_group` */
    uint32_t flags;
    uint32_t agreed_flags;
    int agreements;
    int groups;
    worker workers[MOST_WORKERS];
} world = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

int world_size(void)
{
    return world.size;
}

worker *worker_at(int rank)
{
    return &world.workers[world.names[rank] - 'a'];
}

void take_shorter(bool is_allowed)
{
    world.takes_shorter = is_allowed;
}

static covey_status unlock(covey_status status)
{
    pthread_cond_broadcast(&world.changed);
    pthread_mutex_unlock(&world.lock);
    return status;
}

static void drop_message(held_message **link)
{
    held_message *dropped = *link;
    *link = dropped->next;
    free(dropped->bytes.data);
    free(dropped);
}

static covey_status start(void *context, int tag, const covey_message *sends, size_t send_count,
                          const covey_message *receives, size_t receive_count, void **result)
{
    worker *self = context;
    batch *work = malloc(sizeof *work + receive_count * sizeof *receives);
    work->tag = tag;
    work->count = receive_count;
    for (size_t i = 0; i < receive_count; i++)
        work->receives[i] = receives[i];
    *result = work;
    pthread_mutex_lock(&world.lock);
    world.is_broken |= self->last_batch && --self->last_batch == 0;
    held_message **end = &world.messages;
    while (*end)
        end = &(*end)->next;
    for (size_t i = 0; i < send_count; i++, end = &(*end)->next) {
        *end = malloc(sizeof **end);
        **end = (held_message){.from = self->rank, .to = sends[i].peer, .tag = tag};
        cv_bytes_append(&(*end)->bytes, sends[i].data, sends[i].bytes);
    }
    return unlock(COVEY_OK);
}

static bool receive(const worker *self, int tag, const covey_message *message)
{
    for (held_message **link = &world.messages; *link; link = &(*link)->next) {
        if ((*link)->from == message->peer && (*link)->to == self->rank && (*link)->tag == tag) {
            size_t bytes = (*link)->bytes.count;
            assert(bytes == message->bytes || (world.takes_shorter && bytes < message->bytes));
            memcpy(message->data, (*link)->bytes.data, bytes);
            drop_message(link);
            return true;
        }
    }
    return false;
}

/* A planned failure comes only once all the others have moved on, to an agreement. */
static covey_status wait_for(void *context, void *handle, double seconds)
{
    worker *self = context;
    batch *work = handle;
    pthread_mutex_lock(&world.lock);
    while (self->fails_next_wait && world.waiting < world.size - 1)
        pthread_cond_wait(&world.changed, &world.lock);
    world.is_broken |= self->fails_next_wait;
    self->fails_next_wait = false;
    for (size_t i = 0; i < work->count; i++)
        while (!world.is_broken && !receive(self, work->tag, &work->receives[i]))
            pthread_cond_wait(&world.changed, &world.lock);
    free(work);
    return unlock(world.is_broken ? COVEY_ERR_WORKER_LOST : COVEY_OK);
}

static covey_status test(void *context, void *handle, bool *done)
{
    *done = true;
    return wait_for(context, handle, 0);
}

static covey_status agree(void *context, double seconds, uint32_t *flags)
{
    pthread_mutex_lock(&world.lock);
    int before = world.agreements;
    world.flags |= *flags;
    if (!world.is_broken && ++world.waiting == world.size) {
        world.agreed_flags = world.flags;
        world.flags = 0;
        world.waiting = 0;
        world.agreements++;
    }
    pthread_cond_broadcast(&world.changed);
    while (world.agreements == before && !world.is_broken)
        pthread_cond_wait(&world.changed, &world.lock);
    *flags = world.agreed_flags;
    return unlock(world.agreements == before ? COVEY_ERR_WORKER_LOST : COVEY_OK);
}

/* Waits for all the workers that the world names. */
static covey_status form_group(void *context, double seconds, int *rank, int *workers)
{
    worker *self = context;
    pthread_mutex_lock(&world.lock);
    int before = world.groups;
    if (++world.forming == world.size) {
        while (world.messages)
            drop_message(&world.messages);
        world.is_broken = false;
        world.forming = world.waiting = 0;
        world.flags = 0;
        world.groups++;
    }
    while (world.groups == before)
        pthread_cond_wait(&world.changed, &world.lock);
    *rank = self->rank = (int)(strchr(world.names, self->name) - world.names);
    *workers = world.size;
    return unlock(COVEY_OK);
}

static covey_status join_or_recover(worker *self)
{
    if (self->group) {
        if (covey_group_agree(self->group, &(uint32_t){0}) != COVEY_ERR_WORKER_LOST)
            return cv_fail(COVEY_ERR_MISMATCH, "the group should have failed");
        return covey_group_recover(self->group);
    }
    covey_backend backend = {.size = sizeof backend,
                             .context = self,
                             .start = start,
                             .test = test,
                             .wait = wait_for,
                             .agree = agree,
                             .shrink = form_group,
                             .takes_shorter = world.takes_shorter};
    covey_group_options options = COVEY_GROUP_OPTIONS_INIT;
    options.backend = &backend;
    options.threads = 1;
    CV_TRY(form_group(self, 0, &backend.rank, &backend.workers));
    return covey_group_create(&options, &self->group);
}

static void *run_task(void *context)
{
    worker *self = context;
    self->failure = (cv_failure){0};
    cv_failure_keep(&self->failure, self->task(self));
    return NULL;
}

void on_all(covey_status (*task)(worker *self), covey_status expected, const char *text)
{
    pthread_t threads[MOST_WORKERS];
    int size = world.size;
    for (int rank = 0; rank < size; rank++) {
        worker_at(rank)->task = task;
        assert_ok(cv_thread_start(run_task, worker_at(rank), &threads[rank]));
    }
    for (int rank = 0; rank < size; rank++)
        pthread_join(threads[rank], NULL);
    for (int rank = 0; rank < size; rank++)
        assert_fails(cv_failure_raise(&worker_at(rank)->failure), expected, text);
}

void change_to(const char *names)
{
    world.names = names;
    world.size = (int)strlen(names);
    world.is_broken = true;
    for (int rank = 0; rank < world.size; rank++)
        worker_at(rank)->name = names[rank];
    on_all(join_or_recover, COVEY_OK, "");
}

int end_world(void **unused)
{
    for (worker *self = world.workers; self < world.workers + MOST_WORKERS; self++) {
        covey_group_destroy(self->group);
        *self = (worker){0};
    }
    return 0;
}
