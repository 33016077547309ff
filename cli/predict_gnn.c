#include "commands.h"
#include "console.h"
#include "prediction.h"

#include "graph/graph.h"
#include "nn/nn.h"
#include "train/train.h"

#include <math.h>

typedef struct job {
    prediction *request;
    cv_gnn_model model;
    local_graph opened;
    int64_t nodes;
    cv_outputs outputs;
    float **rows; /* of the outputs, by node id */
    cv_uint32s ends;
} job;

/* The names have been read once already, so that this cannot fail. */
static void print_node(const job *self, int64_t id)
{
    const char *name = NULL;
    covey_graph_node_name(self->opened.graph, 0, id, &name);
    if (name)
        answers_text(&self->request->out, name);
    else
        answers_number(&self->request->out, 10, (double)id);
}

static covey_status print_labels(job *self)
{
    answers *out = &self->request->out;
    class_columns classes = {self->model.class_names, cv_shape_outputs(&self->model.shape), 6};
    double *margins;
    CV_TRY(CV_ARENA_NEW(&self->model.arena, margins, classes.count + 1));
    answers_column(out, CV_DUCKDB_INTEGER, "id");
    answers_class_columns(out, &classes);
    answers_end_row(out);
    margins[classes.count] = -INFINITY;
    for (int64_t id = 0; id < self->nodes; id++) {
        for (size_t k = 0; k < classes.count; k++)
            margins[k] = self->rows[id][k];
        cv_softmax(self->rows[id], classes.count);
        classes.probabilities = self->rows[id];
        print_node(self, id);
        answers_classes(out, &classes, margins, CV_MAX(classes.count, 2));
        answers_end_row(out);
    }
    return COVEY_OK;
}

static void print_pairs(const job *self)
{
    answers_column(&self->request->out, CV_DUCKDB_INTEGER, "source");
    answers_column(&self->request->out, CV_DUCKDB_INTEGER, "target");
    answers_column(&self->request->out, CV_DUCKDB_REAL, "probability");
    answers_end_row(&self->request->out);
    for (size_t i = 0; i < self->ends.count; i += 2) {
        const uint32_t *pair = self->ends.data + i;
        double logit = cv_link_logit(self->rows[pair[0]], self->rows[pair[1]],
                                     cv_shape_outputs(&self->model.shape));
        print_node(self, pair[0]);
        print_node(self, pair[1]);
        answers_number(&self->request->out, 9, 1 / (1 + exp(-logit)));
        answers_end_row(&self->request->out);
    }
}

/* Nine digits read back to the same float. */
static void print_vectors(const job *self)
{
    bool learned = self->request->embeddings;
    size_t width = learned ? self->model.shape.embedding : cv_shape_outputs(&self->model.shape);
    answers_column(&self->request->out, CV_DUCKDB_INTEGER, "id");
    for (size_t i = 0; i < width; i++)
        answers_column(&self->request->out, CV_DUCKDB_REAL, "%s%zu", learned ? "e" : "z", i);
    answers_end_row(&self->request->out);
    for (int64_t id = 0; id < self->nodes; id++) {
        const char *row = learned ? (const char *)self->model.embeddings.values +
                                        (size_t)id * width * sizeof(float)
                                  : (const char *)self->rows[id];
        print_node(self, id);
        for (size_t i = 0; i < width; i++) {
            float value;
            memcpy(&value, row + i * sizeof value, sizeof value);
            answers_number(&self->request->out, 9, value);
        }
        answers_end_row(&self->request->out);
    }
}

static covey_status infer(job *self)
{
    const cv_outputs *outputs = &self->outputs;
    CV_TRY(CV_ARENA_NEW(&self->model.arena, self->rows, (size_t)self->nodes));
    const cv_gnn_weights *weights = &self->model.weights;
    cv_network network = {.shape = weights->shape, .parameters = weights->parameters};
    cv_inference inference = {
        .graph = self->opened.graph, .pull = weights->pull, .context = weights->context};
    CV_TRY(cv_nn_cpu.infer(NULL, &network, &inference, &self->outputs));
    float *row = outputs->values;
    for (size_t part = 0; part < outputs->part_count; part++)
        for (size_t i = 0; i < outputs->parts[part].count; i++, row += outputs->stride)
            self->rows[outputs->parts[part].ids[i]] = row;
    for (int64_t id = 0; id < self->nodes; id++)
        if (!self->rows[id] ||
            !cv_all_finite(COVEY_FLOAT32, self->rows[id], cv_shape_outputs(&self->model.shape)))
            return cv_fail(COVEY_ERR_NUMERIC,
                           "the model's output for node %" PRId64 " is not finite", id);
    return COVEY_OK;
}

static covey_status check_request(const prediction *request, const cv_gnn_weights *model)
{
    if (request->pairs && request->embeddings)
        return cv_fail(COVEY_ERR_ARGUMENT, "give --pairs or --embeddings, not both");
    if (request->id_column)
        return cv_fail(COVEY_ERR_ARGUMENT, "--id-column is for tables; a graph has its nodes' ids");
    if (request->out.has_all_classes && (request->embeddings || !model->task->has_classes))
        return cv_fail(COVEY_ERR_ARGUMENT, "--probabilities needs a model of classes");
    if (request->pairs && !model->task->learns_edges)
        return cv_fail(COVEY_ERR_ARGUMENT, "--pairs needs a model trained with --task link");
    if (request->embeddings && !model->shape->embedding)
        return cv_fail(COVEY_ERR_ARGUMENT, "--embeddings needs a model trained with --embedding");
    return COVEY_OK;
}

static covey_status predict(job *self)
{
    const prediction *request = self->request;
    const char *name;
    CV_TRY(check_request(request, &self->model.weights));
    CV_TRY(local_graph_open(request->data, (int)request->reading.threads, &self->opened));
    covey_graph *graph = self->opened.graph;
    CV_TRY(cv_gnn_check_graph(graph, request->data, self->model.shape.kind));
    CV_TRY(cv_gnn_match_columns(&self->model, graph, request->data, say_note));
    CV_TRY(cv_gnn_model_check(&self->model, graph, request->data));
    self->nodes = covey_graph_node_type(graph, 0)->count;
    if (self->nodes)
        CV_TRY(covey_graph_node_name(graph, 0, 0, &name));
    cv_import_options pairs = {.edges = &(cv_edge_file){.path = request->pairs},
                               .reading = request->reading};
    if (request->pairs)
        CV_TRY(cv_import_pairs(&pairs, graph, (const int[]){0, 0}, &self->ends));
    if (!request->embeddings)
        CV_TRY(infer(self));
    if (request->pairs)
        print_pairs(self);
    else if (request->embeddings || !self->model.weights.task->has_classes)
        print_vectors(self);
    else
        return print_labels(self);
    return COVEY_OK;
}

covey_status predict_gnn(prediction *request, cv_safetensors *file)
{
    job self = {.request = request};
    covey_status status = cv_gnn_load(file, &self.model);
    CV_THEN(status, predict(&self));
    free(self.outputs.values);
    free(self.ends.data);
    local_graph_close(&self.opened);
    cv_gnn_model_free(&self.model);
    return status;
}
