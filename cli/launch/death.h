/* Tells a kill from outside from a death that a worker has brought on itself. Only the second kind
 * can make the launcher give up. */
#ifndef CV_CLI_LAUNCH_DEATH_H
#define CV_CLI_LAUNCH_DEATH_H

#include "base/base.h"

/* How many processes this host has killed for lack of memory. */
long memory_kills(void);
/* For a keeper whose worker has died of that signal, and has been waited for. */
bool is_own_death(int signal_number, bool has_called, long memory_kills_before);

#endif
