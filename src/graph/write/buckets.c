#include "graph/write/buckets.h"

#include "group/group.h"

#include <stdatomic.h>

/* An item in the file begins with its edge's id above its node's place in the bucket. */
#define PLACE_BITS 24
#define PLACE_MASK ((UINT64_C(1) << PLACE_BITS) - 1)
#define LEAST_LIMIT ((size_t)1 << 17)
#define BLOCK_BYTES 24576
/* For the file and for an importer's copy of the edges together. */
#define DISK_BYTES_PER_EDGE 40
#define AHEAD 16

static bool has_both_ends(const cv_buckets *self)
{
    return self->edges->undirected && self->edges->source == self->edges->target;
}

static covey_status read_edges(const cv_buckets *self, uint64_t first, uint64_t end, cv_edge *edges,
                               size_t *count)
{
    *count = (size_t)CV_MIN(end - first, CV_EDGE_BLOCK);
    memset(edges, 0, *count * sizeof *edges);
    return self->edges->read(self->edges->context, first, *count, edges);
}

/* Task 0 takes the fingerprint, and task 1 counts. */
static covey_status pass_over_edges(void *context, size_t task, int thread)
{
    (void)thread;
    const cv_buckets *self = context;
    cv_edge edges[CV_EDGE_BLOCK];
    bool both = has_both_ends(self);
    size_t count;
    for (uint64_t first = 0; first < self->edges->count; first += count) {
        CV_TRY(read_edges(self, first, self->edges->count, edges, &count));
        if (task == 0)
            cv_hasher_add(self->fingerprint, edges, count * sizeof *edges);
        for (size_t i = 0; task == 1 && i < count; i++) {
            self->slots[self->lists->out ? edges[i].source : edges[i].target]++;
            if (both)
                self->slots[edges[i].source] += edges[i].source != edges[i].target;
        }
    }
    return COVEY_OK;
}

covey_status cv_buckets_cut(cv_buckets *self, uint64_t *degrees, cv_hasher *fingerprint)
{
    const cv_placement *nodes = self->lists->nodes;
    self->edges = &self->graph->edges[self->lists->edge_type];
    self->fingerprint = fingerprint;
    self->item_bytes =
        12 + 8 * (size_t)self->lists->has_times + 4 * (size_t)self->lists->has_weights;
    /* Each bucket costs a block of memory too, so a very large graph gets larger ones. */
    for (self->limit = LEAST_LIMIT; self->limit * self->limit < 256 * self->edges->count;)
        self->limit *= 2;
    self->limit = self->graph->sort_items ? self->graph->sort_items : self->limit;
    CV_TRY(CV_NEW(self->slots, nodes->count));
    CV_TRY(cv_scratch_create(self->lists->staging->folder, &self->file));
    CV_TRY(cv_pool_run(self->pool, 2, pass_over_edges, self));
    uint64_t total = 0;
    for (int part = 0; part < nodes->parts; part++) {
        cv_bucket *last = NULL;
        for (size_t position = nodes->starts[part]; position < nodes->starts[part + 1];
             position++) {
            uint32_t id = nodes->ids[position];
            uint64_t length = self->slots[id];
            if (!last || last->count + length > self->limit || last->nodes == self->limit) {
                CV_TRY(CV_PUSH(self->all, ((cv_bucket){part, position, .begin = total})));
                last = &self->all.data[self->all.count - 1];
            }
            self->slots[id] = (uint64_t)(self->all.count - 1) << PLACE_BITS | last->nodes++;
            last->count += length;
            degrees[id] += length;
            total += length;
        }
    }
    return CV_NEW(self->blocks, self->all.count * self->shares);
}

static void pack(const cv_buckets *self, uint64_t place, const cv_list_item *item, char *to)
{
    memcpy(to, &(uint64_t){(uint64_t)item->id << PLACE_BITS | place}, 8);
    memcpy(to + 8, &item->neighbor, 4);
    if (self->lists->has_times)
        memcpy(to + 12, &item->time, 8);
    if (self->lists->has_weights)
        memcpy(to + self->item_bytes - 4, &item->weight, 4);
}

static uint64_t offset_of(const cv_buckets *self, uint64_t item)
{
    return (item - self->all.data[self->first].begin) * self->item_bytes;
}

/* One thread's blocks in the making, by bucket from the file's first. */
typedef struct dealer {
    const cv_buckets *buckets;
    size_t share;
    uint32_t *filled; /* bytes */
    char *bytes;
} dealer;

static covey_status write_block(const dealer *self, size_t index)
{
    const cv_buckets *buckets = self->buckets;
    cv_bucket *bucket = &buckets->all.data[buckets->first + index];
    cv_block block = {.count = self->filled[index] / buckets->item_bytes};
    block.begin = bucket->begin + atomic_fetch_add(&bucket->dealt, block.count);
    self->filled[index] = 0;
    CV_TRY(
        CV_PUSH(buckets->blocks[(buckets->first + index) * buckets->shares + self->share], block));
    return cv_scratch_write(buckets->file, self->bytes + index * BLOCK_BYTES,
                            block.count * buckets->item_bytes, offset_of(buckets, block.begin));
}

