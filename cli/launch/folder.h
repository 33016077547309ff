/* The run folder as a command holds it, and as other commands see that. */
#ifndef CV_CLI_LAUNCH_FOLDER_H
#define CV_CLI_LAUNCH_FOLDER_H

#include "base/file.h"

#define LOG_FILE "workers.log"
#define CONTROL_PREFIX ".control-"
/* What the latest command was asked for, and how it ended. */
#define LAUNCH_FILE "launch.json"
/* `covey resize` leaves it for the launcher: {"workers": N}. */
#define RESIZE_FILE ".resize"

/* Starts with a `lock` of -1. */
typedef struct run_folder {
    char path[CV_PATH_MAX]; /* absolute */
    int made;               /* of it and its parents, as many as this command made */
    int lock;
    bool is_held;
} run_folder;

/* Makes the folder, or without a `path` a temporary one that other hosts may have to see; locks it,
 * and cuts off whatever is left of earlier commands. It needs releasing even after a failure. */
covey_status run_folder_take(const char *path, bool is_shared, run_folder *folder);
/* Removes control folders, and files that were half written. */
void run_folder_sweep(const run_folder *folder);
/* With `discards`, it also removes what this command made. */
void run_folder_release(run_folder *folder, bool discards);

/* Ends the writing of the workers that have this control folder; see cv_control_fence. */
void control_folder_remove(const char *path);

/* If it is, `earlier` is how many bytes of the log are from commands before the live one. */
bool run_is_live(const char *path, uint64_t *earlier);

#endif
