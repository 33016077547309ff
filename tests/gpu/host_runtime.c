/* A GPU plug-in that does its work on the host, for machines without a GPU. The kernels are the
 * real ones, compiled as C.
 *
 * Work is put off until something waits for it, as late as a GPU might do it, so a missing wait
 * gives a wrong result here too. The default stream, NULL, works at once. Fresh memory holds NaNs.
 */
#include "base/bf16.h"
#include "gpu/device.h"

#include <pthread.h>
#include <stdlib.h>

/* The size of the GPU's memory, and how many GPUs there are, where -1 means no driver. */
#define ENV_BYTES "COVEY_HOST_GPU_BYTES"
#define ENV_GPUS "COVEY_HOST_GPUS"
#define ALIGNMENT 256

typedef struct work {
    void (*run)(const struct work *work);
    struct work *next;
    void (*body)(const void *arguments, size_t thread);
    void *to;
    const void *from;
    size_t count;
    int byte;
    cv_gpu_sorting sorting;
    cv_gpu_product product;
    _Alignas(16) char payload[]; /* a kernel's arguments, or the bytes of a copy */
} work;

typedef struct stream {
    work *first;
    work **end;
} stream;

typedef struct allocation {
    struct allocation *next;
    char *memory;
    size_t bytes;
    cv_gpu_memory kind;
} allocation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static allocation *allocations;
static size_t used_bytes;
static _Thread_local int selected;

static size_t setting(const char *name, size_t fallback)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : fallback;
}

static size_t free_bytes(void)
{
    size_t total = setting(ENV_BYTES, (size_t)8 << 30);
    return total > used_bytes ? total - used_bytes : 0;
}

static cv_gpu_error count(bool *has_driver, int *gpus)
{
    *gpus = (int)setting(ENV_GPUS, 1);
    *has_driver = *gpus >= 0;
    return NULL;
}

static cv_gpu_error select_gpu(int gpu)
{
    selected = gpu;
    return NULL;
}

static cv_gpu_error describe(cv_gpu_info *info)
{
    *info = (cv_gpu_info){
        .name = "the host", .uuid = {(unsigned char)selected}, .free_bytes = free_bytes()};
    return NULL;
}

static cv_gpu_error allocate(cv_gpu_memory kind, size_t bytes, void **memory)
{
    *memory = NULL;
    if ((kind == CV_GPU_DEVICE && bytes > free_bytes()) || posix_memalign(memory, ALIGNMENT, bytes))
        return NULL;
    allocation *record = malloc(sizeof *record);
    if (!record)
        abort();
    pthread_mutex_lock(&lock);
    *record = (allocation){.next = allocations, .memory = *memory, .bytes = bytes, .kind = kind};
    allocations = record;
    used_bytes += kind == CV_GPU_DEVICE ? bytes : 0;
    pthread_mutex_unlock(&lock);
    memset(*memory, 0xff, bytes);
    return NULL;
}

static void release(cv_gpu_memory kind, void *memory)
{
    pthread_mutex_lock(&lock);
    allocation **link = &allocations;
    while ((*link)->memory != memory)
        link = &(*link)->next;
    allocation *record = *link;
    *link = record->next;
    used_bytes -= kind == CV_GPU_DEVICE ? record->bytes : 0;
    pthread_mutex_unlock(&lock);
    free(record);
    free(memory);
}

static bool is_ordinary_memory(const char *address)
{
    pthread_mutex_lock(&lock);
    const allocation *record = allocations;
    while (record && (uintptr_t)address - (uintptr_t)record->memory >= record->bytes)
        record = record->next;
    pthread_mutex_unlock(&lock);
    return !record;
}

static cv_gpu_error add(stream *to, work added, const void *payload, size_t payload_bytes)
{
    work *copy = malloc(sizeof *copy + payload_bytes);
    if (!copy)
        return "out of memory";
    *copy = added;
    if (payload_bytes)
        memcpy(copy->payload, payload, payload_bytes);
    if (to) {
        *to->end = copy;
        to->end = &copy->next;
    } else {
        copy->run(copy);
        free(copy);
    }
    return NULL;
}

static cv_gpu_error stream_create(bool is_urgent, void **result)
{
    stream *created = calloc(1, sizeof *created);
    if (!created)
        return "out of memory";
    created->end = &created->first;
    *result = created;
    return NULL;
}

static cv_gpu_error stream_wait(void *waited)
{
    stream *self = waited;
    while (self && self->first) {
        work *next = self->first;
        self->first = next->next;
        next->run(next);
        free(next);
    }
    if (self)
        self->end = &self->first;
    return NULL;
}

static cv_gpu_error stream_test(void *tested, bool *is_done)
{
    *is_done = true;
    return stream_wait(tested);
}

static cv_gpu_error stream_follow(void *follower, void *leader)
{
    return stream_wait(leader);
}

static void run_copy(const work *self)
{
    memcpy(self->to, self->from ? self->from : self->payload, self->count);
}

static cv_gpu_error copy(void *on, void *to, const void *from, size_t bytes)
{
    bool reads_now = is_ordinary_memory(from);
    return add(on,
               (work){.run = run_copy, .to = to, .from = reads_now ? NULL : from, .count = bytes},
               from, reads_now ? bytes : 0);
}

