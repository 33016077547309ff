/* What the Python package needs beyond the public API. Only libcovey_python.so has these, and they
 * may change with any release. */
#ifndef CV_PYTHON_GLUE_H
#define CV_PYTHON_GLUE_H

#include <covey/covey.h>

COVEY_API const covey_backend *covey_py_single_backend(void);
COVEY_API int64_t covey_py_srun_tasks(void);
COVEY_API covey_status covey_py_group_sum_nodes(covey_group *group, int slices, covey_dtype dtype,
                                                size_t count, void *const *mine, void *sum);
COVEY_API int covey_py_group_threads(const covey_group *group);
COVEY_API int covey_py_group_host(const covey_group *group, int rank);
/* Counts recoveries, and is -1 while the group has failed. */
COVEY_API int64_t covey_py_group_generation(const covey_group *group);
/* Finishes the group if this process exits with 0. After any other exit the peers may be waiting
 * elsewhere, and Python's own exit handlers are not told the code. */
COVEY_API void covey_py_group_finish_at_exit(covey_group *group);
COVEY_API void covey_py_report_progress(void);

/* Messages that move beside the group's collectives, as a loose batch of group/transfer.h.
 * `messages` has a peer, an address and a size for each, with the sends first. Both calls set
 * `*batch` to NULL once it has ended, and the second waits up to `seconds` for that. */
COVEY_API covey_status covey_py_messages_start(covey_group *group, int tag, size_t sends,
                                               size_t count, const int64_t *messages, void **batch);
COVEY_API covey_status covey_py_messages_wait(covey_group *group, double seconds, void **batch);
COVEY_API double covey_py_group_timeout(const covey_group *group);
/* Whether the launcher has said that a worker is lost and the run restarts. */
COVEY_API bool covey_py_should_give_up(void);
/* Fails the group, unless it has failed before, and returns its failure. */
COVEY_API covey_status covey_py_group_fail(covey_group *group, covey_status status);

/* Cuts the batch at `cursor` as a sampler does: `places` gets each share's start, and the end. */
COVEY_API void covey_py_epoch_cut(int64_t samples, int64_t cursor, int64_t batch, int shares,
                                  int64_t *places);
/* Replaces each place in an epoch, below `samples`, by the id that a sampler serves there. */
COVEY_API void covey_py_epoch_order(int64_t samples, uint64_t seed, int64_t epoch, size_t count,
                                    int64_t *values);

/* See elastic/elastic.h. */
COVEY_API covey_status covey_py_state_add_blob(covey_state *state, const char *name);
COVEY_API covey_status covey_py_state_enter(covey_state *state);
COVEY_API covey_status covey_py_state_leave(covey_state *state, covey_status outcome);
COVEY_API void covey_py_state_salvage(covey_state *state);
/* Room for the next commit's blob. `epoch` is for the log. */
COVEY_API covey_status covey_py_state_stage(covey_state *state, int64_t epoch, size_t bytes,
                                            void **room);
/* In its place, for a blob that is too large to have twice. See elastic/blob.h. */
typedef void covey_py_fill_fn(int64_t number, void *room, size_t capacity, bool *is_filled);
typedef void covey_py_let_go_fn(void);
COVEY_API void covey_py_state_set_source(covey_state *state, covey_py_fill_fn *fill,
                                         covey_py_let_go_fn *let_go);
COVEY_API void covey_py_state_plan(covey_state *state, int64_t epoch, int64_t number, size_t bytes,
                                   bool is_deferred, bool is_decided);
COVEY_API covey_status covey_py_state_require_blob(covey_state *state);
COVEY_API void covey_py_state_set_own_folder(covey_state *state);
COVEY_API void covey_py_state_warn(covey_state *state, const char *message);
COVEY_API const void *covey_py_state_blob(const covey_state *state, size_t *bytes);
/* From any thread: the next commit returns COVEY_STOPPED on all workers. */
COVEY_API void covey_py_state_ask_stop(covey_state *state);
/* Returns false, and does nothing, without a launcher. */
COVEY_API bool covey_py_want_to_leave(void);
COVEY_API bool covey_py_state_has_requests(covey_state *state);
COVEY_API covey_status covey_py_state_commit_alone(covey_state *state, int64_t steps, double loss);
/* These tell the launcher how far the program can follow a change of its group; see
 * CV_MESSAGE_CLOSED and CV_MESSAGE_FIXED. `state` may be NULL. */
