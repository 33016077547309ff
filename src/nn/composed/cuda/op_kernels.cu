/* The operations of composed networks, each as a kernel. */
#include "gpu/device.h"
#include "nn/composed/definitions.h"

#define DEFINE_KERNEL(name)                                                                        \
    CV_KERNEL(name)                                                                                \
    {                                                                                              \
        cv_##name##_thread(a, thread);                                                             \
    }
CV_OPS(DEFINE_KERNEL)
