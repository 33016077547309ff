/* What the commands that read or write a graph share. */
#include "commands.h"
#include "console.h"

#include "graph/graph.h"
#include "group/group.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

covey_status local_graph_open(const char *folder, int threads, local_graph *opened)
{
    CV_TRY(lone_group_create(threads, &opened->group));
    return covey_graph_open(opened->group, folder, &opened->graph);
}

void local_graph_close(local_graph *opened)
{
    covey_graph_close(opened->graph);
    covey_group_destroy(opened->group);
}

static void describe_labels(const cv_nodes *nodes)
{
    const cv_labelling *labels = &nodes->labels;
    const int64_t *counts = nodes->info.split_counts;
    if (labels->count == 0)
        return;
    if (labels->array == CV_NODE_QUANTITIES)
        printf(", quantities as labels");
    else if (labels->array == CV_NODE_LABEL_SETS)
        printf(", sets of %zu labels", labels->count);
    else
        printf(", %zu classes", labels->count);
    printf("; %" PRId64 " train, %" PRId64 " val, %" PRId64 " test", counts[COVEY_SPLIT_TRAIN],
           counts[COVEY_SPLIT_VAL], counts[COVEY_SPLIT_TEST]);
}

static void describe(const covey_graph *graph, const char *folder)
{
    const covey_graph_info *info = covey_graph_describe(graph);
    bool typed = info->node_type_count > 1 || info->edge_type_count > 1;
    printf("%s: %d part%s, fingerprint %s\n", folder, info->parts, info->parts == 1 ? "" : "s",
           info->fingerprint);
    for (int type = 0; type < info->node_type_count; type++) {
        const covey_node_type *nodes = covey_graph_node_type(graph, type);
        printf("  %" PRId64 " %s%snodes, %d features", nodes->count, typed ? nodes->name : "",
               typed ? " " : "", nodes->features);
        describe_labels(&graph->nodes[type]);
        printf("%s\n", nodes->has_times ? ", with times" : "");
    }
    for (int type = 0; type < info->edge_type_count; type++) {
        const covey_edge_type *edges = covey_graph_edge_type(graph, type);
        printf("  %" PRId64 " directed edges", edges->count);
        if (typed)
            printf(" %s:%s:%s", covey_graph_node_type(graph, edges->source)->name, edges->name,
                   covey_graph_node_type(graph, edges->target)->name);
        if (edges->features)
            printf(", %d features", edges->features);
        printf("%s%s%s\n", edges->has_times ? ", with times" : "",
               edges->has_weights ? ", with weights" : "",
               graph->edges[type].splits->pieces ? ", with splits" : "");
    }
}

static covey_status describe_folder(const char *folder)
{
    local_graph opened = {0};
    covey_status status = local_graph_open(folder, 1, &opened);
    if (status == COVEY_OK)
        describe(opened.graph, folder);
    local_graph_close(&opened);
    return status;
}

/* The work goes on in a child, so that this process can clean up however the child ends. */
int write_graph(const char *folder, covey_status (*write)(const void *options, const char *folder),
                const void *options)
{
    sigset_t awaited;
    sigset_t before;
    sigemptyset(&awaited);
    const int signals[] = {SIGINT, SIGTERM, SIGCHLD};
    for (size_t i = 0; i < CV_COUNT(signals); i++)
        sigaddset(&awaited, signals[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, &before);
    pid_t child = fork();
    if (child < 0)
        return conclude(cv_fail_errno(COVEY_ERR_IO, "cannot start a process"));
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sigprocmask(SIG_SETMASK, &before, NULL);
        covey_status status = write(options, folder);
        CV_THEN(status, describe_folder(folder));
        return conclude(status);
    }
    int outcome = 0;
    int received = 0;
    while (waitpid(child, &outcome, WNOHANG) == 0) {
        int next = sigwaitinfo(&awaited, NULL);
        if (next == SIGINT || next == SIGTERM) {
            received = next;
            kill(child, SIGKILL);
        }
    }
    if (WIFEXITED(outcome))
        return WEXITSTATUS(outcome);
    cv_staging leftover = {0};
    cv_staging_begin(folder, &leftover);
    cv_staging_end(&leftover);
    say("%s: stopped before the graph was written: %s", folder,
        strsignal(received ? received : WTERMSIG(outcome)));
    return EXIT_FAILED;
}
