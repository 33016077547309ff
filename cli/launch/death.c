#include "launch/death.h"

#include <signal.h>
#include <sys/resource.h>

/* Linux does not say who has sent SIGKILL. But nobody else is likely to hit a program, time after
 * time, before it has computed for this long. */
#define NEWBORN_SECONDS 0.01

long memory_kills(void)
{
    static const char label[] = "oom_kill ";
    char line[128];
    long count = 0;
    FILE *file = fopen("/proc/vmstat", "re");
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, label, strlen(label)) == 0)
            count = strtol(line + strlen(label), NULL, 10);
    if (file)
        fclose(file);
    return count;
}

static double childrens_seconds(void)
{
    struct rusage used = {0};
    getrusage(RUSAGE_CHILDREN, &used);
    return (double)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
           1e-6 * (double)(used.ru_utime.tv_usec + used.ru_stime.tv_usec);
}

bool is_own_death(int signal_number, bool has_called, long memory_kills_before)
{
    if (!has_called && childrens_seconds() < NEWBORN_SECONDS)
        return true;
    if (signal_number == SIGKILL || signal_number == 0)
        return memory_kills() > memory_kills_before;
    return signal_number != SIGTERM && signal_number != SIGINT && signal_number != SIGHUP;
}
