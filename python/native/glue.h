/* What the Python package needs beyond the public API. Only libcovey_python.so has these, and they
 * may change with any release. */
#ifndef CV_PYTHON_GLUE_H
#define CV_PYTHON_GLUE_H

#include <covey/covey.h>

COVEY_API const covey_backend *covey_py_single_backend(void);
COVEY_API int covey_py_group_threads(const covey_group *group);
COVEY_API int covey_py_group_host(const covey_group *group, int rank);
/* Counts recoveries, and is -1 while the group has failed. */
COVEY_API int64_t covey_py_group_generation(const covey_group *group);
/* Finishes the group if this process exits with 0. After any other exit the peers may be waiting
 * elsewhere, and Python's own exit handlers are not told the code. */
COVEY_API void covey_py_group_finish_at_exit(covey_group *group);
COVEY_API void covey_py_report_progress(void);

/* Replaces each place in an epoch, below `samples`, by the id that a sampler serves there. */
COVEY_API void covey_py_epoch_order(int64_t samples, uint64_t seed, int64_t epoch, size_t count,
                                    int64_t *values);

/* See elastic/state.h. */
COVEY_API covey_status covey_py_state_add_blob(covey_state *state, const char *name);
COVEY_API covey_status covey_py_state_enter(covey_state *state);
COVEY_API covey_status covey_py_state_leave(covey_state *state, covey_status outcome);
COVEY_API void covey_py_state_salvage(covey_state *state);
/* Room for the next commit's blob. `epoch` is for the log. */
COVEY_API covey_status covey_py_state_stage(covey_state *state, int64_t epoch, size_t bytes,
                                            void **room);
COVEY_API const void *covey_py_state_blob(const covey_state *state, size_t *bytes);
/* From any thread: the next commit returns COVEY_STOPPED on all workers. */
COVEY_API void covey_py_state_ask_stop(covey_state *state);

/* Copies rows end to end, on the group's threads: those at the addresses in `rows`, or with a
 * `base` its rows of the numbers in `rows`, which are int64. */
COVEY_API covey_status covey_py_gather(covey_group *group, const void *base, const void *rows,
                                       size_t count, size_t row_bytes, void *result);
/* Writes each sampled edge's two local ids. */
COVEY_API void covey_py_edge_ends(const covey_sampled_edges *edges, int64_t *neighbors,
                                  int64_t *expanded);
/* See cv_sample_fetch_values. */
COVEY_API covey_status covey_py_node_values(covey_neighbor_sampler *sampler, int type, bool times,
                                            int64_t *values);

#endif
