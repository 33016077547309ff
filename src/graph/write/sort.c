/* Sorts edges into neighbour lists through a scratch file, so memory grows only with the nodes.
 *
 * One pass counts each node's items, which cuts the nodes into buckets that fit in memory. A
 * second deals the items to their buckets' stretches of the file. Each bucket is then sorted by
 * counting. Every step is stable, so a list keeps the order of the input, within equal times. */
#include "graph/write/sort.h"

#define DEFAULT_SORT_ITEMS ((size_t)1 << 20)
#define DEAL_BYTES 16384
#define MERGE_ITEMS 256
#define SHORT_ITEM_BYTES offsetof(cv_list_item, time)

typedef struct bucket {
    uint64_t written; /* where its next item goes in the file */
    size_t buffered;  /* items */
    char buffer[DEAL_BYTES];
} bucket;

typedef struct sorter {
    const cv_edge_source *source;
    const int64_t *neighbor_times;
    cv_list_writer *writer;
    size_t limit;
    size_t item_bytes; /* in the file, which leaves out the time and weight where there are none */
    uint64_t *degrees;
    uint64_t *starts;    /* by position: where the node's items begin in the sorted whole */
    uint32_t *bucket_of; /* by position */
    uint32_t *last_seen; /* by neighbour: 1 + the position in whose list it was last kept */
    CV_VECTOR(bucket) buckets;
    cv_scratch *file;
    cv_bytes unsorted;
    CV_VECTOR(cv_list_item) sorted;
    cv_edge edges[CV_EDGE_BLOCK];
    cv_list_item items[2 * CV_EDGE_BLOCK];
} sorter;

static cv_list_item item_of(const sorter *self, uint32_t node, uint32_t neighbor, uint64_t id,
                            const cv_edge *edge)
{
    int64_t time = self->source->has_times ? edge->time : INT64_MIN;
    if (self->neighbor_times)
        time = CV_MAX(time, self->neighbor_times[neighbor]);
    return (cv_list_item){.position = (uint32_t)cv_placement_position(self->writer->nodes, node),
                          .neighbor = neighbor,
                          .id = (int64_t)id,
                          .time = time,
                          .weight = edge->weight};
}

/* Reads a block of edges into self->edges, and their items into self->items. */
static covey_status read_block(sorter *self, uint64_t first, size_t *edge_count, size_t *item_count)
{
    const cv_edge_source *source = self->source;
    bool both_ways = source->undirected && source->source == source->target;
    size_t count = (size_t)CV_MIN(source->count - first, CV_EDGE_BLOCK);
    memset(self->edges, 0, count * sizeof *self->edges);
    CV_TRY(source->read(source->context, first, count, self->edges));
    size_t made = 0;
    for (size_t i = 0; i < count; i++) {
        const cv_edge *edge = &self->edges[i];
        if (!self->writer->out)
            self->items[made++] = item_of(self, edge->target, edge->source, first + i, edge);
        if (self->writer->out || (both_ways && edge->source != edge->target))
            self->items[made++] = item_of(self, edge->source, edge->target, first + i, edge);
    }
    *edge_count = count;
    *item_count = made;
    return COVEY_OK;
}

static covey_status count_items(sorter *self, cv_hasher *fingerprint)
{
    size_t edges;
    size_t items;
    for (uint64_t first = 0; first < self->source->count; first += edges) {
        CV_TRY(read_block(self, first, &edges, &items));
        cv_hasher_add(fingerprint, self->edges, edges * sizeof *self->edges);
        for (size_t i = 0; i < items; i++)
            self->starts[self->items[i].position + 1]++;
    }
    return COVEY_OK;
}

