/* The hosts of a run, and how many workers each has. */
#ifndef CV_CLI_LAUNCH_HOSTS_H
#define CV_CLI_LAUNCH_HOSTS_H

#include "base/base.h"

#define MAX_WORKERS 65536
#define MAX_HOSTS 65536

typedef struct host {
    const char *name;
    const char *extras; /* words for mpirun, each after a blank */
    int64_t slots;      /* 0 if not given */
    int64_t workers;
    int64_t members; /* those of them that are in the torch engine's group */
    bool has_served;
    bool is_lost;
    bool is_withdrawn; /* it counts as lost because the discovery script no longer lists it */
} host;

/* Starts zeroed. Without hosts, the run is on this one. */
typedef struct host_list {
    host *data;
    size_t count;
    size_t capacity;
    cv_arena arena;
} host_list;

const char *own_host_name(void);
bool is_this_host(const char *name);

covey_status hosts_add(host_list *hosts, const char *name, int64_t slots, const char *extras);
/* From a file, or from words such as "node1:4,node2:2", or with neither from the allocation. */
covey_status hosts_find(const char *path, const char *words, host_list *hosts);
/* From what a script has printed, which may name no host, and a host twice. */
covey_status hosts_read_listing(const char *path, const char *script, host_list *hosts);
covey_status hosts_read_file(const char *path, host_list *hosts);
/* From Slurm's SLURM_JOB_NODELIST and SLURM_TASKS_PER_NODE, of which the second may be NULL. */
covey_status hosts_read_slurm(const char *nodes, const char *tasks, host_list *hosts);
/* From LSF's LSB_MCPU_HOSTS, such as "node1 4 node2 2". */
covey_status hosts_read_lsf(const char *list, host_list *hosts);
/* From whichever of Slurm, PBS and LSF has started this command. It gives no hosts outside an
 * allocation, and in one of this host alone. */
covey_status hosts_read_allocation(host_list *hosts);
void hosts_free(host_list *hosts);

/* Fills the slots of the hosts that are not lost, in order. The rest of the workers go in turn to
 * those without a number of slots, or else to all. */
void hosts_place(host_list *hosts, int64_t workers);
/* How many workers go on: those of the hosts that are not lost, and more in any free slots of
 * theirs, up to `wanted`. */
int64_t hosts_workers_left(const host_list *hosts, int64_t wanted);
/* The hosts that have workers, as a file for mpirun. */
covey_status hosts_write(const host_list *hosts, bool for_open_mpi, int fd);

#endif
