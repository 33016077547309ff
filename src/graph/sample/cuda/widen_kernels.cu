#include "gpu/device.h"
#include "graph/sample/cuda/widen.h"
#include "graph/store/handle.h"

CV_KERNEL(widen_indices)
{
    a->to[thread] = a->locals ? a->locals[thread] : (int64_t)cv_handle_id(a->handles[thread]);
}
