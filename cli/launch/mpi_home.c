#include "launch/mpi_home.h"

#include <stdlib.h>

const char *mpirun_path(void)
{
    const char *chosen = getenv("COVEY_MPIRUN");
    return chosen ? chosen : COVEY_MPIRUN;
}
