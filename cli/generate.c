#include "commands.h"
#include "console.h"
#include "flags.h"
#include "signals.h"

#include "graph/graph.h"
#include "train/train.h"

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

int generate_table_command(char **words)
{
    const char *path = "";
    cv_generate_rows_options options = {.classes = 2};
    const flag flags[] = {
        {"--rows", "N", FLAG_INTEGER, &options.rows, "rows", 1, 1e12, .required = true},
        {"--features", "D", FLAG_INTEGER, &options.features, "numbers in a row", 1, 1e5,
         .required = true},
        {"--classes", "C", FLAG_INTEGER, &options.classes, "0 or 1 makes the labels quantities (2)",
         0, 32},
        {"--seed", "S", FLAG_SEED, &options.seed,
         "draws the rows; all seeds share one rule for labels (0)"},
        {"--out", "FILE", FLAG_TEXT, &path, "CSV, or by its ending .npy, .svm or .libsvm",
         .required = true},
        {0}};
    syntax form = {"generate table",
                   "Writes random rows whose labels can be learned, best by trees.",
                   {flags}};
    covey_status status = parse_flags(&form, words);
    watch_signals();
    options.is_stopped = stop_was_asked;
    CV_THEN(status, cv_generate_rows(&options, path));
    return conclude(status == COVEY_STOPPED ? COVEY_ERR_IO : status);
}
