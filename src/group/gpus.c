/* Deals a host's GPUs to its workers. */
#include "gpu/gpu.h"
#include "group/internal.h"

covey_status cv_group_choose_gpu(covey_group *group, cv_gpu_choice *choice)
{
    int gpus = 0;
    covey_status status = cv_gpu_count(&gpus);
    if (status != COVEY_OK && group->hosts > 1)
        cv_set_error("%s: %s", group->members[group->rank].host, covey_last_error());
    CV_TRY(cv_group_share_failure(group, status));
    int before = 0;
    int on_host = 0;
    for (int peer = 0; peer < group->workers; peer++) {
        on_host += cv_group_shares_host(group, peer);
        before += peer < group->rank && cv_group_shares_host(group, peer);
    }
    gpus = CV_MAX(gpus, 1);
    choice->gpu = before % gpus;
    choice->sharers = (on_host - choice->gpu + gpus - 1) / gpus;
    return COVEY_OK;
}
