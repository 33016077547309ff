#include "train/sage/pass.h"

#include <math.h>

/* Returns the loss, and leaves its gradient in place of the logits. */
static double cross_entropy(const cv_sage_pass *pass, float *logits)
{
    size_t classes = cv_sage_width(pass->shape);
    double loss = 0;
    for (int64_t i = 0; i < pass->nodes->hop_counts[0]; i++, logits += classes) {
        int32_t label = pass->nodes->labels[i];
        if (label < 0) {
            memset(logits, 0, classes * sizeof *logits);
            continue;
        }
        double right = logits[label];
        loss += cv_softmax(logits, classes) - right;
        logits[label] -= 1;
        for (size_t c = 0; c < classes; c++)
            logits[c] *= (float)pass->loss_scale;
    }
    return loss;
}

/* The same for the logistic loss of the pairs' dot products. */
static covey_status link_loss(const cv_sage_pass *pass, cv_sage_space *space, float *outputs,
                              double *loss)
{
    const covey_sampled_pairs *pairs = pass->pairs;
    size_t width = cv_sage_width(pass->shape);
    size_t values = (size_t)pass->nodes->hop_counts[0] * width;
    double weight = pairs->count ? (double)pass->edge_count / (double)pairs->count : 0;
    CV_TRY(CV_RESERVE(space->pair_gradients, values));
    float *gradients = memset(space->pair_gradients.data, 0, values * sizeof *gradients);
    *loss = 0;
    for (size_t pair = 0; pair < pairs->count; pair++) {
        size_t ends[] = {(size_t)pairs->sources[pair] * width,
                         (size_t)pairs->targets[pair] * width};
        double sign = pair < pass->edge_count ? 1 : -1;
        double margin = sign * cv_link_logit(outputs + ends[0], outputs + ends[1], width);
        *loss += weight * (fmax(-margin, 0) + log1p(exp(-fabs(margin))));
        float slope = (float)(-sign * weight * pass->loss_scale / (1 + exp(margin)));
        for (int end = 0; end < 2; end++) {
            const float *other = outputs + ends[!end];
            pass->kernels->sum_rows(&other, 1, width, slope, gradients + ends[end],
                                    gradients + ends[end]);
        }
    }
    memcpy(outputs, gradients, values * sizeof *outputs);
    return COVEY_OK;
}

covey_status cv_sage_loss(const cv_sage_pass *pass, cv_sage_space *space, double *loss)
{
    if (pass->shape->task == CV_SAGE_LINK)
        return link_loss(pass, space, space->outputs.data, loss);
    *loss = cross_entropy(pass, space->outputs.data);
    return COVEY_OK;
}
