/* The importer. The input is its edges, and after form feeds any nodes and features. */
#include "support.h"

#include "graph/import/import.h"

static void ignore(void *context, const char *message)
{
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *paths[] = {"edges", "nodes", "features"};
    bool is_undirected = size % 2;
    for (size_t i = 0; i < CV_COUNT(paths); i++) {
        const uint8_t *mark = i + 1 < CV_COUNT(paths) && size ? memchr(data, '\f', size) : NULL;
        size_t length = mark ? (size_t)(mark - data) : size;
        fuzz_write(paths[i], data, length);
        paths[i] = length || i == 0 ? paths[i] : NULL;
        data += length + (mark != NULL);
        size -= length + (mark != NULL);
    }
    cv_import_options options = {&(cv_node_files){paths[1], paths[2]},
                                 paths[1] || paths[2],
                                 &(cv_edge_file){paths[0]},
                                 1,
                                 is_undirected,
                                 .first_id = -1,
                                 .index_base = -1,
                                 .parts = 2,
                                 .reading = {.threads = 2, .note = ignore}};
    covey_graph *graph;
    if (fuzz_accepts(cv_graph_import(&options, "imported"))) {
        fuzz_require(covey_graph_open(fuzz_group(), "imported", &graph));
        covey_graph_close(graph);
    }
    return 0;
}
