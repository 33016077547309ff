#include "train/gnn/fetcher.h"

#include "control/control.h"

covey_status cv_fetch(cv_fetcher *self, covey_status status)
{
    covey_graph *graph = self->graph;
    size_t count = self->ids.count;
    cv_column column = {0};
    CV_THEN(status, CV_RESERVE(self->handles, count));
    CV_THEN(status, CV_RESERVE(self->rows, count));
    CV_THEN(status, CV_RESERVE(self->bases, (size_t)graph->info.parts));
    CV_THEN(status, cv_graph_handles(graph, self->type, self->ids.data, count, self->handles.data));
    if (status == COVEY_OK) {
        memset(self->bases.data, 0, (size_t)graph->info.parts * sizeof *self->bases.data);
        column = cv_graph_own_column(graph, self->type, self->own, self->row_bytes,
                                     (const char **)self->bases.data);
    }
    cv_control_report_progress();
    cv_want want = {.keys = self->handles.data, .count = count, .rows = self->rows.data};
    return cv_pull_rows(&self->router, graph->group, status, &column, &want, 1);
}

covey_status cv_fetch_run(cv_fetcher *self, int64_t first, size_t count)
{
    covey_status status = CV_RESIZE(self->ids, count);
    for (size_t i = 0; status == COVEY_OK && i < count; i++)
        self->ids.data[i] = first + (int64_t)i;
    return cv_fetch(self, status);
}

void cv_fetcher_free(cv_fetcher *self)
{
    free(self->ids.data);
    free(self->rows.data);
    free(self->handles.data);
    free(self->bases.data);
    cv_router_free(&self->router);
}
