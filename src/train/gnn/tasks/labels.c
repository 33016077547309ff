#include "train/gnn/tasks/labels.h"

covey_status cv_count_labels(covey_graph *graph, int type, int64_t *counts)
{
    cv_nodes *nodes = &graph->nodes[type];
    cv_labelling labels = nodes->labels;
    cv_array *rows = &nodes->arrays[labels.array];
    cv_array *splits = &nodes->arrays[CV_NODE_SPLITS];
    covey_status status = cv_graph_use(graph, rows);
    CV_THEN(status, cv_graph_use(graph, splits));
    CV_TRY(cv_group_share_failure(graph->group, status));
    memset(counts, 0, labels.count * sizeof *counts);
    for (int part = 0; part < splits->pieces; part++) {
        for (size_t i = 0; splits->bases[part] && i < splits->sizes[part]; i++) {
            const void *row = rows->bases[part] + i * cv_row_bytes(&rows->kind);
            if (splits->bases[part][i] != COVEY_SPLIT_TRAIN)
                continue;
            if (labels.array == CV_NODE_LABELS && *(const int32_t *)row >= 0)
                counts[*(const int32_t *)row]++;
            for (size_t k = 0; labels.array == CV_NODE_LABEL_SETS && k < labels.count; k++)
                counts[k] += cv_has_label(labels.array, row, k);
        }
    }
    return covey_group_allreduce(graph->group, COVEY_SUM, COVEY_INT64, labels.count, counts);
}

covey_status cv_balance_labels(covey_graph *graph, int type, float *weights)
{
    cv_labelling labels = graph->nodes[type].labels;
    double nodes = (double)graph->nodes[type].info.split_counts[COVEY_SPLIT_TRAIN];
    int64_t *counts;
    double present = 0;
    CV_TRY(CV_NEW(counts, labels.count));
    covey_status status = cv_count_labels(graph, type, counts);
    for (size_t k = 0; k < labels.count; k++)
        present += counts[k] > 0;
    for (size_t k = 0; k < labels.count; k++) {
        double share = labels.array == CV_NODE_LABELS ? nodes / present : nodes - (double)counts[k];
        weights[k] = counts[k] && share > 0 ? (float)(share / (double)counts[k]) : 1;
    }
    free(counts);
    return status;
}