COVEY_API void covey_py_refuse_newcomers(void);
COVEY_API void covey_py_fix_group(covey_state *state);
COVEY_API int covey_py_cores(void);
COVEY_API void covey_py_group_mark_newcomer(covey_group *group);
COVEY_API bool covey_py_state_is_from_peer(const covey_state *state);

/* The calls of src/mix/outer.h, with one note. */
typedef struct cv_outer cv_outer;
COVEY_API covey_status covey_py_outer_create(covey_group *group, const covey_mixer_options *mixing,
                                             int64_t period, void *model, void *velocity,
                                             cv_outer **outer);
COVEY_API void covey_py_outer_destroy(cv_outer *outer);
COVEY_API covey_status covey_py_outer_reset(cv_outer *outer, void *weights);
COVEY_API covey_status covey_py_outer_send(cv_outer *outer, int64_t steps, double note,
                                           void *weights);
COVEY_API covey_status covey_py_outer_wait(cv_outer *outer);
COVEY_API covey_status covey_py_outer_receive(cv_outer *outer, double *note);

/* Copies sizes[i] bytes from the address sources[i] to room + offsets[i], on the group's threads if
 * `group` is given. The offsets rise. */
COVEY_API void covey_py_copy_blocks(covey_group *group, void *room, size_t count,
                                    const uint64_t *sources, const uint64_t *offsets,
                                    const uint64_t *sizes);

/* Until the end of the watch, a thread salvages the state when the process aborts, or does not get
 * to its next commit soon after SIGTERM. Returns false if another state is being watched. */
COVEY_API bool covey_py_rescue_begin(covey_state *state);
COVEY_API void covey_py_rescue_end(void);

/* See cv_xgboost_prefer. */
COVEY_API void covey_py_xgboost_prefer(const char *path);
COVEY_API uint64_t covey_py_matrix_content(const covey_matrix *matrix);

/* See boost/packed.h. `piece` has the rounds from `first` on. */
typedef struct covey_py_packed {
    const char *outline;
    int64_t first;
    size_t piece_bytes;
    const void *piece;
    size_t margin_bytes;
    const void *margins;
} covey_py_packed;

/* The rounds from `first` on, or all if they cannot be cut. It lasts until the booster's next call.
 */
COVEY_API covey_status covey_py_booster_export(covey_booster *booster, int64_t first,
                                               covey_py_packed *packed);
/* For a booster that has never grown a round: adds the rounds that it lacks. */
COVEY_API covey_status covey_py_booster_import(covey_booster *booster,
                                               const covey_py_packed *packed);
/* covey_booster_model with two texts of JSON, each optional: a model whose trees go first, and the
 * features' categories. */
COVEY_API covey_status covey_py_booster_model(covey_booster *booster, const char *earlier,
                                              const char *categories, const char **text,
                                              size_t *bytes);
COVEY_API void covey_py_booster_adopt(covey_booster *booster, covey_booster *other);
/* How often XGBoost's form of a matrix has been built. */
COVEY_API int64_t covey_py_booster_builds(const covey_booster *booster);
COVEY_API covey_status covey_py_booster_set(covey_booster *booster, const char *name,
                                            const char *value);
/* For a new booster: its model will have this one's trees in it, which DART may weigh anew. */
COVEY_API covey_status covey_py_booster_start_from(covey_booster *booster, const char *model);
/* Collective: closes the connection among the workers' XGBoost, which the next round opens again.
 * If this worker `has_failed`, it is local and leaves the connection broken. */
COVEY_API covey_status covey_py_booster_disconnect(covey_booster *booster, bool has_failed);

/* A round in parts; see boost/booster.h. Predictions are for a matrix of the latest request, and
 * last until the next call. */
COVEY_API covey_status covey_py_booster_prepare(covey_booster *booster, const covey_matrix *train,
                                                const covey_evaluation *evaluations, size_t count);
