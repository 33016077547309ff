#include "launch/mpirun.h"

#include "launch/resource_limits.h"

#include <unistd.h>

#define MOST_WORDS 32

/* NULL if this installation has no MPI of its own. */
static const char *bundled_mpirun(void)
{
    static char path[CV_PATH_MAX];
    char found[CV_PATH_MAX];
    return cv_bundle_find(CV_BUNDLE_MPIRUN, found) ? realpath(found, path) : NULL;
}

const char *mpirun_path(void)
{
    const char *chosen = getenv("COVEY_MPIRUN");
    if (!chosen)
        chosen = bundled_mpirun();
    return chosen ? chosen : COVEY_MPIRUN;
}

const char *const *mpirun_altered_variables(void)
{
    static const char *const none[] = {NULL};
    static const char *const altered[] = {"OPAL_PREFIX",
                                          "PMIX_PREFIX",
                                          "PRTE_PREFIX",
                                          "OMPI_LIBDIR_LOC",
                                          "LD_LIBRARY_PATH",
                                          "DYLD_LIBRARY_PATH",
                                          "PRTE_MCA_prte_launch_agent",
                                          NULL};
    return bundled_mpirun() ? altered : none;
}

/* Open MPI hands its own path to the other hosts' shells without quotes. */
static covey_status check_remote_start(void)
{
    const char *path = mpirun_path();
    const char *odd = strpbrk(path, " \t\n\"'`$&;|<>()\\*?");
    if (!odd || !COVEY_OPEN_MPI)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_UNSUPPORTED,
                   "%s: Open MPI cannot start on other hosts from a path with \"%c\" in it; "
                   "install Covey in a folder whose path has none",
                   path, *odd);
}

bool uses_mpi(const launch_options *options)
{
    return options->engine == ENGINE_MPI && may_leave_host(options);
}

bool may_recover_in_place(const launch_options *options)
{
    return COVEY_HAVE_ULFM && options->engine == ENGINE_MPI && options->workers > 1 &&
           options->recovery == RECOVERY_AUTO;
}

bool recovers_in_place(const launch_options *options)
{
    return may_recover_in_place(options) && strcmp(options->transport, RECOVERING_TRANSPORT) == 0;
}

covey_status check_mpi(const launch_options *options)
{
    if (uses_mpi(options) && !mpirun_path()[0])
        return cv_fail(COVEY_ERR_UNSUPPORTED, "several workers need MPI, and this Covey was built "
                                              "without it; install Open MPI and build Covey again");
    if (uses_mpi(options) && access(mpirun_path(), X_OK) != 0)
        return cv_fail_errno(COVEY_ERR_UNSUPPORTED, "%s (set COVEY_MPIRUN if it has moved)",
                             mpirun_path());
    return uses_mpi(options) && options->hosts->count > 1 ? check_remote_start() : COVEY_OK;
}

/* A list after "^" rules transports out, as Debian does with UCX, and chooses none. */
static bool file_chooses_transport(const char *folder, const char *name)
{
    char path[CV_PATH_MAX];
    char line[512];
    char value[256];
    bool chooses = false;
    FILE *file =
        folder && cv_path(path, "%s/%s", folder, name) == COVEY_OK ? fopen(path, "re") : NULL;
    while (file && fgets(line, sizeof line, file))
        if (sscanf(line, " pml = %255s", value) == 1)
            chooses = value[0] == '^' ? strstr(value, RECOVERING_TRANSPORT) != NULL
                                      : strcmp(value, RECOVERING_TRANSPORT) != 0;
    if (file)
        fclose(file);
    return chooses;
}

