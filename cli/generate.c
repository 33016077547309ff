#include "commands.h"
#include "console.h"
#include "flags.h"

#include "graph/generate.h"

static covey_status generate(const void *options, const char *folder)
{
    return cv_graph_generate(options, folder);
}

int generate_graph_command(char **words)
{
    cv_generate_options options = {.parts = 8};
    const char *out = NULL;
    const flag flags[] = {
        {"--nodes", "N", FLAG_INTEGER, &options.nodes, "nodes", 2, COVEY_MAX_NODES, true},
        {"--edges", "M", FLAG_INTEGER, &options.edges, "directed edges: M/2 pairs, kept both ways",
         0, 1e12, true},
        {"--features", "D", FLAG_INTEGER, &options.features, "features per node", 1,
         COVEY_MAX_FEATURES, true},
        {"--classes", "C", FLAG_INTEGER, &options.classes, "classes", 2, COVEY_MAX_CLASSES, true},
        {"--out", "GRAPH", FLAG_TEXT, &out, "the folder to write", .required = true},
        {"--parts", "P", FLAG_INTEGER, &options.parts, "parts to store it in (8)", 1,
         COVEY_MAX_PARTS},
        {"--seed", "S", FLAG_SEED, &options.seed, "the seed (0)"},
        {0}};
    syntax form = {"generate graph",
                   "Makes a power-law graph whose labels follow from features and neighbours.",
                   {flags}};
    covey_status status = parse_flags(&form, words);
    return status == COVEY_OK ? write_graph(out, generate, &options) : conclude(status);
}