COVEY_API covey_status covey_py_booster_predict(covey_booster *booster, const covey_matrix *matrix,
                                                int kind, const float **values, size_t *count);
COVEY_API covey_status covey_py_booster_grow(covey_booster *booster, const covey_matrix *train,
                                             const covey_evaluation *evaluations, size_t count,
                                             const float *gradients, const char **line);
COVEY_API covey_status covey_py_booster_add_round(covey_booster *booster, const char *line);

/* See sparse/cuda. A GPU here is a queue with its workspace, for one thread at a time. */
typedef struct covey_py_gpu covey_py_gpu;

/* Fails with COVEY_ERR_UNSUPPORTED if the plug-in is missing, or cannot run on that GPU. */
COVEY_API covey_status covey_py_gpu_create(int number, covey_py_gpu **result);
COVEY_API void covey_py_gpu_destroy(covey_py_gpu *gpu);
/* The GPU must outlive the table. */
COVEY_API covey_status covey_py_gpu_take_table(covey_py_gpu *gpu, covey_table *table);

/* These work in the order of a CUDA stream, on addresses in the GPU's memory. Ids have 32 bits if
 * `is_narrow`, which those of a table never are. A delivery without room fails on all workers. */
COVEY_API covey_status covey_py_gpu_local_ids(covey_py_gpu *gpu, uint64_t stream, uint64_t ids,
                                              size_t count, bool is_narrow,
                                              const covey_row_partition *partition,
                                              uint64_t locals);
COVEY_API covey_status covey_py_gpu_global_ids(covey_py_gpu *gpu, uint64_t stream, uint64_t ids,
                                               size_t count, bool is_narrow,
                                               const covey_row_partition *partition, int owner,
                                               uint64_t globals);
COVEY_API covey_status covey_py_gpu_permute(covey_py_gpu *gpu, uint64_t stream, uint64_t ids,
                                            size_t count, bool is_narrow,
                                            const covey_row_partition *partition, uint64_t order,
                                            uint64_t counts);
COVEY_API covey_status covey_py_gpu_pull(covey_py_gpu *gpu, uint64_t stream, uint64_t ids,
                                         size_t count, bool is_narrow, covey_group *group,
                                         const covey_row_partition *partition, uint64_t shard,
                                         size_t row_bytes, uint64_t rows);
COVEY_API covey_status covey_py_gpu_push_count(covey_py_gpu *gpu, uint64_t stream, uint64_t ids,
                                               size_t count, bool is_narrow, covey_group *group,
                                               const covey_row_partition *partition,
                                               size_t row_bytes, size_t *received);
COVEY_API covey_status covey_py_gpu_push_deliver(covey_py_gpu *gpu, uint64_t stream, uint64_t ids,
                                                 size_t count, bool is_narrow, covey_group *group,
                                                 uint64_t rows, size_t row_bytes,
                                                 uint64_t received_ids, uint64_t received_rows);
COVEY_API covey_status covey_py_gpu_table_pull(covey_py_gpu *gpu, uint64_t stream, uint64_t ids,
                                               size_t count, bool is_narrow, covey_table *table,
                                               uint64_t rows);
COVEY_API covey_status covey_py_gpu_table_update(covey_py_gpu *gpu, uint64_t stream, uint64_t ids,
                                                 size_t count, bool is_narrow, covey_table *table,
                                                 uint64_t gradients, double learning_rate);

/* Copies rows end to end, on the group's threads: those at the addresses in `rows`, or with a
 * `base` its rows of the numbers in `rows`, which are int64. */
COVEY_API covey_status covey_py_gather(covey_group *group, const void *base, const void *rows,
                                       size_t count, size_t row_bytes, void *result);
/* Writes each sampled edge's two local ids. */
COVEY_API void covey_py_edge_ends(const covey_sampled_edges *edges, int64_t *neighbors,
                                  int64_t *expanded);
/* Collective: fetches the labels or the times of a type's nodes in the latest samples. */
COVEY_API covey_status covey_py_node_values(covey_graph *graph, covey_neighbor_sampler *sampler,
                                            int type, bool times, int64_t *values);

