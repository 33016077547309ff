/* What `covey check` finds on the host that it runs on. */
#ifndef CV_CLI_CHECK_MACHINE_H
#define CV_CLI_CHECK_MACHINE_H

#include "base/base.h"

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

#endif
