#include "signals.h"

#include "base/base.h"

#include <signal.h>

#define HURRIED_SECONDS 0.5

static _Atomic double deadline;

static void on_signal(int number)
{
    (void)number;
    double now = cv_now();
    deadline = deadline == 0 ? now + STOP_SECONDS : CV_MIN(deadline, now + HURRIED_SECONDS);
}

void watch_signals(void)
{
    const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < CV_COUNT(signals); i++) {
        struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
        struct sigaction before;
        sigfillset(&action.sa_mask);
        sigaction(signals[i], &action, &before);
        /* Under nohup, SIGHUP has to stay ignored. */
        if (signals[i] == SIGHUP && before.sa_handler == SIG_IGN)
            sigaction(SIGHUP, &before, NULL);
    }
    /* A run outlives whatever was reading its messages. */
    signal(SIGPIPE, SIG_IGN);
}

bool stop_was_asked(void)
{
    return deadline != 0;
}

double stop_deadline(void)
{
    return deadline;
}