/* Collective: samples around one slice; see cv_sampler_prepare. */
COVEY_API covey_status covey_py_sample(covey_neighbor_sampler *sampler, uint64_t seed,
                                       const covey_seeds *seeds, const covey_seeds *roots,
                                       const covey_sample **sample);
/* For a node type with times. The first replaces each time by the number of nodes that exist by
 * then, and the second each place in the order of time by its node. */
COVEY_API covey_status covey_py_count_existing(covey_graph *graph, int type, size_t count,
                                               int64_t *values);
COVEY_API covey_status covey_py_nodes_by_time(covey_graph *graph, int type, size_t count,
                                              int64_t *values);

/* Uniform draws of `fanout` from each of `count` runs of indices, from begins[i] to ends[i]. A run
 * with no more than that is taken whole, unless with replacement. The first call gives the number
 * of random words that the second reads. `picks` gets the indices, end to end. */
COVEY_API size_t covey_py_words_to_pick(const int64_t *begins, const int64_t *ends, size_t count,
                                        int64_t fanout, bool replace);
COVEY_API covey_status covey_py_pick(const int64_t *begins, const int64_t *ends, size_t count,
                                     int64_t fanout, bool replace, const uint64_t *words,
                                     int64_t *picks);

/* See cv_gpu_count. */
COVEY_API covey_status covey_py_gpu_count(int *gpus);

/* A graph within a GPU's reach; see cv_gpu_graph. One thread at a time uses it, its columns
 * and its samplers. A negative `budget` is the default one. */
typedef struct covey_py_gpu_graph covey_py_gpu_graph;
COVEY_API covey_status covey_py_gpu_graph_open(const covey_graph *graph, int gpu, int64_t budget,
                                               covey_py_gpu_graph **result);
COVEY_API void covey_py_gpu_graph_close(covey_py_gpu_graph *graph);

/* A row for each node of a type, or for each edge. Types are numbered as a sample's sets are: the
 * nodes' and then the edges'. */
typedef struct covey_py_column covey_py_column;
/* `name` is PyG's: "x", "y", "time" or "edge_attr". The graph must have that array. */
COVEY_API covey_status covey_py_column_stored(covey_py_gpu_graph *graph, int set, const char *name,
                                              covey_py_column **result);
/* A copy of `rows`, which are in main memory and in order of id. The graph must have one part. */
COVEY_API covey_status covey_py_column_copied(covey_py_gpu_graph *graph, int set, const void *rows,
                                              size_t count, size_t row_bytes,
                                              covey_py_column **result);
COVEY_API void covey_py_column_destroy(covey_py_column *column);
/* Spends the rest of their graph's budget on caches for those that are pinned. */
COVEY_API covey_status covey_py_columns_cache(covey_py_column *const *columns, size_t count);

/* All of its work goes to `stream`, which must outlive it. */
typedef struct covey_py_gpu_sampler covey_py_gpu_sampler;
COVEY_API covey_status covey_py_gpu_sampler_create(covey_py_gpu_graph *graph,
                                                   const covey_sampling_options *options,
                                                   void *stream, covey_py_gpu_sampler **result);
COVEY_API void covey_py_gpu_sampler_destroy(covey_py_gpu_sampler *sampler);
/* For each slice, `counts` gets a row of 2 + hops values for each set: its size, and its counts by
 * hop. `seed` and `roots` are as for cv_sampler_prepare. */
COVEY_API covey_status covey_py_gpu_sample(covey_py_gpu_sampler *sampler, uint64_t seed,
                                           const covey_seeds *seeds, const covey_seeds *roots,
                                           size_t slices, int64_t *counts);
/* These write a slice of the latest sample to the GPU's memory. `places` gets the nodes' subgraphs
 * if there are any, or the edges' sources and then their targets. */
COVEY_API covey_status covey_py_gpu_write_set(covey_py_gpu_sampler *sampler, size_t slice, int set,
                                              int64_t *ids, int64_t *places);
COVEY_API covey_status covey_py_gpu_write_rows(covey_py_gpu_sampler *sampler, size_t slice,
                                               const covey_py_column *column, void *rows);
COVEY_API covey_status covey_py_gpu_sampler_wait(covey_py_gpu_sampler *sampler);

#endif
