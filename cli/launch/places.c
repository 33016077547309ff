#include "launch/places.h"

#include "launch/environment.h"

#include "elastic/elastic.h"

typedef struct place {
    int64_t rank;
    int64_t workers;
    int64_t host_number;
    int64_t local_workers;
    const keeper_link *first; /* has rank 0 */
    bool is_newcomer;
} place;

static covey_status add_number(cv_bytes *variables, const char *name, int64_t value)
{
    return environment_add(variables, name, cv_decimal_of(value).text);
}

static covey_status describe(const keeper_link *link, place own, cv_bytes *variables)
{
    char address[ADDRESS_BYTES];
    find_address(&own.first->channel, &link->channel, address);
    CV_TRY(add_number(variables, "RANK", own.rank));
    CV_TRY(add_number(variables, "WORLD_SIZE", own.workers));
    CV_TRY(add_number(variables, "GROUP_RANK", own.host_number));
    CV_TRY(add_number(variables, "LOCAL_RANK", link->local_rank));
    CV_TRY(add_number(variables, "LOCAL_WORLD_SIZE", own.local_workers));
    CV_TRY(environment_add(variables, "MASTER_ADDR", address));
    CV_TRY(add_number(variables, "MASTER_PORT", own.first->greeting.free_port));
    /* One that finds no member left has to load a checkpoint. */
    if (own.is_newcomer)
        CV_TRY(environment_add(variables, CV_ENV_RESTARTED, "1"));
    return environment_add(variables, ENV_NEWCOMER, own.is_newcomer ? "1" : NULL);
}

static covey_status start(keepers *all, keeper_link *link, place own)
{
    cv_bytes variables = {0};
    covey_status status = describe(link, own, &variables);
    if (status == COVEY_OK)
        keepers_start(all, link, variables);
    free(variables.data);
    return status;
}

covey_status places_start_together(keepers *all, keeper_link *const *links, size_t count)
{
    cv_names hosts = {0};
    struct {
        uint32_t host_of_rank;
        int workers_of_host;
    } * table;
    CV_TRY(CV_NEW(table, count));
    covey_status status = COVEY_OK;
    for (size_t i = 0; status == COVEY_OK && i < count; i++) {
        status = cv_names_add(&hosts, links[i]->greeting.host, &table[i].host_of_rank);
        links[i]->local_rank = table[table[i].host_of_rank].workers_of_host++;
    }
    for (size_t i = 0; i < count; i++)
        CV_THEN(status, start(all, links[i],
                              (place){.rank = (int64_t)i,
                                      .workers = (int64_t)count,
                                      .host_number = table[i].host_of_rank,
                                      .local_workers = table[table[i].host_of_rank].workers_of_host,
                                      .first = links[0]}));
    cv_names_free(&hosts);
    free(table);
    return status;
}

covey_status places_start_newcomer(keepers *all, keeper_link *link)
{
    bool *is_taken;
    int64_t neighbors = 0;
    CV_TRY(CV_NEW(is_taken, all->links.count + 1));
    for (const keeper_link *at = all->links.data; at < all->links.data + all->links.count; at++) {
        if (at->rank < 0 || at->has_reported_end ||
            strcmp(at->greeting.host, link->greeting.host) != 0)
            continue;
        neighbors++;
        if (at->is_started && (size_t)at->local_rank < all->links.count)
            is_taken[at->local_rank] = true;
    }
    for (link->local_rank = 0; is_taken[link->local_rank];)
        link->local_rank++;
    free(is_taken);
    return start(
        all, link,
        (place){.workers = 1, .local_workers = neighbors, .first = link, .is_newcomer = true});
}
