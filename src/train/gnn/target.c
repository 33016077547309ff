#include "train/gnn/target.h"

#include <stdio.h>

/* The types that could be meant, and those of them that are. */
typedef struct search {
    char choices[300];
    int matches;
    int type;
} search;

static void consider(search *self, int type, const char *name, bool is_choice, bool matches)
{
    size_t used = strlen(self->choices);
    if (is_choice)
        snprintf(self->choices + used, sizeof self->choices - used, "%s%.100s", used ? ", " : "",
                 name);
    self->matches += matches;
    self->type = matches ? type : self->type;
}

static covey_status conclude(const search *self, const char *name, const char *target,
                             const char *what, int *type)
{
    *type = self->type;
    if (self->matches == 1)
        return COVEY_OK;
    if (self->matches)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "%s: there are several types of %s; give --target one of %s", name, what,
                       self->choices);
    return cv_fail(COVEY_ERR_ARGUMENT, "%s: --target \"%.100s\" is no type of %s; those are %s",
                   name, target, what, self->choices);
}

covey_status cv_find_target_nodes(const covey_graph *graph, const char *name, const char *target,
                                  int *type)
{
    search found = {0};
    for (int t = 0; t < graph->info.node_type_count; t++) {
        const cv_nodes *nodes = &graph->nodes[t];
        bool is_named = !target || strcmp(target, nodes->info.name) == 0;
        consider(&found, t, nodes->info.name, nodes->labels.count, nodes->labels.count && is_named);
    }
    if (found.choices[0])
        CV_TRY(conclude(&found, name, target, "node with labels", type));
    const cv_labelling *labels = &graph->nodes[found.type].labels;
    if (labels->count >= 2 || (labels->count && labels->array != CV_NODE_LABELS))
        return COVEY_OK;
    return cv_fail(
        COVEY_ERR_INPUT,
        "%s: the nodes have %s; import the graph with --nodes and --label-column, or use "
        "--task link",
        name, labels->count ? "only one class" : "no labels");
}

cv_type_name cv_edge_type_name(const covey_graph *graph, int type)
{
    const covey_edge_type *info = &graph->edges[type].info;
    cv_type_name name;
    snprintf(name.text, sizeof name.text, "%.160s:%.160s:%.160s",
             graph->nodes[info->source].info.name, info->name,
             graph->nodes[info->target].info.name);
    return name;
}

covey_status cv_find_target_edges(const covey_graph *graph, const char *name, const char *target,
                                  int *type)
{
    search found = {0};
    for (int t = 0; t < graph->info.edge_type_count; t++) {
        const cv_edges *edges = &graph->edges[t];
        cv_type_name whole = cv_edge_type_name(graph, t);
        bool is_forward = edges->reverse_of < 0;
        bool matches =
            target ? strcmp(target, whole.text) == 0 || strcmp(target, edges->info.name) == 0
                   : is_forward;
        consider(&found, t, whole.text, is_forward || target, matches);
    }
    return conclude(&found, name, target, "edge", type);
}
