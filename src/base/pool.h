/* A thread pool that runs numbered tasks. */
#ifndef CV_BASE_POOL_H
#define CV_BASE_POOL_H

#include "base/error.h"

#include <pthread.h>

typedef struct cv_pool cv_pool;

/* `thread` is below the pool's thread count, and 0 for the thread that owns the pool. */
typedef covey_status cv_task_fn(void *context, size_t task, int thread);

/* The caller provides its memory, and the pool fills it in. */
typedef struct cv_job {
    cv_task_fn *run;
    void *context;
    size_t tasks;
    size_t started;
    size_t finished;
    struct cv_job *below;
    cv_failure failure;
} cv_job;

/* `threads` counts the caller, so a pool of one starts none. */
covey_status cv_pool_create(int threads, cv_pool **pool);
void cv_pool_destroy(cv_pool *pool);

/* Runs tasks 0 to tasks - 1, with the caller's help. Returns the first failure. A lone task runs
 * on the caller's thread, and so may run jobs of its own. */
covey_status cv_pool_run(cv_pool *pool, size_t tasks, cv_task_fn *run, void *context);

/* The two halves of cv_pool_run, between which the caller is free to do other work and to run
 * other jobs. Jobs finish in the reverse of the order they started in. */
void cv_pool_start(cv_pool *pool, cv_job *job, size_t tasks, cv_task_fn *run, void *context);
covey_status cv_pool_finish(cv_pool *pool, cv_job *job);

/* Starts a thread that takes no signals, which are the program's business. */
covey_status cv_thread_start(void *(*run)(void *), void *context, pthread_t *thread);

#endif
