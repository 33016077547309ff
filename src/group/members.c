/* The workers introduce themselves to each other, and each works out the same membership. */
#include "group/internal.h"

#include "io/io.h"

#include <unistd.h>

typedef struct introduction {
    cv_member member;
    uint64_t generation;
    int previous_workers;
    bool has_grown;
} introduction;

static covey_status number_hosts(cv_membership *record)
{
    cv_names names = {0};
    covey_status status = COVEY_OK;
    for (size_t rank = 0; status == COVEY_OK && rank < record->members.count; rank++) {
        uint32_t number = 0;
        status = cv_names_add(&names, record->members.data[rank].host, &number);
        record->members.data[rank].host_number = (int)number;
    }
    record->hosts = (int)names.offsets.count;
    cv_names_free(&names);
    return status;
}

/* A worker that joins learns the generation and the previous size from the others. */
static covey_status record_change(cv_membership *record, const introduction *all, int workers)
{
    record->previous_workers = 0;
    record->left.count = 0;
    record->joined.count = 0;
    for (int rank = 0; rank < workers; rank++) {
        record->members.data[rank] = all[rank].member;
        record->generation = CV_MAX(record->generation, all[rank].generation);
        record->previous_workers = CV_MAX(record->previous_workers, all[rank].previous_workers);
        if (all[rank].member.previous_rank == CV_NO_RANK)
            CV_TRY(CV_PUSH(record->joined, rank));
    }
    for (int previous = 0; previous < record->previous_workers; previous++) {
        bool has_stayed = false;
        for (int rank = 0; rank < workers; rank++)
            has_stayed |= all[rank].member.previous_rank == previous;
        if (!has_stayed)
            CV_TRY(CV_PUSH(record->left, previous));
    }
    return number_hosts(record);
}

covey_status cv_group_learn_members(covey_group *group)
{
    size_t workers = (size_t)group->workers;
    introduction mine = {.member = {.pid = getpid(), .previous_rank = group->agreed_rank},
                         .generation = group->membership.generation,
                         .previous_workers = group->agreed_workers,
                         .has_grown = group->has_grown};
    gethostname(mine.member.host, sizeof mine.member.host - 1);
    CV_TRY(CV_RESIZE(group->membership.members, workers));
    CV_TRY(CV_RESERVE(group->scratch, workers * sizeof mine));
    CV_TRY(covey_group_allgather(group, &mine, sizeof mine, group->scratch.data));
    /* A loss can fail the allgather on only some workers. Without an agreement, they would then
     * differ in which group they take for the previous one. */
    if (group->backend.shrink && workers > 1)
        CV_TRY(covey_group_agree(group, &(uint32_t){0}));
    group->agreed_rank = group->rank;
    group->agreed_workers = group->workers;
    const introduction *all = (introduction *)group->scratch.data;
    for (size_t rank = 0; rank < workers; rank++)
        group->has_grown |= all[rank].has_grown;
    CV_TRY(record_change(&group->membership, all, group->workers));
    group->has_grown |= group->membership.previous_workers && group->membership.joined.count;
    if (group->has_grown)
        group->tags_taken = 0;
    return COVEY_OK;
}
