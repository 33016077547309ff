/* What a keeper needs to start its worker. It reads that from a file in the control folder, which
 * only the user can open, and which is deleted once all keepers have called. On mpirun's command
 * line, others could read the values, and words such as ":" would be taken for mpirun's own. */
#ifndef CV_CLI_LAUNCH_ORDERS_H
#define CV_CLI_LAUNCH_ORDERS_H

#include "launch/network.h"

#define ORDERS_FILE "orders"

typedef CV_VECTOR(char *) word_list;

typedef struct orders {
    contact launcher;
    int patience; /* seconds, for call_launcher */
    bool relays_output;
    mode_t file_mask;
    const char *working_folder; /* empty if the workers inherit it */
    /* Each list ends with NULL. */
    char **users_variables; /* empty if the workers inherit them */
    char **own_variables;   /* a name without a value removes that variable */
    char **program;
} orders;

/* Errors name the folder `shown`. */
covey_status orders_write(const orders *given, const char *control_folder, const char *shown);
/* What `found` points to is in `arena`. */
covey_status orders_read(const char *control_folder, cv_arena *arena, orders *found);
/* Gives this process the variables, the file mask and the working folder. It fails only if it
 * cannot enter that folder, and has then done the rest. */
covey_status orders_adopt(const orders *given);

#endif
