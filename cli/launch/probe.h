/* A probe is a short run of one process. It tests what a real run needs: that mpirun reaches the
 * host, that the keeper reaches the launcher, and that the host sees the run folder. */
#ifndef CV_CLI_LAUNCH_PROBE_H
#define CV_CLI_LAUNCH_PROBE_H

#include "launch/attempt.h"

/* Runs `program` on one host. It has ended when this returns, and `job` has its output and needs
 * freeing. */
covey_status probe_host(const launch_options *options, const run_folder *folder, host one,
                        char **program, output_target output, attempt *job);

/* Returns whether the host has passed. It runs in a process of its own. */
typedef bool host_test(const launch_options *options, const run_folder *folder, host one);
/* Tests the hosts whose `is_lost` is `were_lost`, many at a time. `has_failed` gets a value for
 * every host; one that was not tested to the end gets its `is_lost`. */
void test_hosts(const launch_options *options, const run_folder *folder, host_test *test,
                bool were_lost, bool *has_failed);

/* Probes the hosts whose `is_lost` is `were_lost`, and sets that anew. If none of the others
 * answers, the fault is likelier to be here, and they stay. */
void probe_hosts(const launch_options *options, const run_folder *folder, bool were_lost);

/* Probes one host in the background. The child exits with 0 if the host has answered. */
pid_t probe_start(const launch_options *options, const run_folder *folder, host one);

/* Starts MPI on the first host with the site's settings, and names the transport that it takes, in
 * a buffer of TRANSPORT_BYTES. It is COVEY_ERR_RESTART if MPI does not start. */
covey_status probe_transport(const launch_options *options, const run_folder *folder,
                             char *transport);

#endif
