/* The control folder: small files through which a worker and its launcher signal each other.
 * Without a launcher there is no such folder, and these do nothing. */
#ifndef CV_BASE_CONTROL_H
#define CV_BASE_CONTROL_H

#include "base/error.h"

#define CV_ENV_CONTROL "COVEY_CONTROL_FOLDER"

#define CV_CONTROL_PROGRESS "progress" /* its content changes while the run moves */
#define CV_CONTROL_RESTART "restart"   /* a worker gave up on its group */
#define CV_CONTROL_STOP "stop"         /* the launcher wants a checkpoint and an exit */

/* The same, but only if the checkpoint can be saved. The workers decline by deleting it. */
#define CV_CONTROL_RESIZE "resize"

/* Leaves a file of this name, holding the time, in any control folder. */
void cv_control_signal(const char *folder, const char *name);

/* Another name for `path`, into a buffer of CV_PATH_MAX bytes, that leads through the control
 * folder and so to nothing once that is gone. A worker changes files under such names only. The
 * launcher thereby shuts out one that it cannot reach, wherever that one is held up. */
covey_status cv_control_fence(const char *path, char *fenced);
/* Deletes a file through the fence, as far as it can. */
void cv_control_unlink(const char *path);

void cv_control_report_progress(void);
void cv_control_ask_restart(void);
bool cv_control_has(const char *name);
void cv_control_decline(const char *name);
/* Either kind of stop. */
bool cv_control_stop_wanted(void);

#endif
