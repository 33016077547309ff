#include "rows/exchanger.h"

#define LOOK_AHEAD 16

covey_status covey_exchanger_create(covey_group *group, covey_exchanger **result)
{
    covey_exchanger *exchanger;
    size_t workers = (size_t)covey_group_workers(group);
    CV_TRY(CV_NEW(exchanger, 1));
    exchanger->group = group;
    covey_status status = CV_NEW(exchanger->lanes, workers);
    CV_THEN(status, CV_NEW(exchanger->send_counts, 3 * workers + 1));
    if (status != COVEY_OK) {
        covey_exchanger_destroy(exchanger);
        return status;
    }
    exchanger->workers = covey_group_workers(group);
    exchanger->receive_counts = exchanger->send_counts + workers;
    exchanger->receive_starts = exchanger->receive_counts + workers;
    *result = exchanger;
    return COVEY_OK;
}

static void free_lane(cv_lane *lane)
{
    free(lane->ids.data);
    free(lane->places.data);
}

void covey_exchanger_destroy(covey_exchanger *exchanger)
{
    if (!exchanger)
        return;
    for (int peer = 0; peer < exchanger->workers; peer++)
        free_lane(&exchanger->lanes[peer]);
    free_lane(&exchanger->arrivals);
    free(exchanger->lanes);
    free(exchanger->send_counts);
    free(exchanger->seen.slots);
    free(exchanger->lasts.data);
    free(exchanger->next.data);
    free(exchanger->received_ids.data);
    free(exchanger->received_rows.data);
    cv_conveyor_free(&exchanger->conveyor);
    free(exchanger);
}

/* `next` has room for the lane's places. */
static covey_status merge_repeats(covey_exchanger *exchanger, cv_lane *lane)
{
    size_t count = lane->ids.count;
    CV_TRY(CV_RESERVE(exchanger->lasts, count));
    cv_idmap_clear(&exchanger->seen);
    CV_TRY(cv_idmap_reserve(&exchanger->seen, count));
    int64_t *ids = lane->ids.data;
    uint32_t *places = lane->places.data;
    uint32_t *lasts = exchanger->lasts.data;
    uint32_t *next = exchanger->next.data;
    uint32_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        cv_idmap_prefetch(&exchanger->seen, (uint64_t)ids[CV_MIN(i + LOOK_AHEAD, count - 1)]);
        uint32_t place = places[i];
        uint32_t first = cv_idmap_insert(&exchanger->seen, (uint64_t)ids[i], kept);
        next[place] = CV_CHAIN_END;
        if (first == kept) {
            ids[kept] = ids[i];
            places[kept++] = place;
        } else {
            next[lasts[first]] = place;
        }
        lasts[first] = place;
    }
    lane->ids.count = kept;
    lane->places.count = kept;
    return COVEY_OK;
}

covey_status cv_exchanger_merge_arrivals(covey_exchanger *exchanger, const int64_t *ids,
                                         size_t count)
{
    cv_lane *lane = &exchanger->arrivals;
    if (count > COVEY_MAX_IDS)
        return cv_fail(COVEY_ERR_RANGE, "worker %d was sent %zu ids, and can take %u",
                       covey_group_rank(exchanger->group), count, COVEY_MAX_IDS);
    CV_TRY(CV_RESIZE(lane->ids, count));
    CV_TRY(CV_RESIZE(lane->places, count));
    CV_TRY(CV_RESERVE(exchanger->next, count));
    for (size_t i = 0; i < count; i++) {
        lane->ids.data[i] = ids[i];
        lane->places.data[i] = (uint32_t)i;
    }
    return merge_repeats(exchanger, lane);
}

void cv_exchanger_sum_chain(const covey_exchanger *exchanger, const void *rows, uint32_t place,
                            covey_dtype dtype, size_t width, void *sum)
{
    size_t row_bytes = width * cv_dtype_bytes(dtype);
    memmove(sum, (const char *)rows + place * row_bytes, row_bytes);
    while ((place = exchanger->next.data[place]) != CV_CHAIN_END)
        cv_combine(COVEY_SUM, dtype, sum, (const char *)rows + place * row_bytes, width);
}

static covey_status fill_lanes(covey_exchanger *exchanger, const covey_row_partition *partition,
                               covey_ids ids, cv_routing routing)
{
    const covey_group *group = exchanger->group;
    if (partition->owners != covey_group_workers(group))
        return cv_fail(COVEY_ERR_ARGUMENT, "the partition has %d owners, and the group %d workers",
                       partition->owners, covey_group_workers(group));
    CV_TRY(cv_ids_check(ids, partition->rows));
    for (int peer = 0; peer < covey_group_workers(group); peer++) {
        exchanger->lanes[peer].ids.count = 0;
        exchanger->lanes[peer].places.count = 0;
    }
    for (size_t i = 0; i < ids.count; i++) {
        int64_t id = cv_id_at(ids, i);
        int64_t local;
        cv_lane *lane = &exchanger->lanes[cv_partition_owner(partition, id, &local)];
        CV_TRY(CV_PUSH(lane->ids, routing == CV_ROUTE_PULL ? local : id));
        CV_TRY(CV_PUSH(lane->places, (uint32_t)i));
    }
    CV_TRY(CV_RESERVE(exchanger->next, ids.count));
    for (int peer = 0; peer < covey_group_workers(group); peer++) {
        if (routing == CV_ROUTE_SUM ||
            (routing == CV_ROUTE_PULL && peer != covey_group_rank(group)))
            CV_TRY(merge_repeats(exchanger, &exchanger->lanes[peer]));
        exchanger->send_counts[peer] = exchanger->lanes[peer].ids.count;
    }
    return COVEY_OK;
}

covey_status cv_exchanger_route(covey_exchanger *exchanger, covey_status status,
                                const covey_row_partition *partition, covey_ids ids,
                                cv_routing routing, uint64_t format)
{
    covey_group *group = exchanger->group;
    if (status == COVEY_OK) {
        status = fill_lanes(exchanger, partition, ids, routing);
        if (status != COVEY_OK && covey_group_workers(group) > 1)
            cv_set_error("worker %d: %s", covey_group_rank(group), covey_last_error());
    }
    uint64_t signature = cv_draw(cv_draw(partition->signature, format), (uint64_t)routing);
    CV_TRY(cv_group_swap_counts(group, status, signature, exchanger->send_counts,
                                exchanger->receive_counts));
    size_t *starts = exchanger->receive_starts;
    for (int peer = 0; peer < covey_group_workers(group); peer++)
        starts[peer + 1] = starts[peer] + exchanger->receive_counts[peer];
    CV_TRY(CV_RESERVE(exchanger->received_ids, starts[covey_group_workers(group)]));
    for (int peer = 0; peer < covey_group_workers(group); peer++) {
        const cv_int64s *sent = &exchanger->lanes[peer].ids;
        int64_t *received = exchanger->received_ids.data + starts[peer];
        if (peer != covey_group_rank(group)) {
            cv_group_send(group, peer, sent->data, sent->count * sizeof *sent->data);
            cv_group_receive(group, peer, received,
                             exchanger->receive_counts[peer] * sizeof *received);
        } else if (sent->count) {
            memcpy(received, sent->data, sent->count * sizeof *received);
        }
    }
    return cv_group_transfer(group);
}
