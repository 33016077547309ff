#include "gpu/gpu.h"

#include <assert.h>
#include <pthread.h>

#define MEGABYTE 1e6

typedef struct block {
    void *memory;
    cv_gpu_memory kind;
} block;

struct cv_gpu_queue {
    cv_gpu_queue_options options;
    void *own_stream;
    void *stream; /* the own one, or a borrowed one */
    void *multiplier;
    CV_VECTOR(block) blocks;
    cv_bytes scratch; /* of scans and sorts */
    cv_failure failure;

    /* A launch is held back until other work comes, so that more jobs can join it. */
    const cv_gpu_kernel *held;
    cv_gpu_grid grid;
};

static const cv_gpu_runtime *runtime; /* set once cv_gpu_count has succeeded */
static cv_failure loading;

covey_status cv_gpu_find(const char *name, void *function)
{
    const char *chosen = getenv(CV_ENV_GPU_PLUGIN);
    return cv_plugin_load(chosen && *chosen ? chosen : CV_GPU_PLUGIN, name,
                          "that is the CUDA plug-in, which `make cuda` builds", function);
}

static covey_status load(void)
{
    const cv_gpu_runtime *(*open)(void);
    CV_TRY(cv_gpu_find("covey_gpu_runtime", &open));
    if (open()->interface != CV_GPU_INTERFACE)
        return cv_fail(COVEY_ERR_UNSUPPORTED, "the CUDA plug-in belongs to another version of "
                                              "Covey; build it again with `make cuda`");
    runtime = open();
    return COVEY_OK;
}

static void load_once(void)
{
    cv_failure_keep(&loading, load());
}

covey_status cv_gpu_count(int *gpus)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    CV_TRY(cv_failure_raise(&loading));
    bool has_driver;
    cv_gpu_error error = runtime->count(&has_driver, gpus);
    if (!has_driver)
        return cv_fail(COVEY_ERR_UNSUPPORTED,
                       "this machine has no NVIDIA driver: libcuda.so.1 cannot be loaded");
    if (error || *gpus == 0)
        return cv_fail(COVEY_ERR_UNSUPPORTED,
                       "the NVIDIA driver offers no GPU (%s); check nvidia-smi and "
                       "CUDA_VISIBLE_DEVICES",
                       error ? error : "it counts none");
    return COVEY_OK;
}

/* Keeps a failure, and returns whether the queue is still free of them. */
static bool check(cv_gpu_queue *queue, const char *work, cv_gpu_error error)
{
    if (error)
        cv_failure_keep(&queue->failure, cv_fail(COVEY_ERR_IO, "GPU %d failed in %s: %s",
                                                 queue->options.gpu, work, error));
    return queue->failure.status == COVEY_OK;
}

/* Comes before all work: selects the GPU and makes the held launch. Returns as `check` does. */
static bool prepare(cv_gpu_queue *queue)
{
    const cv_gpu_kernel *held = queue->held;
    queue->held = NULL;
    return check(queue, "starting", runtime->select(queue->options.gpu)) &&
           (!held || check(queue, held->symbol, held->launcher(queue->stream, &queue->grid)));
}

covey_status cv_gpu_queue_create(cv_gpu_queue_options options, cv_gpu_queue **result)
{
    int gpus;
    cv_gpu_queue *queue;
    CV_TRY(cv_gpu_count(&gpus));
    if (options.gpu < 0 || options.gpu >= gpus)
        return cv_fail(COVEY_ERR_ARGUMENT, "there is no GPU %d; this machine has %d", options.gpu,
                       gpus);
    CV_TRY(CV_NEW(queue, 1));
    queue->options = options;
    if (prepare(queue))
        check(queue, "starting", runtime->stream_create(options.is_urgent, &queue->stream));
    queue->own_stream = queue->stream;
    covey_status status = cv_failure_raise(&queue->failure);
    if (status == COVEY_OK)
        *result = queue;
    else
        free(queue);
    return status;
}