/* A bucket is over the limit only when one node's list is. */
static covey_status cut_buckets(sorter *self)
{
    uint64_t *starts = self->starts;
    for (size_t position = 0; position < self->writer->nodes->count; position++) {
        self->degrees[self->writer->nodes->ids[position]] += starts[position + 1];
        starts[position + 1] += starts[position];
        size_t count = self->buckets.count;
        if (count == 0 ||
            starts[position + 1] - self->buckets.data[count - 1].written > self->limit) {
            CV_TRY(CV_RESIZE(self->buckets, count + 1));
            self->buckets.data[count].written = starts[position];
            self->buckets.data[count].buffered = 0;
        }
        self->bucket_of[position] = (uint32_t)self->buckets.count - 1;
    }
    return COVEY_OK;
}

static covey_status flush_bucket(sorter *self, bucket *to)
{
    CV_TRY(cv_scratch_write(self->file, to->buffer, to->buffered * self->item_bytes,
                            to->written * self->item_bytes));
    to->written += to->buffered;
    to->buffered = 0;
    return COVEY_OK;
}

static covey_status deal_items(sorter *self)
{
    size_t edges;
    size_t items;
    for (uint64_t first = 0; first < self->source->count; first += edges) {
        CV_TRY(read_block(self, first, &edges, &items));
        for (size_t i = 0; i < items; i++) {
            __builtin_prefetch(&self->bucket_of[self->items[CV_MIN(i + 16, items - 1)].position]);
            bucket *to = &self->buckets.data[self->bucket_of[self->items[i].position]];
            /* Copying a whole item is faster, and the next one overwrites the excess. */
            memcpy(to->buffer + to->buffered++ * self->item_bytes, &self->items[i],
                   sizeof(cv_list_item));
            if (to->buffered * self->item_bytes + sizeof(cv_list_item) > DEAL_BYTES)
                CV_TRY(flush_bucket(self, to));
        }
    }
    for (size_t i = 0; i < self->buckets.count; i++)
        CV_TRY(flush_bucket(self, &self->buckets.data[i]));
    return COVEY_OK;
}

static int by_time(const void *a, const void *b)
{
    const cv_list_item *left = a;
    const cv_list_item *right = b;
    if (left->time != right->time)
        return left->time < right->time ? -1 : 1;
    return (left->id > right->id) - (left->id < right->id);
}

static size_t drop_repeats(sorter *self, cv_list_item *items, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t *seen = &self->last_seen[items[i].neighbor];
        if (*seen != items[i].position + 1)
            items[kept++] = items[i];
        *seen = items[i].position + 1;
    }
    return kept;
}

/* Sorts and writes items [begin, end) of the file. */
static covey_status write_stretch(sorter *self, uint64_t begin, uint64_t end)
{
    size_t count = end - begin;
    CV_TRY(CV_RESERVE(self->unsorted, count * self->item_bytes));
    CV_TRY(CV_RESERVE(self->sorted, count));
    cv_list_item *to = self->sorted.data;
    CV_TRY(cv_scratch_read(self->file, self->unsorted.data, count * self->item_bytes,
                           begin * self->item_bytes));
    for (size_t i = 0; i < count; i++) {
        cv_list_item item = {0};
        if (self->item_bytes == sizeof item)
            memcpy(&item, self->unsorted.data + i * sizeof item, sizeof item);
        else
            memcpy(&item, self->unsorted.data + i * SHORT_ITEM_BYTES, SHORT_ITEM_BYTES);
        to[self->starts[item.position]++ - begin] = item;
    }
    if (self->last_seen)
        count = drop_repeats(self, to, count);
    for (size_t at = 0, length; self->writer->has_times && at < count; at += length) {
        length = 1;
        while (at + length < count && to[at + length].position == to[at].position)
            length++;
        qsort(to + at, length, sizeof *to, by_time);
    }
    return cv_list_writer_add(self->writer, to, count);
}

/* A sorted stretch of the file, and a window on its next items. */
typedef struct run {
    uint64_t next;
    uint64_t end;
    size_t at;
    size_t count;
    cv_list_item window[MERGE_ITEMS];
} run;

static covey_status sort_run(sorter *self, const run *stretch)
{
    size_t count = stretch->end - stretch->next;
    size_t size = sizeof(cv_list_item);
    CV_TRY(CV_RESERVE(self->sorted, count));
    CV_TRY(cv_scratch_read(self->file, self->sorted.data, count * size, stretch->next * size));
    qsort(self->sorted.data, count, size, by_time);
    return cv_scratch_write(self->file, self->sorted.data, count * size, stretch->next * size);
}

