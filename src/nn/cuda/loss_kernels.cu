/* The tasks' losses, and their gradients. */
#include "nn/cuda/quads.cuh"

CV_KERNEL(cross_entropy)
{
    const float *logits = a->logits + thread * a->to.stride;
    int32_t label = thread < a->count ? a->labels[thread] : -1;
    size_t classes = label < 0 ? 0 : a->classes;
    float top = -INFINITY;
    for (size_t c = 0; c < classes; c++)
        top = top > logits[c] ? top : logits[c];
    double sum = 0;
    for (size_t c = 0; c < classes; c++)
        sum += expf(logits[c] - top);
    a->losses[thread] = classes ? top + log(sum) - logits[label] : 0;
    float inverse = (float)(1 / sum);
    for (size_t column = 0; column < a->to.stride; column += CV_QUAD) {
        quad slopes = zero_quad();
        for (size_t i = 0, c = column; i < CV_QUAD; i++, c++)
            if (c < classes)
                slopes.at[i] =
                    (expf(logits[c] - top) * inverse - (c == (size_t)label ? 1.0f : 0.0f)) *
                    a->scale;
        store_quad(&a->to, thread, column, slopes);
    }
}

CV_DEVICE quad output_of(const cv_gpu_pairs *pairs, size_t end, size_t column)
{
    return *(const quad *)(pairs->outputs + (size_t)pairs->ends[end] * pairs->stride + column);
}

CV_KERNEL(score_pairs)
{
    const cv_gpu_pairs *pairs = &a->pairs;
    double logit = 0;
    for (size_t column = 0; column < pairs->stride; column += CV_QUAD) {
        quad source = output_of(pairs, thread, column);
        quad target = output_of(pairs, pairs->count + thread, column);
        for (int i = 0; i < CV_QUAD; i++)
            logit += (double)source.at[i] * target.at[i];
    }
    double weight = (double)a->edge_count / (double)pairs->count;
    double sign = thread < a->edge_count ? 1 : -1;
    double margin = sign * logit;
    a->losses[thread] = weight * (fmax(-margin, 0.0) + log1p(exp(-fabs(margin))));
    pairs->slopes[thread] = (float)(-sign * weight * a->scale / (1 + exp(margin)));
}

CV_KERNEL(gather_pairs)
{
    const cv_gpu_pairs *pairs = &a->pairs;
    position at = position_of(thread, a->to.stride);
    quad sum = zero_quad();
    if (at.row < a->count)
        for (uint32_t r = a->readers.starts[at.row]; r < a->readers.starts[at.row + 1]; r++) {
            size_t end = a->readers.readers[r];
            size_t pair = end < pairs->count ? end : end - pairs->count;
            size_t other = end < pairs->count ? end + pairs->count : pair;
            add_scaled(&sum, pairs->slopes[pair], output_of(pairs, other, at.column));
        }
    store_quad(&a->to, at.row, at.column, sum);
}

CV_KERNEL(fold_losses)
{
    double sum = 0;
    for (size_t i = thread; i < a->count; i += a->threads)
        sum += a->losses[i];
    if (a->total)
        *a->total = (float)sum;
    else
        a->losses[thread] = sum;
}
