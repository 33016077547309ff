/* How an attempt has ended. */
#ifndef CV_CLI_LAUNCH_VERDICT_H
#define CV_CLI_LAUNCH_VERDICT_H

/* The launcher gives up after so many faults of the program's own with no progress between. */
#define MAX_FRUITLESS_TRIES 5

typedef enum verdict {
    VERDICT_NONE,
    VERDICT_DONE,
    VERDICT_STOPPED,
    VERDICT_RESTART,
    VERDICT_RESIZE, /* stopped in good order, to make way for other workers */
    VERDICT_FAILED,
    VERDICT_REFUSED /* failed on bad input */
} verdict;

#endif
