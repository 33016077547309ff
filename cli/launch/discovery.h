/* Runs the user's script that lists the hosts, again and again, without holding the launcher up. */
#ifndef CV_CLI_LAUNCH_DISCOVERY_H
#define CV_CLI_LAUNCH_DISCOVERY_H

#include "launch/hosts.h"

#include <sys/types.h>

/* Starts zeroed but for the first two. */
typedef struct discovery {
    const char *script;
    int64_t default_slots;
    pid_t child;
    int listing; /* the child's output, while there is one */
    double started_at;
    bool has_answered; /* at least once */
} discovery;

/* Starts the script when that is due, and takes its answer into `hosts` when there is one. A host
 * keeps its place in the list for good, and is withdrawn while the script leaves it out.
 * `has_taken_away` is set if a host that has served now has fewer slots. A failure leaves the hosts
 * as they were. */
covey_status discovery_follow(discovery *self, host_list *hosts, bool *has_taken_away);
void discovery_close(discovery *self);

#endif
