/* The subcommands. Each gets the words after its name, ended by NULL, and returns the exit code. */
#ifndef CV_CLI_COMMANDS_H
#define CV_CLI_COMMANDS_H

#include <covey/graph.h>

int check_command(char **words);
int import_command(char **words);
int generate_graph_command(char **words);
int generate_table_command(char **words);
int partition_command(char **words);

int train_linear_command(char **words);
int train_boost_command(char **words);
int predict_command(char **words);
int export_command(char **words);
int run_command(char **words);
int status_command(char **words);
int resize_command(char **words);
int join_command(char **words);
int report_command(char **words);

/* These are for the launcher to start. */
int gnn_worker_command(char **words);
int predict_worker_command(char **words);
int linear_worker_command(char **words);
int boost_worker_command(char **words);
int check_worker_command(char **words);
int idle_worker_command(char **words);
int keeper_command(char **words);

/* `covey train KIND`, for a kind of layer, whose name is the first word. It can have the launcher
 * kill a worker after the first step. */
int train_gnn(char **words, bool kills_a_worker);

/* The group of this process alone, and that of a worker that the launcher started. */
covey_status lone_group_create(int threads, covey_group **group);
covey_status worker_group_create(int threads, covey_group **group);
/* Ends a worker's group, which may be NULL, reports any failure, and returns the exit code. */
int worker_conclude(covey_group *group, covey_status status);

/* A graph for this process alone. It starts zeroed, and needs closing even after a failure. */
typedef struct local_graph {
    covey_group *group;
    covey_graph *graph;
} local_graph;

covey_status local_graph_open(const char *folder, int threads, local_graph *opened);
void local_graph_close(local_graph *opened);

/* Runs `write`, which makes the graph `folder`, so that a signal leaves nothing half written; then
 * describes the graph. Returns the exit code. */
int write_graph(const char *folder, covey_status (*write)(const void *options, const char *folder),
                const void *options);

#endif
