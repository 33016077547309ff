/* The plug-in's table, for the queues. */
#ifndef CV_GPU_LOADING_H
#define CV_GPU_LOADING_H

#include "gpu/gpu.h"

/* Valid once cv_gpu_count has succeeded. */
const cv_gpu_runtime *cv_gpu_loaded_runtime(void);

#endif
