#include "rows/exchanger.h"

covey_status covey_exchanger_create(covey_group *group, covey_exchanger **result)
{
    covey_exchanger *exchanger;
    CV_TRY(CV_NEW(exchanger, 1));
    exchanger->group = group;
    *result = exchanger;
    return COVEY_OK;
}

void covey_exchanger_destroy(covey_exchanger *exchanger)
{
    if (!exchanger)
        return;
    cv_router_free(&exchanger->router);
    free(exchanger->received_rows.data);
    free(exchanger->arrivals.ids.data);
    free(exchanger->arrivals.places.data);
    free(exchanger);
}

static covey_status add_ids(cv_router *router, const covey_row_partition *partition, covey_ids ids,
                            cv_routing routing)
{
    CV_TRY(cv_check_owners(partition, router->workers));
    CV_TRY(cv_ids_check(ids, partition->rows));
    for (size_t i = 0; i < ids.count; i++) {
        int64_t id = cv_id_at(ids, i);
        int64_t local;
        int owner = cv_partition_owner(partition, id, &local);
        CV_TRY(cv_router_add(router, owner, routing == CV_ROUTE_PULL ? local : id, i));
    }
    for (int owner = 0; owner < router->workers; owner++)
        if (routing == CV_ROUTE_SUM || (routing == CV_ROUTE_PULL && owner != router->rank))
            CV_TRY(cv_router_merge_repeats(router, &router->requests[owner], ids.count));
    return COVEY_OK;
}

covey_status cv_exchanger_route(covey_exchanger *exchanger, covey_status status,
                                const covey_row_partition *partition, covey_ids ids,
                                cv_routing routing, uint64_t format)
{
    cv_router *router = &exchanger->router;
    status = cv_router_begin(router, exchanger->group, status);
    if (status == COVEY_OK) {
        status = add_ids(router, partition, ids, routing);
        if (status != COVEY_OK && router->workers > 1)
            cv_set_error("worker %d: %s", router->rank, covey_last_error());
    }
    return cv_router_send(router, status, cv_draw(cv_draw(partition->signature, format), routing));
}
