/* Checks what is asked of a graph network, and computes its outputs. */
#include "predict/graph_job.h"

#include "commands.h"
#include "console.h"

static covey_status check_request(const prediction *request, const cv_gnn_weights *model)
{
    bool has_classes = !model->task->learns_edges && model->task->labels != CV_NODE_QUANTITIES;
    if (request->pairs && request->embeddings)
        return cv_fail(COVEY_ERR_ARGUMENT, "give --pairs or --embeddings, not both");
    if (!!request->pairs + !!request->top + request->embeddings + request->hidden > 1)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "give only one of --pairs, --top, --hidden and --embeddings");
    if (request->id_column)
        return cv_fail(COVEY_ERR_ARGUMENT, "--id-column is for tables; a graph has its nodes' ids");
    if (request->out.has_all_classes && (request->embeddings || request->hidden || !has_classes))
        return cv_fail(COVEY_ERR_ARGUMENT, "--probabilities needs a model of classes");
    if ((request->pairs || request->top) && !model->task->learns_edges)
        return cv_fail(COVEY_ERR_ARGUMENT, "%s needs a model trained with --task link",
                       request->pairs ? "--pairs" : "--top");
    if (request->embeddings && !model->shape->embedding)
        return cv_fail(COVEY_ERR_ARGUMENT, "--embeddings needs a model trained with --embedding");
    if (request->hidden && !model->task->learns_edges && model->shape->depth == 1)
        return cv_fail(COVEY_ERR_ARGUMENT, "--hidden needs a model of two layers or more");
    return COVEY_OK;
}

static covey_status read_inputs(graph_job *self, covey_group *group, cv_safetensors *file)
{
    const prediction *request = self->request;
    CV_TRY(cv_gnn_load(file, &self->model));
    CV_TRY(check_request(request, &self->model.weights));
    CV_TRY(covey_graph_open(group, request->data, &self->graph));
    CV_TRY(
        cv_gnn_model_fit(&self->model, self->graph, request->data, self->prints ? say_note : NULL));
    for (int type = 0; self->prints && type < self->model.shape.node_types; type++)
        if (self->graph->nodes[type].info.count)
            CV_TRY(covey_graph_node_name(self->graph, type, 0, &(const char *){NULL}));
    if (!self->prints || !request->pairs)
        return COVEY_OK;
    cv_import_options pairs = {.edges = &(cv_edge_file){.path = request->pairs},
                               .reading = request->reading};
    return cv_import_pairs(&pairs, self->graph, self->model.shape.output_types, &self->pairs);
}

static covey_status predict(graph_job *self)
{
    const prediction *request = self->request;
    const cv_gnn_weights *weights = &self->model.weights;
    bool of_nodes = !weights->task->learns_edges;
    cv_inference inference = {.graph = self->graph,
                              .may_leave_unfinished = of_nodes,
                              .skips_last_layer = of_nodes && request->hidden,
                              .pull = weights->pull,
                              .context = weights->context};
    if (request->embeddings)
        return print_embeddings(self);
    CV_TRY(cv_infer(weights->shape, weights->parameters, &inference, &self->outputs));
    CV_TRY(cv_outputs_settle(self->graph, weights->shape->output_types, &self->outputs,
                             weights->task->ranks));
    if (weights->task->ranks)
        CV_TRY(cv_priors_find(self->graph, weights->type, NULL, &self->priors));
    if (request->pairs || request->top)
        return request->pairs ? print_pairs(self) : print_top(self);
    return of_nodes && !request->hidden ? print_labels(self) : print_vectors(self);
}

covey_status predict_gnn(prediction *request, covey_group *group, cv_safetensors *file)
{
    graph_job self = {.request = request, .prints = covey_group_rank(group) == 0};
    covey_status status = cv_group_share_failure(group, read_inputs(&self, group, file));
    CV_THEN(status, predict(&self));
    cv_outputs_free(&self.outputs);
    cv_priors_free(&self.priors);
    free(self.pairs.data);
    covey_graph_close(self.graph);
    cv_gnn_model_free(&self.model);
    return status;
}
