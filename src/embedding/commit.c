/* Commits and rollbacks of a table, and the copy of each shard on a second worker. */
#include "control/control.h"
#include "embedding/cuda/shard.h"

#include <assert.h>

#define REPLICATE_BYTES ((size_t)64 << 20)

static void pack_changes(void *context, int peer, size_t first, size_t count, char *chunk)
{
    (void)peer;
    const covey_table *table = context;
    const cv_int64s *changed = &table->changed;
    for (size_t i = first; i < first + count; i++, chunk += cv_keyed_bytes(table)) {
        int64_t soon = changed->data[CV_MIN(i + CV_ROWS_AHEAD / 2, changed->count - 1)];
        cv_row_prefetch(cv_record(table, &table->shard, soon), cv_record_bytes(table));
        cv_keyed_write(table, changed->data[i], cv_record(table, &table->shard, changed->data[i]),
                       chunk);
    }
}

covey_status cv_embedding_stage(covey_table *table)
{
    covey_group *group = table->group;
    cv_router *router = &table->exchanger->router;
    CV_TRY(cv_embedding_check_ready(table));
    if (table->gpu)
        CV_TRY(cv_gpu_shard_collect(table));
    if (covey_group_workers(group) == 1)
        return COVEY_OK;
    assert(table->copy.owners == covey_group_workers(group));
    CV_TRY(cv_router_begin(router, group, COVEY_OK));
    size_t *sent = &router->send_counts[table->holder];
    size_t *received = &router->receive_counts[table->copy.owner];
    *sent = table->changed.count;
    cv_group_send(group, table->holder, sent, sizeof *sent);
    cv_group_receive(group, table->copy.owner, received, sizeof *received);
    CV_TRY(cv_group_transfer(group));
    table->staged.count = 0;
    CV_TRY(CV_RESIZE(table->staged, *received * cv_keyed_bytes(table)));
    cv_row_stream stream = {.row_bytes = cv_keyed_bytes(table),
                            .send_counts = router->send_counts,
                            .receive_counts = router->receive_counts,
                            .context = table,
                            .pack = pack_changes,
                            .destination = table->staged.data};
    return cv_router_stream(router, &stream);
}

static void forget_changes(covey_table *table)
{
    table->changed.count = 0;
    table->undo.count = 0;
    table->staged.count = 0;
}

void cv_embedding_commit(covey_table *table)
{
    size_t keyed_bytes = cv_keyed_bytes(table);
    const cv_bytes *staged = &table->staged;
    for (size_t at = 0; at < staged->count; at += keyed_bytes) {
        size_t soon = CV_MIN(at + CV_ROWS_AHEAD / 2 * keyed_bytes, staged->count - keyed_bytes);
        cv_row_prefetch(cv_record(table, &table->copy, cv_keyed_id(staged->data + soon)),
                        cv_record_bytes(table));
        memcpy(cv_record(table, &table->copy, cv_keyed_id(staged->data + at)),
               staged->data + at + sizeof(int64_t), cv_record_bytes(table));
    }
    for (size_t i = 0; i < table->changed.count; i++)
        cv_embedding_mark(table, table->changed.data[i], table->next_mark);
    forget_changes(table);
}

void cv_embedding_swap_undo(covey_table *table)
{
    for (size_t i = 0; i < table->changed.count; i++) {
        unsigned char *now = (void *)cv_record(table, &table->shard, table->changed.data[i]);
        unsigned char *before = (void *)(table->undo.data + i * table->record_floats);
        for (size_t at = 0, bytes = cv_record_bytes(table); at < bytes; at++) {
            unsigned char byte = now[at];
            now[at] = before[at];
            before[at] = byte;
        }
    }
}

void cv_embedding_rollback(covey_table *table)
{
    /* After a recovery the rows will be shared out again, so a GPU's records need no restoring. */
    bool has_recovered = table->generation != cv_group_generation(table->group);
    if (table->gpu && (has_recovered || cv_gpu_shard_collect(table) != COVEY_OK))
        cv_gpu_shard_outdate(table->gpu);
    cv_embedding_swap_undo(table);
    if (table->gpu)
        cv_gpu_shard_restore(table);
    for (size_t i = 0; i < table->changed.count; i++)
        table->marks[table->changed.data[i]] &= (uint8_t)~CV_MARK_CHANGED;
    forget_changes(table);
}

static int by_host(const void *a, const void *b)
{
    const cv_member *left = *(const cv_member *const *)a;
    const cv_member *right = *(const cv_member *const *)b;
    int order = left->host_number - right->host_number;
    return order ? order : (left > right) - (left < right);
}

/* The workers form a ring, sorted by host, and each copy goes as many places ahead as the fullest
 * host has workers. That is always another host, unless one host has over half the workers. */
covey_status cv_choose_holder(const cv_member *members, int workers, int rank, int *holder,
                              int *held)
{
    const cv_member **ring = cv_allocate((size_t)workers, sizeof(void *));
    if (!ring)
        return COVEY_ERR_MEMORY;
    for (int w = 0; w < workers; w++)
        ring[w] = &members[w];
    qsort(ring, (size_t)workers, sizeof(void *), by_host);
    int fullest = 1;
    int place = 0;
    for (int w = 0, run = 0; w < workers; w++) {
        run = w > 0 && ring[w]->host_number == ring[w - 1]->host_number ? run + 1 : 1;
        fullest = CV_MAX(fullest, run);
        place = ring[w] == &members[rank] ? w : place;
    }
    int distance = fullest == workers ? 1 : fullest;
    *holder = (int)(ring[(place + distance) % workers] - members);
    *held = (int)(ring[(place + workers - distance) % workers] - members);
    free(ring);
    return COVEY_OK;
}

covey_status cv_embedding_replicate(covey_table *table)
{
    covey_group *group = table->group;
    const cv_member *members = cv_group_membership(group)->members.data;
    int held;
    cv_embedding_shard_free(&table->copy);
    if (covey_group_workers(group) == 1)
        return COVEY_OK;
    CV_TRY(cv_choose_holder(members, covey_group_workers(group), covey_group_rank(group),
                            &table->holder, &held));
    covey_status status = cv_embedding_shard_make(table, held, false, &table->copy);
    size_t mine = table->shard.rows * cv_record_bytes(table);
    size_t theirs = table->copy.rows * cv_record_bytes(table);
    status = cv_group_share_failure(group, status);
    for (size_t at = 0; status == COVEY_OK && at < CV_MAX(mine, theirs); at += REPLICATE_BYTES) {
        if (at < mine)
            cv_group_send(group, table->holder, (char *)table->shard.records + at,
                          CV_MIN(mine - at, REPLICATE_BYTES));
        if (at < theirs)
            cv_group_receive(group, held, (char *)table->copy.records + at,
                             CV_MIN(theirs - at, REPLICATE_BYTES));
        status = cv_group_transfer(group);
        cv_control_report_progress();
    }
    if (status != COVEY_OK)
        cv_embedding_shard_free(&table->copy);
    return status;
}
