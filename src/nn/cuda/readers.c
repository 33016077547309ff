/* A row's gradient is the sum over all that read it. With no atomics on floats, each row needs the
 * list of its readers, and a stable sort gives it in a fixed order. */
#include "nn/cuda/pass.h"

covey_status cv_gpu_list_readers(cv_gpu_state *self, const cv_gpu_reads *reads)
{

    size_t total = 0;
    size_t nodes = 0;
    for (size_t s = 0; s < self->count; s++) {
        total += reads[s].count;
        nodes += reads[s].node_count;
    }
    if (CV_MAX(total, nodes) >= UINT32_MAX)
        return cv_fail(COVEY_ERR_RANGE, "the slices' samples pass 2^32 edges together; raise "
                                        "--slices, or lower --batch or --fanout");
    for (int i = 0; i < 2; i++) {
        CV_TRY(PASS_RESERVE(self, self->keys[i], total));
        CV_TRY(PASS_RESERVE(self, self->readers[i], total));
    }
    CV_TRY(PASS_RESERVE(self, self->starts, nodes + 1));
    for (size_t s = 0, at = 0, first_key = 0; s < self->count; s++) {
        CV_GPU_LAUNCH_BESIDE(self->queue, list_reads, reads[s].count, .nodes = reads[s].nodes,
                             .readers = reads[s].readers, .first_key = (uint32_t)first_key,
                             .keys = self->keys[0].data + at, .values = self->readers[0].data + at);
        self->slices[s].readers = (cv_gpu_readers){.starts = self->starts.data + first_key,
                                                   .readers = self->readers[1].data};
        at += reads[s].count;
        first_key += reads[s].node_count;
    }
    cv_gpu_sort(self->queue, (cv_gpu_sorting){.count = total,
                                              .key_bytes = sizeof(uint32_t),
                                              .bits = cv_gpu_bits_below(nodes),
                                              .keys = self->keys[0].data,
                                              .values = self->readers[0].data,
                                              .sorted_keys = self->keys[1].data,
                                              .sorted_values = self->readers[1].data});
    CV_GPU_LAUNCH(self->queue, find_starts, nodes + 1, .sorted_keys = self->keys[1].data,
                  .count = total, .starts = self->starts.data);
    return COVEY_OK;
}
