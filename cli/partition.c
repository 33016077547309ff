#include "commands.h"
#include "console.h"
#include "flags.h"

#include "graph/graph.h"

typedef struct job {
    const char *graph;
    int64_t parts;
    int method;
    uint64_t seed;
} job;

static covey_status partition(const void *context, const char *folder)
{
    static const char *const loads[CV_LOADS] = {"nodes", "edges", "training nodes"};
    const job *self = context;
    local_graph opened = {0};
    cv_partition_quality quality;
    covey_status status = local_graph_open(self->graph, 1, &opened);
    CV_THEN(status, cv_graph_partition(opened.graph, (cv_method)self->method, (int)self->parts,
                                       self->seed, folder, &quality));
    local_graph_close(&opened);
    CV_TRY(status);
    printf("edge cut: %" PRIu64 " of %" PRIu64 " edges (%.1f%%)\n", quality.cut, quality.edges,
           100 * (double)quality.cut / (double)CV_MAX(quality.edges, 1));
    printf("balance, as the largest part over the mean:");
    for (int kind = 0; kind < CV_LOADS; kind++)
        if (quality.balance[kind] > 0)
            printf("%s %s %.3f", kind ? "," : "", loads[kind], quality.balance[kind]);
    printf("\n");
    return COVEY_OK;
}

int partition_command(char **words)
{
    job self = {0};
    const char *out = NULL;
    const flag flags[] = {{"GRAPH", NULL, FLAG_TEXT, &self.graph, "the graph to read"},
                          {"--parts", "P", FLAG_INTEGER, &self.parts,
                           "parts to store it in; best more than the workers", 1, COVEY_MAX_PARTS,
                           true},
                          {"--method", "metis|stream|hash", FLAG_CHOICE, &self.method,
                           "metis cuts least; stream needs little memory", .required = true},
                          {"--out", "GRAPH2", FLAG_TEXT, &out,
                           "the folder to write, which may be GRAPH", .required = true},
                          {"--seed", "S", FLAG_SEED, &self.seed, "METIS's seed (0)"},
                          {0}};
    syntax form = {"partition",
                   "Stores a graph again in other parts. Samples and models stay the same.",
                   {flags}};
    covey_status status = parse_flags(&form, words);
    return status == COVEY_OK ? write_graph(out, partition, &self) : conclude(status);
}
