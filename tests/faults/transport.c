#include "transport.h"

#include "base/clock.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define INBOX_BYTES ((size_t)64 << 20)

typedef struct envelope {
    int generation;
    int from;
    int tag;
    size_t bytes;
} envelope;

/* How far a worker has got with one group. */
typedef struct progress {
    long agreements;
    uint32_t flags[2]; /* by the agreement's parity, since a peer is at most one ahead */
    bool has_failed;
    bool is_regrouping;
} progress;

typedef struct worker {
    sem_t news;
    bool is_gone;
    progress in_generation[MOST_WORKERS];
    size_t used;
    char inbox[INBOX_BYTES]; /* envelopes, each followed by its message */
} worker;

/* A worker may be killed while it holds the lock, so each change takes effect by its last store. */
static struct {
    pthread_mutex_t lock;
    int count;
    worker workers[MOST_WORKERS];
} * shared;

/* A message that has arrived, or a receive that waits for one. */
typedef struct message {
    envelope envelope;
    void *data;
    struct batch *batch;
    struct message *next;
} message;

typedef struct batch {
    size_t missing;
} batch;

static struct {
    worker *own;
    int first_rank;
    int generation;
    int count;
    int members[MOST_WORKERS]; /* their first ranks, by their present ones */
    covey_status loss;
    bool (*should_give_up)(void);
    message *arrived;
    message *awaited;
} self;

static void lock(void)
{
    if (pthread_mutex_lock(&shared->lock) == EOWNERDEAD)
        pthread_mutex_consistent(&shared->lock);
}

static void unlock(void)
{
    pthread_mutex_unlock(&shared->lock);
}

static void wake_all(void)
{
    for (int w = 0; w < shared->count; w++)
        sem_post(&shared->workers[w].news);
}

static void map_shared(int fd)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
    assert(shared != MAP_FAILED);
}

void transport_open(int workers)
{
    char number[16];
    int fd = memfd_create("transport", 0);
    if (workers > MOST_WORKERS || ftruncate(fd, sizeof *shared) != 0)
        abort();
    map_shared(fd);
    snprintf(number, sizeof number, "%d", fd);
    setenv(ENV_TRANSPORT, number, 1);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&shared->lock, &attributes);
    shared->count = workers;
    for (int w = 0; w < workers; w++)
        sem_init(&shared->workers[w].news, 1, 0);
}

void transport_note_end(int rank)
{
    lock();
    shared->workers[rank].is_gone = true;
    unlock();
    wake_all();
}

static progress *progress_of(int first_rank)
{
    return &shared->workers[first_rank].in_generation[self.generation];
}

static bool is_out(int first_rank)
{
    return shared->workers[first_rank].is_gone || progress_of(first_rank)->has_failed;
}

static covey_status fail(void)
{
    progress_of(self.first_rank)->has_failed = true;
    wake_all();
    return self.loss;
}

/* Called with the lock held. Returns false once there is no use in waiting. */
static bool await_news(double deadline)
{
    double until = cv_unix_time() + 0.01;
    struct timespec time = {.tv_sec = (time_t)until};
    time.tv_nsec = (long)((until - (double)time.tv_sec) * 1e9);
    unlock();
    bool is_in_vain = sem_timedwait(&self.own->news, &time) != 0 && self.should_give_up();
    lock();
    return !is_in_vain && cv_now() < deadline;
}

static void append(message **list, message added)
{
    while (*list)
        list = &(*list)->next;
    *list = malloc(sizeof added);
    assert(*list);
    **list = added;
}

static void drop(message **link)
{
    message *dropped = *link;
    *link = dropped->next;
    if (!dropped->batch)
        free(dropped->data);
    free(dropped);
}

static void empty_inbox(void)
{
    for (size_t at = 0; at < self.own->used;) {
        envelope found;
        memcpy(&found, self.own->inbox + at, sizeof found);
        void *data = malloc(found.bytes);
        assert(data);
        memcpy(data, self.own->inbox + at + sizeof found, found.bytes);
        append(&self.arrived, (message){.envelope = found, .data = data});
        at += sizeof found + found.bytes;
    }
    self.own->used = 0;
}

/* Completes the receive with the oldest message that matches it, if there is one. */
static bool deliver(const message *receive)
{
    const envelope *wanted = &receive->envelope;
    for (message **link = &self.arrived; *link; link = &(*link)->next) {
        const envelope *found = &(*link)->envelope;
        if (found->generation != wanted->generation || found->from != wanted->from ||
            found->tag != wanted->tag)
            continue;
        assert(found->bytes <= wanted->bytes);
        memcpy(receive->data, (*link)->data, found->bytes);
        receive->batch->missing--;
        drop(link);
        return true;
    }
    return false;
}

/* Called with the lock held. A batch that is done or has failed is freed. */
static covey_status advance(batch *work, bool *done)
{
    bool is_hopeless = is_out(self.first_rank);
    empty_inbox();
    for (message **link = &self.awaited; *link;) {
        if (deliver(*link)) {
            drop(link);
            continue;
        }
        is_hopeless |= (*link)->batch == work && is_out((*link)->envelope.from);
        link = &(*link)->next;
    }
    *done = is_hopeless || work->missing == 0;
    if (!*done)
        return COVEY_OK;
    for (message **link = &self.awaited; *link;) {
        if ((*link)->batch == work)
            drop(link);
        else
            link = &(*link)->next;
    }
    free(work);
    return is_hopeless ? fail() : COVEY_OK;
}

