#include "train/sage/cuda/pass.h"

#define FOLDING_THREADS 32

static size_t loss_count(const cv_gpu_passes *job, size_t s)
{
    return job->shape->task == CV_SAGE_LINK ? job->passes[s].sample->pair_ends.count / 2
                                            : padded_rows_of(job, s, job->shape->depth - 1);
}

static void cross_entropy(const cv_gpu_passes *job, int l)
{
    for (size_t s = 0; s < job->count; s++)
        CV_GPU_LAUNCH_BESIDE(
            job->queue, cross_entropy, loss_count(job, s), .logits = job->slices[s].outputs[l].data,
            .classes = cv_sage_width(job->shape), .count = rows_of(job, s, l),
            .labels = job->passes[s].labels, .scale = (float)job->passes[s].loss_scale,
            .to = output_gradient_of(job, s, l), .losses = job->slices[s].losses.data);
}

static cv_gpu_pairs pairs_of(const cv_gpu_passes *job, size_t s, int l)
{
    return (cv_gpu_pairs){.outputs = job->slices[s].outputs[l].data,
                          .stride = job->model->layout.layers[l].out,
                          .ends = job->passes[s].sample->pair_ends.data,
                          .count = loss_count(job, s),
                          .slopes = job->slices[s].slopes.data};
}

static covey_status link_loss(const cv_gpu_passes *job, int l)
{
    cv_gpu_reads reads[CV_GPU_MOST_JOBS];
    for (size_t s = 0; s < job->count; s++) {
        const cv_int32s *ends = &job->passes[s].sample->pair_ends;
        reads[s] = (cv_gpu_reads){
            .nodes = ends->data, .count = ends->count, .node_count = rows_of(job, s, l)};
        CV_TRY(PASS_RESERVE(job, job->slices[s].slopes, loss_count(job, s)));
    }
    CV_TRY(cv_gpu_list_readers(job, reads));
    for (size_t s = 0; s < job->count; s++)
        CV_GPU_LAUNCH_BESIDE(job->queue, score_pairs, loss_count(job, s),
                             .pairs = pairs_of(job, s, l), .edge_count = job->passes[s].edge_count,
                             .scale = job->passes[s].loss_scale,
                             .losses = job->slices[s].losses.data);
    for (size_t s = 0; s < job->count; s++) {
        cv_gpu_operand to = output_gradient_of(job, s, l);
        CV_GPU_LAUNCH_BESIDE(job->queue, gather_pairs,
                             padded_rows_of(job, s, l) * to.stride / CV_QUAD,
                             .pairs = pairs_of(job, s, l), .readers = job->slices[s].readers,
                             .to = to, .count = rows_of(job, s, l));
    }
    return COVEY_OK;
}

static void add_up_losses(const cv_gpu_passes *job)
{
    for (size_t s = 0; s < job->count; s++)
        CV_GPU_LAUNCH_BESIDE(job->queue, fold_losses, CV_MIN(loss_count(job, s), FOLDING_THREADS),
                             .losses = job->slices[s].losses.data, .count = loss_count(job, s),
                             .threads = FOLDING_THREADS);
    /* The second round must not join the first. */
    cv_gpu_flush(job->queue);
    for (size_t s = 0; s < job->count; s++)
        CV_GPU_LAUNCH_BESIDE(job->queue, fold_losses, 1, .losses = job->slices[s].losses.data,
                             .count = CV_MIN(loss_count(job, s), FOLDING_THREADS), .threads = 1,
                             .total = job->passes[s].gradient + job->model->layout.parameters);
}

covey_status cv_gpu_loss(const cv_gpu_passes *job)
{
    int last = job->shape->depth - 1;
    for (size_t s = 0; s < job->count; s++)
        CV_TRY(PASS_RESERVE(job, job->slices[s].losses, loss_count(job, s)));
    if (job->shape->task == CV_SAGE_LINK)
        CV_TRY(link_loss(job, last));
    else
        cross_entropy(job, last);
    add_up_losses(job);
    return COVEY_OK;
}