bool mpi_chooses_transport(const launch_options *options)
{
    const char *const variables[] = {"OMPI_MCA_mtl", "OMPI_MCA_mca_base_param_files",
                                     "OMPI_MCA_mca_param_files",
                                     "OMPI_MCA_mca_base_envar_file_prefix"};
    const char *chosen = getenv("OMPI_MCA_pml");
    char programs[CV_PATH_MAX];
    if (chosen)
        return strcmp(chosen, RECOVERING_TRANSPORT) != 0;
    for (size_t i = 0; i < CV_COUNT(variables); i++)
        if (getenv(variables[i]))
            return true;
    return spans_hosts(options) ||
           file_chooses_transport(getenv("HOME"), ".openmpi/mca-params.conf") ||
           (cv_path_parent(mpirun_path(), programs) == COVEY_OK &&
            file_chooses_transport(programs, "../etc/openmpi-mca-params.conf"));
}

/* The folder is on this host alone. Open MPI refuses a local setting beside the one for all hosts,
 * and version 4 gives its workers that one by itself. */
static void name_session_folder(const launch_options *options, const char *folder)
{
    if (COVEY_OPEN_MPI >= 5 && !getenv("PRTE_MCA_prte_tmpdir_base") &&
        !getenv("OMPI_MCA_orte_tmpdir_base"))
        setenv("PRTE_MCA_prte_local_tmpdir_base", folder, 0);
    if (COVEY_OPEN_MPI < 5 && !spans_hosts(options))
        setenv("OMPI_MCA_orte_tmpdir_base", folder, 0);
}

/* These are defaults: the user's own settings of the same variables win. */
static void configure_open_mpi(const launch_options *options, const mpirun_plan *plan)
{
    bool is_transport_free = !mpi_chooses_transport(options);
    setenv("OMPI_ALLOW_RUN_AS_ROOT", "1", 0);
    setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1", 0);
    setenv("OMPI_MCA_mpi_yield_when_idle", "1", 0);
    /* A thread sends MPI's explanation to mpirun, so a process that aborts at once may lose it. */
    setenv("OMPI_MCA_opal_abort_delay", "1", 0);
    /* System V shared memory has no file in /dev/shm, and goes away with the last process that has
     * it, however that one ends. */
    if (has_room_for_segments(plan->processes))
        setenv("OMPI_MCA_shmem_sysv_priority", "100", 0);
    /* A restart or a probe may begin before Slurm has cleared the step before it. */
    setenv("SLURM_OVERLAP", "1", 0);
    /* MPI would choose this transport anyway, and naming it saves the search for others. */
    if (is_transport_free || strcmp(options->transport, RECOVERING_TRANSPORT) == 0)
        setenv("OMPI_MCA_pml", RECOVERING_TRANSPORT, 1);
    if (recovers_in_place(options))
        setenv("OMPI_MCA_async_mpi_finalize", "1", 0);
    if (plan->session_folder[0])
        name_session_folder(options, plan->session_folder);
    if (spans_hosts(options))
        return;
    if (is_transport_free)
        setenv("OMPI_MCA_btl", COVEY_OPEN_MPI >= 5 ? "self,sm" : "self,vader", 0);
    setenv("OMPI_MCA_btl_tcp_if_include", "lo", 0);
}

static void add_words(const char **words, const char *const *list)
{
    while (*words)
        words++;
    while (*list)
        *words++ = *list++;
}

covey_status become_mpirun(const launch_options *options, const mpirun_plan *plan,
                           char *const *program)
{
    char processes[24];
    const char *words[MOST_WORDS] = {mpirun_path(), "-n", processes};
    snprintf(processes, sizeof processes, "%" PRId64, plan->processes);
    if (spans_hosts(options))
        add_words(words,
                  (const char *[]){COVEY_OPEN_MPI ? "--hostfile" : "-f", plan->hostfile, NULL});
    if (COVEY_OPEN_MPI) {
        configure_open_mpi(options, plan);
        add_words(words,
                  (const char *[]){"--map-by", "slot:OVERSUBSCRIBE", "--bind-to", "none", NULL});
    }
    if (recovers_in_place(options))
        add_words(words, (const char *[]){"--with-ft", "ulfm", NULL});
    add_words(words, (const char *const *)program);
    execv(words[0], (char *const *)words);
    return cv_fail_errno(COVEY_ERR_IO, "%s: cannot run the program", words[0]);
}
