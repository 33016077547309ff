/* The tasks that learn the labels of nodes: one class, one quantity, or a set of labels. */
#include "train/gnn/tasks/labels.h"
#include "train/gnn/tasks/node_scores.h"

static covey_status find_seeds(cv_gnn_run *run, cv_batch *batch, int64_t *targets)
{
    (void)targets;
    return covey_graph_split_nodes(run->graph, run->type, COVEY_SPLIT_TRAIN,
                                   batch->starts[batch->slice_count], batch->samples);
}

static covey_status cross_entropy(const cv_nn_loss *self, const cv_pass *pass,
                                  const cv_loss_rows *rows, double *loss)
{
    const float *weights = ((const cv_loss_context *)self->context)->class_weights;
    const int32_t *labels = pass->labels;
    *loss = 0;
    for (size_t i = 0; i < pass->samples; i++) {
        if (labels[i] < 0)
            continue;
        float *row = memcpy(rows->gradients[0] + i * rows->stride,
                            rows->outputs[0] + i * rows->stride, rows->width * sizeof *row);
        double weight = weights ? weights[labels[i]] : 1;
        double right = row[labels[i]];
        *loss += weight * (cv_softmax(row, rows->width) - right);
        row[labels[i]] -= 1;
        for (size_t c = 0; c < rows->width; c++)
            row[c] *= (float)(weight * pass->loss_scale);
    }
    return COVEY_OK;
}

/* The output is in deviations from the training nodes' mean. */
static covey_status squared_error(const cv_nn_loss *self, const cv_pass *pass,
                                  const cv_loss_rows *rows, double *loss)
{
    cv_scaling scaling = ((const cv_loss_context *)self->context)->scaling;
    const float *labels = pass->labels;
    *loss = 0;
    for (size_t i = 0; i < pass->samples; i++) {
        double error =
            rows->outputs[0][i * rows->stride] - (labels[i] - scaling.center) / scaling.scale;
        *loss += error * error;
        rows->gradients[0][i * rows->stride] = (float)(2 * error * pass->loss_scale);
    }
    return COVEY_OK;
}

/* A node's loss is the mean over all labels. */
static covey_status binary_cross_entropy(const cv_nn_loss *self, const cv_pass *pass,
                                         const cv_loss_rows *rows, double *loss)
{
    const float *weights = ((const cv_loss_context *)self->context)->class_weights;
    *loss = 0;
    for (size_t i = 0; i < pass->samples; i++) {
        const char *labels = (const char *)pass->labels + i * self->label_bytes;
        for (size_t k = 0, at = i * rows->stride; k < rows->width; k++, at++) {
            double sign = cv_has_label(CV_NODE_LABEL_SETS, labels, k) ? 1 : -1;
            double weight = (weights && sign > 0 ? weights[k] : 1) / (double)rows->width;
            double margin = sign * rows->outputs[0][at];
            *loss += weight * cv_logistic_loss(margin);
            rows->gradients[0][at] = (float)(-sign * weight * pass->loss_scale / (1 + exp(margin)));
        }
    }
    return COVEY_OK;
}

const cv_task cv_class_task = {.name = "node",
                               .usual_metric = CV_ACCURACY,
                               .loss = {.on_host = cross_entropy, .on_gpu = cv_gpu_cross_entropy},
                               .labels = CV_NODE_LABELS,
                               .find_seeds = find_seeds,
                               .score = cv_score_nodes};

const cv_task cv_quantity_task = {.name = "quantity",
                                  .usual_metric = CV_RMSE,
                                  .loss = {.on_host = squared_error},
                                  .labels = CV_NODE_QUANTITIES,
                                  .find_seeds = find_seeds,
                                  .score = cv_score_nodes};

const cv_task cv_label_set_task = {.name = "multi",
                                   .usual_metric = CV_MACRO_F1,
                                   .loss = {.on_host = binary_cross_entropy},
                                   .labels = CV_NODE_LABEL_SETS,
                                   .find_seeds = find_seeds,
                                   .score = cv_score_nodes};