static covey_status start(void *context, int tag, const covey_message *sends, size_t send_count,
                          const covey_message *receives, size_t receive_count, void **result)
{
    batch *work = malloc(sizeof *work);
    assert(work);
    work->missing = receive_count;
    envelope head = {.generation = self.generation, .from = self.first_rank, .tag = tag};
    lock();
    for (size_t i = 0; i < send_count; i++) {
        worker *peer = &shared->workers[self.members[sends[i].peer]];
        head.bytes = sends[i].bytes;
        assert(peer->used + sizeof head + head.bytes <= INBOX_BYTES);
        memcpy(peer->inbox + peer->used, &head, sizeof head);
        memcpy(peer->inbox + peer->used + sizeof head, sends[i].data, head.bytes);
        peer->used += sizeof head + head.bytes;
        sem_post(&peer->news);
    }
    unlock();
    for (size_t i = 0; i < receive_count; i++) {
        head.from = self.members[receives[i].peer];
        head.bytes = receives[i].bytes;
        append(&self.awaited, (message){.envelope = head, .data = receives[i].data, .batch = work});
    }
    *result = work;
    return COVEY_OK;
}

static covey_status test(void *context, void *work, bool *done)
{
    lock();
    covey_status status = advance(work, done);
    unlock();
    return status;
}

static covey_status wait_for(void *context, void *work, double seconds)
{
    double deadline = cv_now() + seconds;
    bool done;
    lock();
    covey_status status = advance(work, &done);
    while (!done && await_news(deadline))
        status = advance(work, &done);
    if (!done) {
        fail();
        advance(work, &done);
        status = COVEY_ERR_RESTART;
    }
    unlock();
    return status;
}

/* A worker's part counts even if it has died since, so all survivors get the same answer. */
static covey_status agree(void *context, double seconds, uint32_t *flags)
{
    double deadline = cv_now() + seconds;
    uint32_t merged = 0;
    covey_status status = COVEY_OK;
    lock();
    progress *own = progress_of(self.first_rank);
    long number = own->agreements;
    own->flags[number % 2] = *flags;
    __atomic_store_n(&own->agreements, number + 1, __ATOMIC_RELEASE);
    wake_all();
    for (int rank = 0; status == COVEY_OK && rank < self.count; rank++) {
        const progress *peer = progress_of(self.members[rank]);
        while (status == COVEY_OK && peer->agreements <= number) {
            if (is_out(self.members[rank]))
                status = fail();
            else if (!await_news(deadline))
                status = COVEY_ERR_RESTART;
        }
        merged |= peer->flags[number % 2];
    }
    unlock();
    if (status == COVEY_OK)
        *flags = merged;
    return status;
}

static covey_status shrink(void *context, double seconds, int *rank, int *workers)
{
    double deadline = cv_now() + seconds;
    covey_status status = COVEY_OK;
    int kept = 0;
    lock();
    progress_of(self.first_rank)->is_regrouping = true;
    fail();
    for (int i = 0; status == COVEY_OK && i < self.count; i++) {
        int member = self.members[i];
        while (status == COVEY_OK && !progress_of(member)->is_regrouping &&
               !shared->workers[member].is_gone)
            status = await_news(deadline) ? COVEY_OK : COVEY_ERR_RESTART;
        if (member == self.first_rank)
            *rank = kept;
        if (progress_of(member)->is_regrouping)
            self.members[kept++] = member;
    }
    unlock();
    *workers = self.count = kept;
    self.generation++;
    assert(self.generation < MOST_WORKERS);
    return status;
}

static covey_status finish(void *context)
{
    return COVEY_OK;
}

static const char *error_text(void *context)
{
    return "a worker is lost";
}

static int number_in(const char *variable)
{
    const char *text = getenv(variable);
    assert(text);
    return (int)strtol(text, NULL, 10);
}

covey_status transport_create(bool may_shrink, bool (*should_give_up)(void), covey_backend *backend)
{
    map_shared(number_in(ENV_TRANSPORT));
    self.first_rank = number_in("OMPI_COMM_WORLD_RANK");
    self.own = &shared->workers[self.first_rank];
    self.count = shared->count;
    self.loss = may_shrink ? COVEY_ERR_WORKER_LOST : COVEY_ERR_RESTART;
    self.should_give_up = should_give_up;
    for (int w = 0; w < self.count; w++)
        self.members[w] = w;
    *backend = (covey_backend){.size = sizeof *backend,
                               .rank = self.first_rank,
                               .workers = self.count,
                               .start = start,
                               .test = test,
                               .wait = wait_for,
                               .agree = agree,
                               .shrink = may_shrink ? shrink : NULL,
                               .finish = finish,
                               .error = error_text,
                               .takes_shorter = true};
    return COVEY_OK;
}
