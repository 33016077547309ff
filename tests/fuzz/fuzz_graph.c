/* A graph's manifest, and sampling from whatever is accepted. */
#include "support.h"

#include "graph/store/format.h"
#include "io/manifest.h"

#define MANIFEST "graph/" CV_GRAPH_MANIFEST

static void sample(covey_graph *graph, covey_sampling_options options)
{
    covey_neighbor_sampler *sampler;
    const covey_sample *found;
    options.size = sizeof options;
    options.hops = 2;
    options.fanouts = (const int[]){2, -1};
    options.draw.edge_ids = true;
    if (!fuzz_accepts(covey_neighbor_sampler_create(graph, &options, &sampler)))
        return;
    covey_seeds seeds = {.count = 2, .ids = (const int64_t[]){0, 1}};
    seeds.times = options.draw.time ? (const int64_t[]){5, 9} : NULL;
    fuzz_accepts(covey_neighbor_sample(sampler, &seeds, 1, &found));
    covey_neighbor_sampler_destroy(sampler);
}

static void use(covey_graph *graph)
{
    const char *name;
    int64_t place = 0;
    sample(graph, (covey_sampling_options){.node_features = true, .labels = true});
    sample(graph, (covey_sampling_options){
                      .out_edges = true, .edge_features = true, .draw.weighted = true});
    sample(graph, (covey_sampling_options){.draw.time = 1});
    fuzz_accepts(covey_graph_node_name(graph, 0, 1, &name));
    fuzz_accepts(covey_graph_split_nodes(graph, 0, 1, 1, &place));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static json_t *sound;
    covey_graph *graph;
    bool is_edited = false;
    if (!sound)
        fuzz_require(cv_manifest_read(MANIFEST, CV_GRAPH_FORMAT, CV_GRAPH_VERSION, &sound));
    json_t *manifest = json_deep_copy(sound);
    for (fuzz_edit edit; fuzz_next_edit(&data, &size, &edit); is_edited = true)
        fuzz_edit_json(manifest, edit);
    fuzz_require(cv_manifest_write(MANIFEST, CV_GRAPH_FORMAT, CV_GRAPH_VERSION, manifest));
    json_decref(manifest);
    covey_status status = covey_graph_open(fuzz_group(), "graph", &graph);
    fuzz_require(is_edited ? COVEY_OK : status);
    if (fuzz_accepts(status)) {
        use(graph);
        covey_graph_close(graph);
    }
    return 0;
}
