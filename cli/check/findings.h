/* What `covey check` finds on the host that it runs on, and by a short training. */
#ifndef CV_CLI_CHECK_FINDINGS_H
#define CV_CLI_CHECK_FINDINGS_H

#include "launch/launcher.h"

#define FINDING_BYTES 1024

/* Each describes one thing, in a buffer of FINDING_BYTES. One that fails names the remedy. */
typedef covey_status finder(char *text);

/* The same text means the same program, byte for byte. */
finder find_build;
finder find_mpi;
finder find_processor;
finder find_kernels;
finder find_xgboost;
finder find_gpus;
finder find_open_files;
finder find_shared_memory;

/* Trains in `folder` with and without the kill, and fails unless the models are equal. It says how
 * the run recovered, in a buffer of FINDING_BYTES. */
covey_status run_trial(const launch_options *options, const char *folder, char *text);

covey_status checksum_file(const char *path, uint64_t *checksum);

#endif
