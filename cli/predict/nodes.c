/* The answers that have a row for each node. */
#include "predict/graph_job.h"

#include <math.h>

typedef struct printer {
    graph_job *job;
    answers *out;
    bool names_types;
    covey_status (*print)(struct printer *self, float *outputs);
    class_columns classes;
    cv_floats scratch;
    cv_bytes text;
    double *values; /* by class */
} printer;

static void begin_header(const printer *self)
{
    if (self->names_types)
        answers_column(self->out, CV_DUCKDB_TEXT, "type");
    answers_column(self->out, CV_DUCKDB_INTEGER, "id");
}

static void begin_row(const printer *self, int type, int64_t id)
{
    if (self->names_types)
        answers_text(self->out, self->job->graph->nodes[type].info.name);
    print_node(self->job, type, id);
}

static covey_status print_round(printer *self, const cv_fetcher *fetcher)
{
    const cv_outputs *outputs = &self->job->outputs;
    for (size_t i = 0; i < fetcher->ids.count; i++) {
        if (i % CV_INFER_ROWS == 0)
            CV_TRY(cv_outputs_finish(outputs, (const float *const *)fetcher->rows.data + i,
                                     CV_MIN(fetcher->ids.count - i, CV_INFER_ROWS),
                                     &self->scratch));
        begin_row(self, fetcher->type, fetcher->ids.data[i]);
        CV_TRY(self->print(self, self->scratch.data + i % CV_INFER_ROWS * outputs->width));
        answers_end_row(self->out);
    }
    return COVEY_OK;
}

static covey_status print_nodes(printer *self)
{
    const graph_job *job = self->job;
    covey_status status = COVEY_OK;
    for (int end = CV_SOURCE; end <= self->names_types; end++) {
        cv_fetcher fetcher = outputs_fetcher(job, end);
        int64_t count = job->graph->nodes[fetcher.type].info.count;
        for (int64_t first = 0; status == COVEY_OK && first < count;
             first += round_rows(&fetcher)) {
            status = fetch_round(job, &fetcher, first);
            CV_THEN(status, print_round(self, &fetcher));
        }
        cv_fetcher_free(&fetcher);
    }
    free(self->scratch.data);
    free(self->text.data);
    return status;
}

static void print_vector_header(const printer *self, char letter, size_t width)
{
    begin_header(self);
    for (size_t i = 0; i < width; i++)
        answers_column(self->out, CV_DUCKDB_REAL, "%c%zu", letter, i);
    answers_end_row(self->out);
}

/* Nine digits read back to the same float. */
static void print_floats(answers *out, const void *row, size_t width)
{
    for (size_t i = 0; i < width; i++) {
        float value;
        memcpy(&value, (const char *)row + i * sizeof value, sizeof value);
        answers_number(out, 9, value);
    }
}

covey_status print_embeddings(graph_job *job)
{
    const cv_shape *shape = &job->model.shape;
    const char *row = job->model.embeddings.values;
    printer self = {job, &job->request->out, shape->node_types > 1};
    if (!job->prints)
        return COVEY_OK;
    print_vector_header(&self, 'e', shape->embedding);
    for (int type = 0; type < shape->node_types; type++) {
        int64_t count = shape->inputs[type].embedding ? job->graph->nodes[type].info.count : 0;
        for (int64_t id = 0; id < count; id++, row += shape->embedding * sizeof(float)) {
            begin_row(&self, type, id);
            print_floats(self.out, row, shape->embedding);
            answers_end_row(self.out);
        }
    }
    return COVEY_OK;
}

static covey_status print_vector(printer *self, float *outputs)
{
    print_floats(self->out, outputs, self->job->outputs.width);
    return COVEY_OK;
}

covey_status print_vectors(graph_job *job)
{
    const int *types = job->model.shape.output_types;
    printer self = {job, &job->request->out, types[CV_SOURCE] != types[CV_TARGET], print_vector};
    if (job->prints)
        print_vector_header(&self, 'z', job->outputs.width);
    return print_nodes(&self);
}

static covey_status print_class(printer *self, float *logits)
{
    size_t best = cv_best_class(logits, self->classes.count);
    cv_softmax(logits, self->classes.count);
    for (size_t k = 0; k < self->classes.count; k++)
        self->values[k] = logits[k];
    answers_class(self->out, &self->classes, best, self->values);
    return COVEY_OK;
}

static covey_status print_quantity(printer *self, float *output)
{
    cv_scaling scaling = self->job->model.scaling;
    answers_number(self->out, 9, scaling.center + scaling.scale * *output);
    return COVEY_OK;
}

static covey_status print_label_set(printer *self, float *logits)
{
    const class_columns *labels = &self->classes;
    self->text.count = 0;
    for (size_t k = 0; k < labels->count; k++) {
        if (logits[k] > 0 && self->text.count)
            CV_TRY(CV_PUSH(self->text, '|'));
        if (logits[k] > 0)
            CV_TRY(cv_bytes_append(&self->text, labels->names[k], strlen(labels->names[k])));
    }
    CV_TRY(CV_PUSH(self->text, '\0'));
    answers_text(self->out, self->text.data);
    for (size_t k = 0; self->out->has_all_classes && k < labels->count; k++)
        answers_number(self->out, labels->digits, 1 / (1 + exp(-(double)logits[k])));
    return COVEY_OK;
}

static void print_label_header(const printer *self, cv_node_array labels)
{
    begin_header(self);
    if (labels == CV_NODE_LABELS)
        answers_class_columns(self->out, &self->classes);
    else if (labels == CV_NODE_QUANTITIES)
        answers_column(self->out, CV_DUCKDB_REAL, "prediction");
    else
        answers_label_set_columns(self->out, &self->classes);
    answers_end_row(self->out);
}

covey_status print_labels(graph_job *job)
{
    cv_node_array labels = job->model.weights.task->labels;
    printer self = {.job = job,
                    .out = &job->request->out,
                    .print = labels == CV_NODE_LABELS       ? print_class
                             : labels == CV_NODE_QUANTITIES ? print_quantity
                                                            : print_label_set,
                    .classes = {job->model.class_names, job->model.shape.outputs, 6}};
    CV_TRY(CV_ARENA_NEW(&job->model.arena, self.values, self.classes.count));
    if (job->prints)
        print_label_header(&self, labels);
    return print_nodes(&self);
}
