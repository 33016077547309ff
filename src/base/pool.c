#include "base/pool.h"

#include "base/memory.h"

#include <assert.h>
#include <errno.h>
#include <signal.h>

struct cv_pool {
    pthread_mutex_t lock;
    pthread_cond_t work;
    pthread_cond_t done;
    cv_job *top;
    bool closing;
    int numbered;
    int started;
    pthread_t threads[];
};

covey_status cv_thread_start(void *(*run)(void *), void *context, pthread_t *thread)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = cause;
    return cause ? cv_fail_errno(COVEY_ERR_MEMORY, "cannot start a thread") : COVEY_OK;
}

/* Called with the lock held, which it releases while the task runs. */
static void run_next_task(cv_pool *pool, cv_job *job, int thread)
{
    size_t task = job->started++;
    pthread_mutex_unlock(&pool->lock);
    covey_status status = job->run(job->context, task, thread);
    pthread_mutex_lock(&pool->lock);
    cv_failure_keep(&job->failure, status);
    if (++job->finished == job->tasks)
        pthread_cond_signal(&pool->done);
}

static void *serve(void *context)
{
    cv_pool *pool = context;
    pthread_mutex_lock(&pool->lock);
    int thread = ++pool->numbered;
    while (!pool->closing) {
        cv_job *job = pool->top;
        while (job && job->started == job->tasks)
            job = job->below;
        if (job)
            run_next_task(pool, job, thread);
        else
            pthread_cond_wait(&pool->work, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

covey_status cv_pool_create(int threads, cv_pool **result)
{
    assert(threads >= 1);
    cv_pool *pool = cv_allocate_zeroed(1, sizeof *pool + (size_t)threads * sizeof(pthread_t));
    if (!pool)
        return COVEY_ERR_MEMORY;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work, NULL);
    pthread_cond_init(&pool->done, NULL);
    for (; pool->started < threads - 1; pool->started++) {
        covey_status status = cv_thread_start(serve, pool, &pool->threads[pool->started]);
        if (status != COVEY_OK) {
            cv_pool_destroy(pool);
            return status;
        }
    }
    *result = pool;
    return COVEY_OK;
}

void cv_pool_destroy(cv_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->work);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->started; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_cond_destroy(&pool->done);
    pthread_cond_destroy(&pool->work);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

static void push_job(cv_pool *pool, cv_job *job, size_t tasks, cv_task_fn *run, void *context,
                     bool wake)
{
    job->run = run;
    job->context = context;
    job->tasks = tasks;
    job->started = 0;
    job->finished = 0;
    job->failure.status = COVEY_OK;
    pthread_mutex_lock(&pool->lock);
    job->below = pool->top;
    pool->top = job;
    if (wake)
        pthread_cond_broadcast(&pool->work);
    pthread_mutex_unlock(&pool->lock);
}

void cv_pool_start(cv_pool *pool, cv_job *job, size_t tasks, cv_task_fn *run, void *context)
{
    push_job(pool, job, tasks, run, context, true);
}

covey_status cv_pool_finish(cv_pool *pool, cv_job *job)
{
    pthread_mutex_lock(&pool->lock);
    assert(pool->top == job);
    while (job->started < job->tasks)
        run_next_task(pool, job, 0);
    while (job->finished < job->tasks)
        pthread_cond_wait(&pool->done, &pool->lock);
    pool->top = job->below;
    pthread_mutex_unlock(&pool->lock);
    return cv_failure_raise(&job->failure);
}

covey_status cv_pool_run(cv_pool *pool, size_t tasks, cv_task_fn *run, void *context)
{
    if (tasks == 1)
        return run(context, 0, 0);
    cv_job job;
    push_job(pool, &job, tasks, run, context, tasks > 1);
    return cv_pool_finish(pool, &job);
}
