#include "commands.h"
#include "console.h"
#include "print_queue.h"

#include "nn/nn.h"

#include <signal.h>

static const struct {
    const char *name;
    const char *kind;
    int (*run)(char **words);
    const char *summary; /* NULL for those that only the launcher starts */
} commands[] = {
    {"check", NULL, check_command, "test this installation and the hosts, and kill a worker"},
    {"import", NULL, import_command, "make a graph from edge lists, node tables and features"},
    {"generate", "graph", generate_graph_command, "make a random graph with learnable labels"},
    {"generate", "table", generate_table_command, "make random rows with learnable labels"},
    {"partition", NULL, partition_command, "store a graph again in other parts"},

    {"train", "linear", train_linear_command, "train logistic regression, an SVM or least squares"},
    {"train", "boost", train_boost_command, "train boosted trees with XGBoost"},
    {"predict", NULL, predict_command, "print a trained model's answers as CSV"},
    {"export", NULL, export_command, "write a Python state's model as safetensors"},
    {"run", NULL, run_command, "launch your own program with the same recovery"},
    {"status", NULL, status_command, "say how far a run is, live or finished"},
    {"resize", NULL, resize_command, "give a live run more or fewer workers"},
    {"join", NULL, join_command, "add workers on this host to a live run"},
    {"report", NULL, report_command, "write a run's curves and faults as an HTML page"},
    {"gnn-worker", NULL, gnn_worker_command, NULL},
    {"predict-worker", NULL, predict_worker_command, NULL},
    {"linear-worker", NULL, linear_worker_command, NULL},
    {"boost-worker", NULL, boost_worker_command, NULL},
    {"check-worker", NULL, check_worker_command, NULL},
    {"idle-worker", NULL, idle_worker_command, NULL},
    {"keeper", NULL, keeper_command, NULL},
};

/* With `name`, only that command's kinds. */
static void print_usage(FILE *to, const char *name)
{
    fprintf(to, "usage: covey COMMAND [FLAG]...\n\n");
    for (size_t i = 0; i < CV_COUNT(commands); i++) {
        char words[32];
        snprintf(words, sizeof words, "%s %s", commands[i].name,
                 commands[i].kind ? commands[i].kind : "");
        if (!commands[i].summary || (name && strcmp(name, commands[i].name) != 0))
            continue;
        for (size_t k = 0; commands[i].run == train_linear_command && cv_layer_kinds[k]; k++)
            fprintf(to, "  train %-10s train %s, or resume or extend a run\n",
                    cv_layer_kinds[k]->name, cv_layer_kinds[k]->title);
        fprintf(to, "  %-16s %s\n", words, commands[i].summary);
    }
    fprintf(to, "\n`covey COMMAND --help` lists a command's flags.\n");
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

int main(int count, char **words)
{
    reserve_standard_streams();
    /* A file-size limit should be a write error with a message. */
    signal(SIGXFSZ, SIG_IGN);
    const char *name = count > 1 ? words[1] : "";
    const char *kind = count > 2 ? words[2] : "";
    if (strcmp(name, "train") == 0 && cv_layer_kind_named(kind))
        return train_gnn(words + 2, false);
    bool known = false;
    for (size_t i = 0; i < CV_COUNT(commands); i++) {
        if (strcmp(name, commands[i].name) != 0)
            continue;
        known = true;
        if (!commands[i].kind || strcmp(kind, commands[i].kind) == 0)
            return commands[i].run(words + (commands[i].kind ? 3 : 2));
    }
    if (strcmp(name, "--version") == 0) {
        printf("covey %s\n", covey_version());
        return conclude(COVEY_OK);
    }
    if (asks_for_help(known ? kind : name)) {
        print_usage(stdout, known ? name : NULL);
        return conclude(COVEY_OK);
    }
    if (count > 1)
        say("there is no command \"%s%s%s\"", name, known && kind[0] ? " " : "", known ? kind : "");
    print_usage(stderr, known ? name : NULL);
    return EXIT_USAGE;
}