static void run_fill(const work *self)
{
    memset(self->to, self->byte, self->count);
}

static cv_gpu_error fill(void *on, void *to, int byte, size_t bytes)
{
    return add(on, (work){.run = run_fill, .to = to, .byte = byte, .count = bytes}, NULL, 0);
}

static void run_scan(const work *self)
{
    uint64_t *values = self->to;
    uint64_t sum = 0;
    for (size_t i = 0; i < self->count; i++) {
        uint64_t value = values[i];
        values[i] = sum;
        sum += value;
    }
}

static cv_gpu_error scan(void *on, void *scratch, size_t *scratch_bytes, int64_t *values,
                         size_t items)
{
    *scratch_bytes = 1;
    return scratch ? add(on, (work){.run = run_scan, .to = values, .count = items}, NULL, 0) : NULL;
}

static uint64_t key_at(const cv_gpu_sorting *sorting, size_t index)
{
    uint64_t key = 0;
    memcpy(&key, (const char *)sorting->keys + index * sorting->key_bytes, sorting->key_bytes);
    return key & UINT64_MAX >> (64 - sorting->bits);
}

static int by_key(const void *left, const void *right, void *sorting)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    if (key_at(sorting, a) != key_at(sorting, b))
        return key_at(sorting, a) < key_at(sorting, b) ? -1 : 1;
    return (a > b) - (a < b);
}

static void run_sort(const work *self)
{
    cv_gpu_sorting s = self->sorting;
    for (uint32_t i = 0; i < s.count; i++)
        s.sorted_values[i] = i;
    qsort_r(s.sorted_values, s.count, sizeof *s.sorted_values, by_key, &s);
    for (size_t i = 0; i < s.count; i++) {
        size_t from = s.sorted_values[i];
        memcpy((char *)s.sorted_keys + i * s.key_bytes, (const char *)s.keys + from * s.key_bytes,
               s.key_bytes);
        s.sorted_values[i] = s.values[from];
    }
}

static cv_gpu_error sort(void *on, void *scratch, size_t *scratch_bytes,
                         const cv_gpu_sorting *sorting)
{
    *scratch_bytes = 1;
    return scratch ? add(on, (work){.run = run_sort, .sorting = *sorting}, NULL, 0) : NULL;
}

static float value_at(const cv_gpu_product *p, cv_gpu_matrix matrix, size_t row, size_t column)
{
    size_t at = matrix.transposed ? column * matrix.stride + row : row * matrix.stride + column;
    float value;
    if (!p->is_bf16)
        return ((const float *)matrix.values)[at];
    cv_bf16_widen((const cv_bf16 *)matrix.values + at, 1, &value);
    return value;
}

static void run_product(const work *self)
{
    const cv_gpu_product *p = &self->product;
    float *restrict b = malloc(p->inner * p->columns * sizeof *b);
    if (!b)
        abort();
    for (size_t k = 0; k < p->inner; k++)
        for (size_t j = 0; j < p->columns; j++)
            b[k * p->columns + j] = value_at(p, p->b, k, j);
    for (size_t i = 0; i < p->rows; i++) {
        float *restrict c = p->c + i * p->c_stride;
        if (!p->add)
            memset(c, 0, p->columns * sizeof *c);
        for (size_t k = 0; k < p->inner; k++) {
            float a = value_at(p, p->a, i, k);
            for (size_t j = 0; j < p->columns; j++)
                c[j] += a * b[k * p->columns + j];
        }
    }
    free(b);
}

static cv_gpu_error multiply(void *on, void **multiplier, const cv_gpu_product *product)
{
    return add(on, (work){.run = run_product, .product = *product}, NULL, 0);
}

/* Takes the odd threads from the top down and then the even ones from the bottom up, so that a
 * kernel which counts on either order goes wrong. */
static void run_kernel(const work *self)
{
    for (size_t pair = self->count / 2; pair > 0; pair--)
        self->body(self->payload, 2 * pair - 1);
    for (size_t thread = 0; thread < self->count; thread += 2)
        self->body(self->payload, thread);
}

cv_gpu_error cv_host_launch(void *on, const cv_gpu_grid *grid, size_t argument_bytes,
                            void (*body)(const void *arguments, size_t thread))
{
    cv_gpu_error error = grid->argument_bytes == argument_bytes ? NULL : "wrong arguments";
    for (size_t job = grid->jobs; !error && job-- > 0;)
        error = add(on, (work){.run = run_kernel, .body = body, .count = grid->threads[job]},
                    grid->arguments + job * argument_bytes, argument_bytes);
    return error;
}

const cv_gpu_runtime *covey_gpu_runtime(void)
{
    static const cv_gpu_runtime runtime = {.interface = CV_GPU_INTERFACE,
                                           .count = count,
                                           .select = select_gpu,
                                           .describe = describe,
                                           .allocate = allocate,
                                           .release = release,
                                           .stream_create = stream_create,
                                           .stream_destroy = free,
                                           .stream_wait = stream_wait,
                                           .stream_test = stream_test,
                                           .stream_follow = stream_follow,
                                           .copy = copy,
                                           .fill = fill,
                                           .scan = scan,
                                           .sort = sort,
                                           .multiply = multiply};
    return &runtime;
}