static covey_status deal_edges(const dealer *self, uint64_t first, const cv_edge *edges,
                               size_t count)
{
    const cv_buckets *buckets = self->buckets;
    const cv_edge_source *source = buckets->edges;
    bool out = buckets->lists->out;
    const int64_t *times = buckets->graph->nodes[out ? source->target : source->source].times;
    bool both = has_both_ends(buckets);
    for (size_t i = 0; i < count; i++) {
        const cv_edge *ahead = &edges[CV_MIN(i + AHEAD, count - 1)];
        uint32_t ends[] = {edges[i].target, edges[i].source};
        __builtin_prefetch(&buckets->slots[out ? ahead->source : ahead->target]);
        if (both)
            __builtin_prefetch(&buckets->slots[ahead->source]);
        for (int end = out; end <= (out || (both && ends[0] != ends[1])); end++) {
            uint64_t slot = buckets->slots[ends[end]];
            size_t index = (size_t)(slot >> PLACE_BITS) - buckets->first;
            if (index >= buckets->end - buckets->first)
                continue;
            cv_list_item item = {.neighbor = ends[!end],
                                 .id = (int64_t)(first + i),
                                 .time = source->has_times ? edges[i].time : INT64_MIN,
                                 .weight = edges[i].weight};
            if (times)
                item.time = CV_MAX(item.time, times[item.neighbor]);
            pack(buckets, slot & PLACE_MASK, &item,
                 self->bytes + index * BLOCK_BYTES + self->filled[index]);
            self->filled[index] += (uint32_t)buckets->item_bytes;
            if (self->filled[index] + buckets->item_bytes > BLOCK_BYTES)
                CV_TRY(write_block(self, index));
        }
    }
    return COVEY_OK;
}

static covey_status deal_share(void *context, size_t share, int thread)
{
    (void)thread;
    const cv_buckets *buckets = context;
    size_t held = buckets->end - buckets->first;
    cv_edge edges[CV_EDGE_BLOCK];
    uint64_t first = cv_share_start(buckets->edges->count, share, buckets->shares);
    uint64_t end = cv_share_start(buckets->edges->count, share + 1, buckets->shares);
    dealer self = {buckets, share, .bytes = cv_allocate(held, BLOCK_BYTES)};
    covey_status status = self.bytes ? CV_NEW(self.filled, held) : COVEY_ERR_MEMORY;
    for (size_t count = 0; status == COVEY_OK && first < end; first += count) {
        status = read_edges(buckets, first, end, edges, &count);
        CV_THEN(status, deal_edges(&self, first, edges, count));
    }
    for (size_t index = 0; status == COVEY_OK && index < held; index++)
        if (self.filled[index])
            status = write_block(&self, index);
    free(self.filled);
    free(self.bytes);
    return status;
}

covey_status cv_buckets_deal(cv_buckets *self)
{
    const cv_edge_source *edges = self->edges;
    size_t copied = 8 + 8 * (size_t)edges->has_times + 4 * (size_t)edges->has_weights;
    uint64_t room = edges->count * (DISK_BYTES_PER_EDGE - copied);
    self->first = self->end++;
    while (self->end < self->all.count &&
           offset_of(self, self->all.data[self->end].begin + self->all.data[self->end].count) <=
               room)
        self->end++;
    return cv_pool_run(self->pool, self->shares, deal_share, self);
}

void cv_buckets_free(cv_buckets *self)
{
    for (size_t i = 0; self->blocks && i < self->all.count * self->shares; i++)
        free(self->blocks[i].data);
    free(self->blocks);
    free(self->all.data);
    free(self->slots);
    cv_scratch_destroy(self->file);
}

covey_status cv_buckets_read(const cv_buckets *self, const cv_bucket *bucket, cv_block block,
                             cv_list_item *items)
{
    char bytes[BLOCK_BYTES];
    for (size_t done = 0, count; done < block.count; done += count) {
        count = CV_MIN(block.count - done, sizeof bytes / self->item_bytes);
        CV_TRY(cv_scratch_read(self->file, bytes, count * self->item_bytes,
                               offset_of(self, block.begin + done)));
        for (size_t i = 0; i < count; i++) {
            const char *from = bytes + i * self->item_bytes;
            uint64_t key;
            memcpy(&key, from, 8);
            cv_list_item *item = &items[done + i];
            *item = (cv_list_item){.position = (uint32_t)(bucket->first + (key & PLACE_MASK)),
                                   .id = (int64_t)(key >> PLACE_BITS)};
            memcpy(&item->neighbor, from + 8, 4);
            if (self->lists->has_times)
                memcpy(&item->time, from + 12, 8);
            if (self->lists->has_weights)
                memcpy(&item->weight, from + self->item_bytes - 4, 4);
        }
    }
    return COVEY_OK;
}

covey_status cv_buckets_write(const cv_buckets *self, const cv_bucket *bucket, cv_block block,
                              const cv_list_item *items)
{
    char bytes[BLOCK_BYTES];
    for (size_t done = 0, count; done < block.count; done += count) {
        count = CV_MIN(block.count - done, sizeof bytes / self->item_bytes);
        for (size_t i = 0; i < count; i++)
            pack(self, items[done + i].position - bucket->first, &items[done + i],
                 bytes + i * self->item_bytes);
        CV_TRY(cv_scratch_write(self->file, bytes, count * self->item_bytes,
                                offset_of(self, block.begin + done)));
    }
    return COVEY_OK;
}
