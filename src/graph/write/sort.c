/* The items are dealt to buckets on disk, so memory grows only with the nodes. Each part is then a
 * task, which sorts its buckets by counting and writes them. Every step is stable, so a list keeps
 * the order of the input, within equal times. */
#include "graph/write/sort.h"

#include "graph/write/buckets.h"

#define MERGE_ITEMS 256

/* One thread's memory. */
typedef struct workspace {
    _Alignas(64) CV_VECTOR(cv_list_item) unsorted;
    CV_VECTOR(cv_list_item) sorted;
    cv_uint32s starts;
    uint64_t *seen; /* a bit for each neighbour in the present list, if repeats are dropped */
} workspace;

typedef struct sorter {
    cv_buckets buckets;
    workspace *spaces;       /* by thread */
    cv_list_writer *writers; /* by part */
} sorter;

static int by_time(const void *a, const void *b)
{
    const cv_list_item *left = a;
    const cv_list_item *right = b;
    if (left->time != right->time)
        return left->time < right->time ? -1 : 1;
    return (left->id > right->id) - (left->id < right->id);
}

/* Moves the items with a neighbour that is new to this list to `to`, and counts them. */
static size_t keep_new(uint64_t *seen, const cv_list_item *items, size_t count, cv_list_item *to)
{
    size_t kept = 0;
    for (size_t i = 0; seen && i < count; i++) {
        uint64_t *word = &seen[items[i].neighbor / 64];
        uint64_t bit = UINT64_C(1) << items[i].neighbor % 64;
        to[kept] = items[i];
        kept += !(*word & bit);
        *word |= bit;
    }
    return seen ? kept : count;
}

static covey_status write_bucket(const cv_buckets *buckets, size_t index, workspace *space,
                                 cv_list_writer *writer)
{
    const cv_bucket *bucket = &buckets->all.data[index];
    CV_TRY(CV_RESERVE(space->unsorted, bucket->count));
    CV_TRY(CV_RESERVE(space->sorted, bucket->count));
    CV_TRY(CV_RESERVE(space->starts, bucket->nodes + 1));
    cv_list_item *items = space->unsorted.data;
    for (size_t share = 0; share < buckets->shares; share++) {
        const cv_blocks *blocks = &buckets->blocks[index * buckets->shares + share];
        for (size_t b = 0; b < blocks->count; items += blocks->data[b++].count)
            CV_TRY(cv_buckets_read(buckets, bucket, blocks->data[b], items));
    }
    items = space->unsorted.data;
    cv_list_item *sorted = space->sorted.data;
    uint32_t *starts = memset(space->starts.data, 0, (bucket->nodes + 1) * sizeof *starts);
    for (size_t i = 0; i < bucket->count; i++)
        starts[items[i].position - bucket->first + 1]++;
    for (size_t node = 0; node < bucket->nodes; node++)
        starts[node + 1] += starts[node];
    for (size_t i = 0; i < bucket->count; i++)
        sorted[starts[items[i].position - bucket->first]++] = items[i];
    size_t kept = 0;
    for (size_t node = 0, begin = 0; node < bucket->nodes; begin = starts[node++]) {
        size_t length = keep_new(space->seen, sorted + begin, starts[node] - begin, sorted + kept);
        for (size_t i = 0; space->seen && i < length; i++)
            space->seen[sorted[kept + i].neighbor / 64] = 0;
        if (writer->has_times)
            qsort(sorted + kept, length, sizeof *sorted, by_time);
        kept += length;
    }
    return cv_list_writer_add(writer, sorted, kept);
}

/* For one list that is too long for memory, and has no times. */
static covey_status copy_long_list(const cv_buckets *buckets, size_t index, workspace *space,
                                   cv_list_writer *writer)
{
    for (size_t share = 0; share < buckets->shares; share++) {
        const cv_blocks *blocks = &buckets->blocks[index * buckets->shares + share];
        for (const cv_block *block = blocks->data; block < blocks->data + blocks->count; block++) {
            CV_TRY(CV_RESERVE(space->sorted, block->count));
            cv_list_item *items = space->sorted.data;
            CV_TRY(cv_buckets_read(buckets, &buckets->all.data[index], *block, items));
            CV_TRY(cv_list_writer_add(writer, items,
                                      keep_new(space->seen, items, block->count, items)));
        }
    }
    return COVEY_OK;
}

/* A sorted stretch of the file, and a window on its next items. */
typedef struct run {
    cv_block left;
    size_t at;
    size_t count;
    cv_list_item window[MERGE_ITEMS];
} run;

