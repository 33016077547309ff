#include "launch/resource_limits.h"

#include <sys/resource.h>
#include <sys/shm.h>
#include <unistd.h>

#define MEBIBYTE ((rlim_t)1 << 20)

/* mpirun holds a few pipes and a socket for each worker of its host. */
static rlim_t files_needed(int64_t workers)
{
    return 64 + 8 * (rlim_t)workers;
}

void allow_open_files(int64_t workers)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= files_needed(workers))
        return;
    files.rlim_cur = CV_MIN(files_needed(workers), files.rlim_max);
    setrlimit(RLIMIT_NOFILE, &files);
}

/* Open MPI takes 16 MiB for each worker. */
bool has_room_for_segments(int64_t workers)
{
    int segment =
        shmget(IPC_PRIVATE, 16 * MEBIBYTE * (size_t)workers, IPC_CREAT | SHM_NORESERVE | 0600);
    return segment >= 0 && shmctl(segment, IPC_RMID, NULL) == 0;
}

covey_status check_limits(int64_t workers)
{
    const struct {
        int resource;
        const char *what;
        char flag; /* of ulimit */
        rlim_t needed;
        rlim_t unit;
    } limits[] = {
        {RLIMIT_NOFILE, "open files", 'n', files_needed(workers), 1},
        /* Threads count too, and root is exempt. */
        {RLIMIT_NPROC, "processes", 'u', geteuid() ? 32 + 16 * (rlim_t)workers : 0, 1},
        {RLIMIT_AS, "MiB of address space", 'v', 1024 * MEBIBYTE, MEBIBYTE},
        {RLIMIT_FSIZE, "MiB in a file", 'f', 64 * MEBIBYTE, MEBIBYTE},
    };
    allow_open_files(workers);
    for (size_t i = 0; i < CV_COUNT(limits); i++) {
        struct rlimit found;
        if (getrlimit(limits[i].resource, &found) != 0 || found.rlim_cur >= limits[i].needed)
            continue;
        return cv_fail(COVEY_ERR_UNSUPPORTED,
                       "the limit is %" PRIu64 " %s, and the run may need %" PRIu64
                       "; raise it with `ulimit -%c`",
                       (uint64_t)(found.rlim_cur / limits[i].unit), limits[i].what,
                       (uint64_t)(limits[i].needed / limits[i].unit), limits[i].flag);
    }
    return COVEY_OK;
}
