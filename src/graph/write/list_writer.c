#include "graph/write/list_writer.h"

#include <assert.h>

#define BLOCK 512
#define AHEAD 32

static covey_status end_part(cv_list_writer *writer, covey_status status)
{
    if (writer->files[CV_OFFSETS])
        CV_THEN(status, cv_array_file_append(writer->files[CV_OFFSETS], &writer->items, 1));
    for (cv_list_array a = 0; a < CV_LIST_ARRAYS; a++) {
        status = cv_array_file_close(writer->files[a], status);
        writer->files[a] = NULL;
    }
    return status;
}

static covey_status begin_part(cv_list_writer *writer)
{
    CV_TRY(end_part(writer, COVEY_OK));
    for (cv_list_array a = 0; a < CV_LIST_ARRAYS; a++) {
        if (a == CV_EDGE_TIMES ? !writer->has_times : a > CV_EDGE_TIMES && !writer->has_weights)
            continue;
        cv_array_kind kind = cv_list_array_kind(writer->edge_type, writer->out, a);
        CV_TRY(cv_array_file_open(writer->staging, &kind, writer->next_part, &writer->files[a]));
    }
    writer->next_part++;
    writer->items = 0;
    return COVEY_OK;
}

/* Begins the lists of all positions below `end`. */
static covey_status begin_lists(cv_list_writer *writer, size_t end)
{
    for (; writer->position < end; writer->position++) {
        while (writer->position == writer->nodes->starts[writer->next_part])
            CV_TRY(begin_part(writer));
        CV_TRY(cv_array_file_append(writer->files[CV_OFFSETS], &writer->items, 1));
        writer->weight_sum = 0;
    }
    return COVEY_OK;
}

/* Adds up to BLOCK items to the present list. */
static covey_status extend_list(cv_list_writer *writer, const cv_list_item *items, size_t count)
{
    uint64_t handles[BLOCK];
    int64_t ids[BLOCK];
    int64_t times[BLOCK];
    float weights[BLOCK];
    double sums[BLOCK];
    for (size_t i = 0; i < count; i++) {
        handles[i] = cv_handle(items[i].neighbor, writer->neighbors->places[items[i].neighbor]);
        ids[i] = items[i].id;
        times[i] = items[i].time;
        weights[i] = items[i].weight;
        writer->weight_sum += items[i].weight;
        sums[i] = writer->weight_sum;
    }
    const void *columns[CV_LIST_ARRAYS] = {[CV_NEIGHBORS] = handles,
                                           [CV_EDGE_IDS] = ids,
                                           [CV_EDGE_TIMES] = times,
                                           [CV_WEIGHTS] = weights,
                                           [CV_WEIGHT_SUMS] = sums};
    for (cv_list_array a = CV_NEIGHBORS; a < CV_LIST_ARRAYS; a++)
        if (writer->files[a])
            CV_TRY(cv_array_file_append(writer->files[a], columns[a], count));
    writer->items += (int64_t)count;
    return COVEY_OK;
}

covey_status cv_list_writer_add(cv_list_writer *writer, const cv_list_item *items, size_t count)
{
    assert(count == 0 || items[0].position + 1 >= writer->position);
    for (size_t at = 0, fetched = 0, run; at < count; at += run) {
        run = 1;
        while (run < BLOCK && at + run < count && items[at + run].position == items[at].position)
            run++;
        for (; fetched < CV_MIN(at + run + AHEAD, count); fetched++)
            __builtin_prefetch(&writer->neighbors->places[items[fetched].neighbor]);
        CV_TRY(begin_lists(writer, (size_t)items[at].position + 1));
        CV_TRY(extend_list(writer, items + at, run));
    }
    return COVEY_OK;
}

covey_status cv_list_writer_close(cv_list_writer *writer, covey_status status)
{
    CV_THEN(status, begin_lists(writer, writer->nodes->starts[writer->end_part]));
    while (status == COVEY_OK && writer->next_part < writer->end_part)
        status = begin_part(writer);
    return end_part(writer, status);
}