void cv_gpu_queue_destroy(cv_gpu_queue *queue)
{
    if (!queue)
        return;
    runtime->select(queue->options.gpu);
    runtime->stream_wait(queue->stream);
    for (size_t i = 0; i < queue->blocks.count; i++)
        runtime->release(queue->blocks.data[i].kind, queue->blocks.data[i].memory);
    if (queue->multiplier)
        runtime->multiplier_destroy(queue->multiplier);
    runtime->stream_destroy(queue->own_stream);
    free(queue->blocks.data);
    free(queue);
}

int cv_gpu_of(const cv_gpu_queue *queue)
{
    return queue->options.gpu;
}

covey_status cv_gpu_describe(cv_gpu_queue *queue, cv_gpu_info *info)
{
    if (prepare(queue))
        check(queue, "describing itself", runtime->describe(info));
    return cv_failure_raise(&queue->failure);
}

void cv_gpu_borrow_stream(cv_gpu_queue *queue, void *stream)
{
    if (prepare(queue))
        check(queue, "joining streams", runtime->stream_follow(stream, queue->stream));
    queue->stream = stream;
}

covey_status cv_gpu_return_stream(cv_gpu_queue *queue)
{
    cv_gpu_borrow_stream(queue, queue->own_stream);
    return cv_failure_raise(&queue->failure);
}

void *cv_gpu_swap_stream(cv_gpu_queue *queue, void *stream)
{
    void *before = queue->stream;
    if (queue->held)
        prepare(queue);
    queue->stream = stream;
    return before;
}

void *cv_gpu_stream(cv_gpu_queue *queue)
{
    prepare(queue);
    return queue->stream;
}

covey_status cv_gpu_flush(cv_gpu_queue *queue)
{
    prepare(queue);
    return cv_failure_raise(&queue->failure);
}

covey_status cv_gpu_wait(cv_gpu_queue *queue)
{
    if (prepare(queue))
        check(queue, "its queued work", runtime->stream_wait(queue->stream));
    return cv_failure_raise(&queue->failure);
}

covey_status cv_gpu_test(cv_gpu_queue *queue, bool *is_done)
{
    if (prepare(queue))
        check(queue, "its queued work", runtime->stream_test(queue->stream, is_done));
    return cv_failure_raise(&queue->failure);
}

void cv_gpu_follow(cv_gpu_queue *queue, cv_gpu_queue *leader)
{
    cv_failure_keep(&queue->failure, cv_gpu_flush(leader));
    if (prepare(queue))
        check(queue, "joining streams", runtime->stream_follow(queue->stream, leader->stream));
}

static covey_status fail_for_room(cv_gpu_queue *queue, cv_gpu_memory kind, double bytes)
{
    cv_gpu_info info;
    const char *advice = queue->options.advice;
    CV_TRY(cv_gpu_describe(queue, &info));
    if (kind == CV_GPU_PINNED)
        cv_set_error("cannot pin %.1f MB more of main memory for GPU %d", bytes / MEGABYTE,
                     queue->options.gpu);
    else
        cv_set_error("GPU %d is out of memory: %.1f MB more are needed, and %.1f MB are free",
                     queue->options.gpu, bytes / MEGABYTE, (double)info.free_bytes / MEGABYTE);
    if (advice)
        cv_set_error("%s; %s", covey_last_error(), advice);
    return COVEY_ERR_MEMORY;
}

covey_status cv_gpu_allocate(cv_gpu_queue *queue, cv_gpu_memory kind, size_t count,
                             size_t item_bytes, void *pointer)
{
    size_t bytes;
    void *memory = NULL;
    CV_TRY(CV_RESERVE(queue->blocks, queue->blocks.count + 1));
    if (prepare(queue) && !__builtin_mul_overflow(count, item_bytes, &bytes))
        check(queue, "taking memory", runtime->allocate(kind, CV_MAX(bytes, 1), &memory));
    if (!memory)
        return fail_for_room(queue, kind, (double)count * (double)item_bytes);
    queue->blocks.data[queue->blocks.count++] = (block){.memory = memory, .kind = kind};
    memcpy(pointer, &memory, sizeof memory);
    return COVEY_OK;
}

