/* A file of pairs between two node types. */
#include "support.h"

#include "graph/import/import.h"

static const char *write_text(const char *name, const char *text)
{
    return write_scratch(name, text, strlen(text));
}

static void each_column_is_looked_up_among_its_own_types_nodes(void **unused)
{
    cv_edge_file file = {.path = write_text("ratings", "userId,movieId\n5,7\n7,9\n")};
    cv_import_options options = {.edges = &file, .edge_count = 1, .parts = 1};
    covey_group *group = lone_group(1);
    covey_graph *graph = NULL;
    cv_uint32s ends = {0};
    assert_ok(cv_graph_import(&options, scratch_path("graph")));
    assert_ok(covey_graph_open(group, scratch_path("graph"), &graph));
    file.path = write_text("pairs", "movieId,userId\n7,7\n5,7\n9,5\n");
    assert_ok(cv_import_pairs(&options, graph, (const int[]){0, 1}, &ends));
    assert_int_equal(ends.count, 4);
    assert_memory_equal(ends.data, ((const uint32_t[]){1, 0, 0, 1}), 4 * sizeof *ends.data);
    file.path = write_text("pairs", "7,5\n");
    assert_fails(cv_import_pairs(&options, graph, (const int[]){0, 1}, &ends), COVEY_ERR_INPUT,
                 "movie \"5\" at");
    free(ends.data);
    covey_graph_close(graph);
    covey_group_destroy(group);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_column_is_looked_up_among_its_own_types_nodes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
