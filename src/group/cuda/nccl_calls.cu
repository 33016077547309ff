/* NCCL is large, so it is loaded when workers first connect, and not with the plug-in. In a program
 * that has loaded it already, as PyTorch does, that copy is used. */
#include "group/cuda/nccl_calls.h"

#if __has_include(<nccl.h>)

#include <dlfcn.h>
#include <nccl.h>
#include <string.h>

#define LIBRARY "libnccl.so.2"
#define FUNCTION(name)                                                                             \
    decltype(&::name) name = (decltype(&::name))(file ? dlsym(file, #name) : nullptr)

static_assert(sizeof(cv_nccl_id) == sizeof(ncclUniqueId));

struct functions {
    void *file = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    FUNCTION(ncclGetErrorString);
    FUNCTION(ncclGetUniqueId);
    FUNCTION(ncclCommInitRankConfig);
    FUNCTION(ncclCommGetAsyncError);
    FUNCTION(ncclCommAbort);
    FUNCTION(ncclGroupStart);
    FUNCTION(ncclGroupEnd);
    FUNCTION(ncclSend);
    FUNCTION(ncclRecv);
};

static const functions &library()
{
    static const functions loaded;
    return loaded;
}

static cv_gpu_error error_of(ncclResult_t result)
{
    bool is_fine = result == ncclSuccess || result == ncclInProgress;
    return is_fine ? nullptr : library().ncclGetErrorString(result);
}

static cv_gpu_error load(void)
{
    if (!library().file)
        return "cannot load " LIBRARY "; add its folder to LD_LIBRARY_PATH";
    return library().ncclCommInitRankConfig ? nullptr : LIBRARY " is older than 2.14";
}

static cv_gpu_error make_id(cv_nccl_id *id)
{
    return error_of(library().ncclGetUniqueId((ncclUniqueId *)id));
}

static cv_gpu_error form(const cv_nccl_id *id, int rank, int workers, void **communicator)
{
    ncclUniqueId unique;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    memcpy(&unique, id, sizeof unique);
    return error_of(library().ncclCommInitRankConfig((ncclComm_t *)communicator, workers, unique,
                                                     rank, &config));
}

static cv_gpu_error start(void *communicator, void *stream, const cv_nccl_batch *batch)
{
    const functions &nccl = library();
    cv_gpu_error error = error_of(nccl.ncclGroupStart());
    if (error)
        return error;
    for (size_t i = 0; !error && i < batch->send_count; i++) {
        covey_message message = batch->sends[i];
        error = error_of(nccl.ncclSend(message.data, message.bytes, ncclInt8, message.peer,
                                       (ncclComm_t)communicator, (cudaStream_t)stream));
    }
    for (size_t i = 0; !error && i < batch->receive_count; i++) {
        covey_message message = batch->receives[i];
        error = error_of(nccl.ncclRecv(message.data, message.bytes, ncclInt8, message.peer,
                                       (ncclComm_t)communicator, (cudaStream_t)stream));
    }
    /* A group that was left open would swallow the thread's later calls. */
    cv_gpu_error ending = error_of(nccl.ncclGroupEnd());
    return error ? error : ending;
}

static cv_gpu_error test(void *communicator, bool *is_ready)
{
    ncclResult_t state = ncclInProgress;
    cv_gpu_error error =
        error_of(library().ncclCommGetAsyncError((ncclComm_t)communicator, &state));
    *is_ready = state == ncclSuccess;
    return error ? error : error_of(state);
}

static void abort_communicator(void *communicator)
{
    library().ncclCommAbort((ncclComm_t)communicator);
}

const cv_nccl *covey_gpu_nccl(void)
{
    static const cv_nccl calls = {.load = load,
                                  .make_id = make_id,
                                  .form = form,
                                  .start = start,
                                  .test = test,
                                  .abort = abort_communicator};
    return &calls;
}

#else

static cv_gpu_error load(void)
{
    return "the CUDA plug-in was built without nccl.h; install NCCL, and run `make cuda` again";
}

const cv_nccl *covey_gpu_nccl(void)
{
    static cv_nccl calls;
    calls.load = load;
    return &calls;
}

#endif
