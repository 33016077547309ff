/* For small functions that kernels on a GPU share with the CPU's code. Their headers must be valid
 * both as C and as CUDA. */
#ifndef CV_BASE_PORTABLE_H
#define CV_BASE_PORTABLE_H

#ifdef __CUDACC__
#define CV_PORTABLE static inline __host__ __device__
#else
#define CV_PORTABLE static inline
#endif

#endif
