/* What a keeper needs to reach the launcher and start its worker. It reads that from a file in the
 * control folder, which only the user can open. On mpirun's command line, others could read the
 * secret, and words such as ":" would be taken for mpirun's own. */
#ifndef CV_CLI_LAUNCH_ORDERS_H
#define CV_CLI_LAUNCH_ORDERS_H

#include "launch/network.h"

/* It is stored as it is in memory, since every host has the same build of Covey. */
typedef struct orders_head {
    contact launcher;
    int patience; /* seconds, for call_launcher */
    bool relays_output;
    /* Once a keeper fails, mpirun would end the other workers before they have saved their work. */
    bool outlives_worker;
    char padding[2]; /* named, so that it is zeroed and no stray memory is stored */
    mode_t file_mask;
} orders_head;

typedef struct orders {
    orders_head head;
    const char *working_folder; /* empty if the workers inherit it */
    char **program;             /* ends with NULL */
} orders;

/* Errors name the folder `shown`. */
covey_status orders_write(const orders *given, const char *control_folder, const char *shown);
bool orders_are_written(const char *control_folder);
/* What `found` points to is in `arena`. */
covey_status orders_read(const char *control_folder, cv_arena *arena, orders *found);

#endif
