#include "gpu/cuda/common.cuh"

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

cv_gpu_error cv_cub_scan(void *stream, void *scratch, size_t *scratch_bytes, int64_t *values,
                         size_t count)
{
    return cv_error_of(cub::DeviceScan::ExclusiveSum(scratch, *scratch_bytes, values, count,
                                                     (cudaStream_t)stream));
}

template <typename Key>
static cv_gpu_error sort(void *stream, void *scratch, size_t *scratch_bytes,
                         const cv_gpu_sorting *s)
{
    if (s->count > UINT32_MAX)
        return "a sort has too many items";
    return cv_error_of(cub::DeviceRadixSort::SortPairs(
        scratch, *scratch_bytes, (const Key *)s->keys, (Key *)s->sorted_keys, s->values,
        s->sorted_values, (uint32_t)s->count, 0, s->bits, (cudaStream_t)stream));
}

cv_gpu_error cv_cub_sort(void *stream, void *scratch, size_t *scratch_bytes,
                         const cv_gpu_sorting *sorting)
{
    return (sorting->key_bytes == 4 ? sort<uint32_t> : sort<uint64_t>)(stream, scratch,
                                                                       scratch_bytes, sorting);
}
