/* A probe is a run of one idle worker, so it needs just what a real one does: mpirun's way to the
 * host, the way back, and the run folder. Each has a process of its own. */
#include "launch/probe.h"

#include "launch/records.h"
#include "launch/watch.h"

#include "base/clock.h"

#include <math.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define AT_ONCE 64
#define LEAST_SECONDS 10.0
#define MOST_SECONDS 30.0
#define POLL_SECONDS 0.01

static bool answers(launch_options options, const char *folder, host one)
{
    double seconds = fmin(fmax(options.timeout, LEAST_SECONDS), MOST_SECONDS);
    attempt job;
    records found = {0};
    one.workers = options.workers = 1;
    options.hosts = &(host_list){&one, 1};
    options.hostfile = one.name;
    options.program = (char *[]){"true", NULL};
    options.is_trainer = true;
    bool runs = attempt_start(&options, folder, false, &job) == COVEY_OK;
    for (double began = cv_now(); runs && cv_now() - began < seconds && !stop_was_asked();) {
        cv_sleep(POLL_SECONDS);
        runs = attempt_is_running(&job);
        records_read(job.control, &found);
    }
    attempt_end(&job);
    return found.succeeded > 0;
}

static pid_t start_probe(const launch_options *options, const char *folder, host one)
{
    pid_t launcher = getpid();
    pid_t child = fork();
    if (child != 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    _exit(getppid() != launcher || !answers(*options, folder, one));
}

/* A probe that could not be run or was cut short leaves its host as it was. */
static bool is_lost_by(pid_t probe, bool was_lost)
{
    int outcome = 0;
    pid_t ended = probe > 0 ? 0 : -1;
    for (; ended == 0; cv_sleep(POLL_SECONDS)) {
        if (stop_was_asked())
            kill(probe, SIGTERM);
        ended = waitpid(probe, &outcome, WNOHANG);
    }
    return ended > 0 && WIFEXITED(outcome) && !stop_was_asked() ? WEXITSTATUS(outcome) != 0
                                                                : was_lost;
}

void probe_hosts(const launch_options *options, const char *folder, bool were_lost)
{
    host_list *hosts = options->hosts;
    bool *is_lost;
    bool has_answer = false;
    if (CV_NEW(is_lost, hosts->count) != COVEY_OK)
        return;
    for (size_t first = 0; first < hosts->count; first += AT_ONCE) {
        pid_t probes[AT_ONCE];
        size_t count = CV_MIN(AT_ONCE, hosts->count - first);
        const host *own = hosts->data + first;
        for (size_t i = 0; i < count; i++)
            probes[i] = own[i].is_lost == were_lost ? start_probe(options, folder, own[i]) : -1;
        for (size_t i = 0; i < count; i++) {
            is_lost[first + i] = is_lost_by(probes[i], own[i].is_lost);
            has_answer |= !is_lost[first + i];
        }
    }
    for (size_t i = 0; has_answer && i < hosts->count; i++)
        hosts->data[i].is_lost = is_lost[i];
    free(is_lost);
}
