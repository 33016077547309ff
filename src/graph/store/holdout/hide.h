/* Takes the held-out pairs and the future out of one set of lists. */
#ifndef CV_GRAPH_STORE_HOLDOUT_HIDE_H
#define CV_GRAPH_STORE_HOLDOUT_HIDE_H

#include "graph/store/holdout/splitter.h"

/* Collective. `seen` becomes a copy in `arena`, or `whole` if this worker has nothing to hide. */
covey_status cv_lists_hide(cv_splitter *splitter, cv_lists *whole, bool is_timed, cv_arena *arena,
                           cv_lists **seen);

#endif
