#include "gpu/workers.h"

#include <unistd.h>

static cv_pointers copies;

int open_queue(void **state)
{
    cv_gpu_choice choice;
    cv_gpu_queue *queue;
    char host[32];
    assert_ok(cv_group_choose_gpu(launched_group(), &choice));
    assert_ok(cv_gpu_queue_create(
        (cv_gpu_queue_options){.gpu = choice.gpu, .advice = "ask for less"}, &queue));
    /* NCCL lets workers share a GPU if it takes them for different hosts. */
    snprintf(host, sizeof host, "worker-%d", launched_group()->rank);
    if (choice.sharers > 1)
        setenv("NCCL_HOSTID", host, 1);
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    setenv("NCCL_IB_DISABLE", "1", 1);
    /* Time on a GPU is dear, so a wait that goes wrong ends early, even inside NCCL. */
    launched_group()->timeout = 40;
    alarm(120);
    *state = queue;
    return 0;
}

int close_queue(void **state)
{
    cv_gpu_queue_destroy(*state);
    free(copies.data);
    return 0;
}

void use_transport(const char *name)
{
    setenv(CV_ENV_GPU_TRANSPORT, name ? name : "", 1);
    if (launched_group()->gpu_link)
        launched_group()->gpu_link->generation = 0;
}

void *copy_to_gpu(cv_gpu_queue *queue, const void *data, size_t bytes)
{
    char *copy = NULL;
    assert_ok(CV_GPU_NEW(queue, CV_GPU_DEVICE, copy, bytes));
    assert_ok(CV_PUSH(copies, copy));
    if (data)
        cv_gpu_copy(queue, copy, data, bytes);
    return copy;
}

void release_copies(cv_gpu_queue *queue)
{
    while (copies.count)
        cv_gpu_release(queue, (void *)copies.data[--copies.count]);
}

void assert_gpu_holds(cv_gpu_queue *queue, const void *memory, const void *expected, size_t bytes)
{
    char *found = cv_allocate(bytes, 1);
    cv_gpu_copy(queue, found, memory, bytes);
    assert_ok(cv_gpu_wait(queue));
    bool is_equal = bytes == 0 || memcmp(found, expected, bytes) == 0;
    free(found);
    assert_ok(is_equal ? COVEY_OK : cv_fail(COVEY_ERR_MISMATCH, "the GPU holds other bytes"));
}