static covey_status merge_runs(const cv_buckets *buckets, const cv_bucket *bucket, run *runs,
                               size_t count, uint64_t *seen, cv_list_writer *writer)
{
    for (;;) {
        run *earliest = NULL;
        for (run *own = runs; own < runs + count; own++) {
            if (own->at == own->count && own->left.count) {
                cv_block next = {own->left.begin, CV_MIN(own->left.count, MERGE_ITEMS)};
                CV_TRY(cv_buckets_read(buckets, bucket, next, own->window));
                own->left = (cv_block){next.begin + next.count, own->left.count - next.count};
                own->at = 0;
                own->count = next.count;
            }
            if (own->at < own->count &&
                (!earliest || by_time(&own->window[own->at], &earliest->window[earliest->at]) < 0))
                earliest = own;
        }
        if (!earliest)
            return COVEY_OK;
        cv_list_item *item = &earliest->window[earliest->at++];
        CV_TRY(cv_list_writer_add(writer, item, keep_new(seen, item, 1, item)));
    }
}

/* For one that has times. */
static covey_status merge_long_list(const cv_buckets *buckets, size_t index, workspace *space,
                                    cv_list_writer *writer)
{
    const cv_bucket *bucket = &buckets->all.data[index];
    run *runs;
    size_t count = (bucket->count + buckets->limit - 1) / buckets->limit;
    CV_TRY(CV_RESERVE(space->sorted, buckets->limit));
    CV_TRY(CV_NEW(runs, count));
    covey_status status = COVEY_OK;
    for (size_t i = 0, at = 0; status == COVEY_OK && i < count; i++, at += buckets->limit) {
        runs[i].left = (cv_block){bucket->begin + at, CV_MIN(bucket->count - at, buckets->limit)};
        status = cv_buckets_read(buckets, bucket, runs[i].left, space->sorted.data);
        qsort(space->sorted.data, runs[i].left.count, sizeof(cv_list_item), by_time);
        CV_THEN(status, cv_buckets_write(buckets, bucket, runs[i].left, space->sorted.data));
    }
    CV_THEN(status, merge_runs(buckets, bucket, runs, count, space->seen, writer));
    free(runs);
    return status;
}

/* Writes those of a part's buckets that the file has now, and closes the part after its last. */
static covey_status write_part(void *context, size_t part, int thread)
{
    const sorter *self = context;
    const cv_buckets *buckets = &self->buckets;
    workspace *space = &self->spaces[thread];
    cv_list_writer *writer = &self->writers[part];
    size_t words = (writer->neighbors->count + 63) / 64;
    if (buckets->edges->drop_repeats && !space->seen)
        CV_TRY(CV_NEW(space->seen, words));
    for (size_t i = buckets->first; i < buckets->end; i++) {
        const cv_bucket *bucket = &buckets->all.data[i];
        if ((size_t)bucket->part != part)
            continue;
        bool is_long = bucket->count > buckets->limit;
        CV_TRY((!is_long            ? write_bucket
                : writer->has_times ? merge_long_list
                                    : copy_long_list)(buckets, i, space, writer));
        if (is_long && space->seen)
            memset(space->seen, 0, words * sizeof *space->seen);
    }
    bool is_over =
        buckets->end == buckets->all.count || (size_t)buckets->all.data[buckets->end].part > part;
    return is_over ? cv_list_writer_close(writer, COVEY_OK) : COVEY_OK;
}

static covey_status sort(sorter *self, uint64_t *degrees, cv_hasher *fingerprint)
{
    cv_buckets *buckets = &self->buckets;
    const cv_placement *nodes = buckets->lists->nodes;
    CV_TRY(CV_NEW(self->spaces, buckets->shares));
    CV_TRY(CV_NEW(self->writers, (size_t)nodes->parts));
    for (int part = 0; part < nodes->parts; part++) {
        cv_list_writer *writer = &self->writers[part];
        *writer = *buckets->lists;
        writer->next_part = part;
        writer->end_part = part + 1;
        writer->position = nodes->starts[part];
    }
    CV_TRY(cv_pool_create((int)buckets->shares, &buckets->pool));
    CV_TRY(cv_buckets_cut(buckets, degrees, fingerprint));
    do {
        CV_TRY(buckets->all.count ? cv_buckets_deal(buckets) : COVEY_OK);
        CV_TRY(cv_pool_run(buckets->pool, (size_t)nodes->parts, write_part, self));
    } while (buckets->end < buckets->all.count);
    return COVEY_OK;
}

covey_status cv_lists_sort(const cv_graph_source *graph, const cv_list_writer *lists,
                           uint64_t *degrees, cv_hasher *fingerprint)
{
    size_t threads = (size_t)(graph->threads ? graph->threads : cv_cpu_cores());
    sorter self = {.buckets = {.graph = graph, .lists = lists, .shares = threads}};
    covey_status status = sort(&self, degrees, fingerprint);
    for (int part = 0; self.writers && status != COVEY_OK && part < lists->nodes->parts; part++)
        cv_list_writer_close(&self.writers[part], status);
    for (size_t thread = 0; self.spaces && thread < threads; thread++) {
        free(self.spaces[thread].unsorted.data);
        free(self.spaces[thread].sorted.data);
        free(self.spaces[thread].starts.data);
        free(self.spaces[thread].seen);
    }
    cv_pool_destroy(self.buckets.pool);
    cv_buckets_free(&self.buckets);
    free(self.writers);
    free(self.spaces);
    return status;
}