void cv_gpu_release(cv_gpu_queue *queue, void *memory)
{
    if (!memory)
        return;
    size_t at = 0;
    while (at < queue->blocks.count && queue->blocks.data[at].memory != memory)
        at++;
    assert(at < queue->blocks.count);
    prepare(queue);
    check(queue, "its queued work", runtime->stream_wait(queue->stream));
    runtime->release(queue->blocks.data[at].kind, memory);
    queue->blocks.data[at] = queue->blocks.data[--queue->blocks.count];
}

covey_status cv_gpu_grow(cv_gpu_queue *queue, cv_gpu_memory kind, void *data, size_t *capacity,
                         size_t keep, size_t wanted, size_t item_bytes)
{
    void *old;
    size_t room = wanted + wanted / 4 + 64;
    memcpy(&old, data, sizeof old);
    if (keep == 0) {
        cv_gpu_release(queue, old);
        old = NULL;
        memcpy(data, &old, sizeof old);
        *capacity = 0;
    }
    CV_TRY(cv_gpu_allocate(queue, kind, CV_MAX(room, wanted), item_bytes, data));
    *capacity = room;
    if (old) {
        void *fresh;
        memcpy(&fresh, data, sizeof fresh);
        cv_gpu_copy(queue, fresh, old, keep * item_bytes);
        cv_gpu_release(queue, old);
    }
    return COVEY_OK;
}

void cv_gpu_copy(cv_gpu_queue *queue, void *to, const void *from, size_t bytes)
{
    if (prepare(queue) && bytes)
        check(queue, "a copy", runtime->copy(queue->stream, to, from, bytes));
}

void cv_gpu_fill(cv_gpu_queue *queue, void *to, int byte, size_t bytes)
{
    if (prepare(queue) && bytes)
        check(queue, "a fill", runtime->fill(queue->stream, to, byte, bytes));
}

static bool reserve_scratch(cv_gpu_queue *queue, size_t bytes)
{
    cv_failure_keep(&queue->failure, CV_GPU_RESERVE(queue, CV_GPU_DEVICE, queue->scratch, bytes));
    return queue->failure.status == COVEY_OK;
}

void cv_gpu_scan(cv_gpu_queue *queue, int64_t *values, size_t count)
{
    size_t bytes = 0;
    if (prepare(queue) && count &&
        check(queue, "a scan", runtime->scan(queue->stream, NULL, &bytes, values, count)) &&
        reserve_scratch(queue, bytes))
        check(queue, "a scan",
              runtime->scan(queue->stream, queue->scratch.data, &bytes, values, count));
}

void cv_gpu_sort(cv_gpu_queue *queue, cv_gpu_sorting sorting)
{
    size_t bytes = 0;
    if (prepare(queue) && sorting.count &&
        check(queue, "a sort", runtime->sort(queue->stream, NULL, &bytes, &sorting)) &&
        reserve_scratch(queue, bytes))
        check(queue, "a sort", runtime->sort(queue->stream, queue->scratch.data, &bytes, &sorting));
}

void cv_gpu_multiply(cv_gpu_queue *queue, cv_gpu_product product)
{
    assert(product.rows && product.inner && product.columns);
    assert(queue->stream == queue->own_stream);
    if (prepare(queue))
        check(queue, "a matrix product",
              runtime->multiply(queue->stream, &queue->multiplier, &product));
}

void cv_gpu_launch(cv_gpu_queue *queue, cv_gpu_kernel *kernel, bool may_join, size_t threads,
                   const void *arguments, size_t argument_bytes)
{
    cv_gpu_grid *grid = &queue->grid;
    cv_gpu_launcher *launcher = kernel->launcher;
    if (!launcher) {
        cv_failure_keep(&queue->failure, cv_gpu_find(kernel->symbol, &launcher));
        kernel->launcher = launcher;
    }
    bool joins = may_join && queue->held && queue->held->launcher == launcher &&
                 grid->jobs < CV_GPU_MOST_JOBS;
    if ((!joins && !prepare(queue)) || threads == 0)
        return;
    if (!joins)
        grid->jobs = 0;
    queue->held = kernel;
    grid->argument_bytes = argument_bytes;
    memcpy(grid->arguments + grid->jobs * argument_bytes, arguments, argument_bytes);
    grid->threads[grid->jobs++] = threads;
}
