/* A row's gradient is the sum over all that read it. With no atomics on floats, each row needs the
 * list of its readers, and a stable sort gives it in a fixed order. */
#include "train/sage/cuda/pass.h"

covey_status cv_gpu_list_readers(const cv_gpu_passes *job, const cv_gpu_reads *reads)
{
    cv_gpu_space *space = job->space;
    size_t total = 0;
    size_t nodes = 0;
    for (size_t s = 0; s < job->count; s++) {
        total += reads[s].count;
        nodes += reads[s].node_count;
    }
    if (CV_MAX(total, nodes) >= UINT32_MAX)
        return cv_fail(COVEY_ERR_RANGE, "the slices' samples pass 2^32 edges together; raise "
                                        "--slices, or lower --batch or --fanout");
    for (int i = 0; i < 2; i++) {
        CV_TRY(PASS_RESERVE(job, space->keys[i], total));
        CV_TRY(PASS_RESERVE(job, space->readers[i], total));
    }
    CV_TRY(PASS_RESERVE(job, space->starts, nodes + 1));
    for (size_t s = 0, at = 0, first_key = 0; s < job->count; s++) {
        CV_GPU_LAUNCH_BESIDE(job->queue, list_reads, reads[s].count, .nodes = reads[s].nodes,
                             .readers = reads[s].readers, .first_key = (uint32_t)first_key,
                             .keys = space->keys[0].data + at,
                             .values = space->readers[0].data + at);
        job->slices[s].readers = (cv_gpu_readers){.starts = space->starts.data + first_key,
                                                  .readers = space->readers[1].data};
        at += reads[s].count;
        first_key += reads[s].node_count;
    }
    cv_gpu_sort(job->queue, (cv_gpu_sorting){.count = total,
                                             .key_bytes = sizeof(uint32_t),
                                             .bits = cv_gpu_bits_below(nodes),
                                             .keys = space->keys[0].data,
                                             .values = space->readers[0].data,
                                             .sorted_keys = space->keys[1].data,
                                             .sorted_values = space->readers[1].data});
    CV_GPU_LAUNCH(job->queue, find_starts, nodes + 1, .sorted_keys = space->keys[1].data,
                  .count = total, .starts = space->starts.data);
    return COVEY_OK;
}
