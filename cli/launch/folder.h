/* The run folder as a command holds it, and as other commands see that. */
#ifndef CV_CLI_LAUNCH_FOLDER_H
#define CV_CLI_LAUNCH_FOLDER_H

#include "base/base.h"

#include <sys/stat.h>

#define LOG_FILE "workers.log"
#define CONTROL_PREFIX ".control-"
/* What the latest command was asked for, and how it ended. */
#define LAUNCH_FILE "launch.json"
/* `covey resize` leaves it for the launcher: {"workers": N}. */
#define RESIZE_FILE ".resize"
#define REPORT_FILE "report.html"

#define RUN_FOLDER_INIT                                                                            \
    {                                                                                              \
        .fd = -1, .lock = -1                                                                       \
    }

typedef struct run_folder {
    char given[CV_PATH_MAX]; /* as the user named it */
    char path[CV_PATH_MAX];  /* absolute, for the workers and for messages */
    /* Leads to this very folder wherever it is moved, so that the launcher never changes one that
     * has taken its place. It works in this process only. */
    char handle[32];
    int fd;
    int made; /* of it and its parents, as many as this command made */
    int lock;
    struct stat lock_file;
    bool is_held;
} run_folder;

/* Makes the folder, or without a `path` a temporary one that other hosts may have to see; locks it,
 * and removes what earlier commands have left. It needs releasing even after a failure. */
covey_status run_folder_take(const char *path, bool is_shared, run_folder *folder);
/* Fails unless the user's name for it still leads to this folder, with this command's lock. It also
 * makes NFS show what other hosts have put there. */
covey_status run_folder_check(const run_folder *folder);
/* The same, and finds its absolute path anew, since a folder above it may have been renamed. */
covey_status run_folder_locate(run_folder *folder);
/* Adds all of the bytes to one of its files, or none. */
covey_status run_folder_append(const run_folder *folder, const char *name, const void *data,
                               size_t bytes);
/* Removes control folders, and files that were half written. */
void run_folder_sweep(const run_folder *folder);
/* With `discards`, it also removes what this command made. */
void run_folder_release(run_folder *folder, bool discards);

/* Ends the writing of the workers that have this control folder; see base/fence.h. */
void control_folder_remove(const char *path);

/* Whether a command holds the folder. If so, the log's first `earlier` bytes predate it. */
bool run_is_live(const char *path, uint64_t *earlier);

#endif