static covey_status merge_runs(sorter *self, run *runs, size_t count)
{
    for (;;) {
        run *earliest = NULL;
        for (run *own = runs; own < runs + count; own++) {
            if (own->at == own->count && own->next < own->end) {
                own->at = 0;
                own->count = (size_t)CV_MIN(own->end - own->next, MERGE_ITEMS);
                CV_TRY(cv_scratch_read(self->file, own->window, own->count * sizeof *own->window,
                                       own->next * sizeof *own->window));
                own->next += own->count;
            }
            if (own->at < own->count &&
                (!earliest || by_time(&own->window[own->at], &earliest->window[earliest->at]) < 0))
                earliest = own;
        }
        if (!earliest)
            return COVEY_OK;
        cv_list_item *item = &earliest->window[earliest->at++];
        CV_TRY(cv_list_writer_add(self->writer, item,
                                  self->last_seen ? drop_repeats(self, item, 1) : 1));
    }
}

/* For one list that is too long to sort by time in memory. */
static covey_status write_long_list(sorter *self, uint64_t begin, uint64_t end)
{
    run *runs;
    size_t count = (end - begin + self->limit - 1) / self->limit;
    CV_TRY(CV_NEW(runs, count));
    covey_status status = COVEY_OK;
    for (size_t i = 0; i < count; i++) {
        runs[i].next = begin + i * self->limit;
        runs[i].end = CV_MIN(runs[i].next + self->limit, end);
        CV_THEN(status, sort_run(self, &runs[i]));
    }
    CV_THEN(status, merge_runs(self, runs, count));
    free(runs);
    return status;
}

static covey_status sort(sorter *self, cv_hasher *fingerprint)
{
    cv_list_writer *writer = self->writer;
    CV_TRY(CV_NEW(self->starts, writer->nodes->count + 1));
    CV_TRY(CV_NEW(self->bucket_of, writer->nodes->count));
    if (self->source->drop_repeats)
        CV_TRY(CV_NEW(self->last_seen, writer->neighbors->count));
    CV_TRY(cv_scratch_create(writer->staging->folder, &self->file));
    CV_TRY(count_items(self, fingerprint));
    CV_TRY(cut_buckets(self));
    CV_TRY(deal_items(self));
    uint64_t begin = 0;
    for (size_t i = 0; i < self->buckets.count; i++) {
        /* A bucket over the limit is a single list, which needs sorting only if it has times. */
        uint64_t end = self->buckets.data[i].written;
        if (writer->has_times && end - begin > self->limit)
            CV_TRY(write_long_list(self, begin, end));
        else
            for (uint64_t at = begin; at < end; at += self->limit)
                CV_TRY(write_stretch(self, at, CV_MIN(at + self->limit, end)));
        begin = end;
    }
    return COVEY_OK;
}

covey_status cv_lists_sort(const cv_graph_source *graph, cv_list_writer *writer, uint64_t *degrees,
                           cv_hasher *fingerprint)
{
    sorter *self;
    CV_TRY(CV_NEW(self, 1));
    self->source = &graph->edges[writer->edge_type];
    self->neighbor_times =
        graph->nodes[writer->out ? self->source->target : self->source->source].times;
    self->writer = writer;
    self->degrees = degrees;
    self->item_bytes =
        writer->has_times || writer->has_weights ? sizeof(cv_list_item) : SHORT_ITEM_BYTES;
    self->limit = graph->sort_items ? graph->sort_items : DEFAULT_SORT_ITEMS;
    covey_status status = sort(self, fingerprint);
    free(self->starts);
    free(self->bucket_of);
    free(self->last_seen);
    free(self->buckets.data);
    free(self->unsorted.data);
    free(self->sorted.data);
    cv_scratch_destroy(self->file);
    free(self);
    return status;
}
