/* Copies a commit's arrays. PyTorch would start a second team of threads to do it on the group's
 * thread, and that slows its first team down. */
#include "glue.h"

#include "group/group.h"

#define TASK_BYTES ((uint64_t)4 << 20)

typedef struct blocks {
    char *room;
    size_t count;
    const uint64_t *sources;
    const uint64_t *offsets;
    const uint64_t *sizes;
} blocks;

/* A task fills one stretch of the room, from whichever blocks reach into it. */
static covey_status copy_stretch(void *context, size_t task, int thread)
{
    const blocks *job = context;
    uint64_t first = task * TASK_BYTES;
    (void)thread;
    for (size_t i = 0; i < job->count && job->offsets[i] < first + TASK_BYTES; i++) {
        uint64_t start = CV_MAX(job->offsets[i], first);
        uint64_t end = CV_MIN(job->offsets[i] + job->sizes[i], first + TASK_BYTES);
        const char *source;
        memcpy(&source, &job->sources[i], sizeof source);
        if (start < end)
            memcpy(job->room + start, source + (start - job->offsets[i]), end - start);
    }
    return COVEY_OK;
}

void covey_py_copy_blocks(covey_group *group, void *room, size_t count, const uint64_t *sources,
                          const uint64_t *offsets, const uint64_t *sizes)
{
    blocks job = {
        .room = room, .count = count, .sources = sources, .offsets = offsets, .sizes = sizes};
    size_t tasks = count ? (offsets[count - 1] + sizes[count - 1]) / TASK_BYTES + 1 : 0;
    if (group && tasks > 1) {
        cv_pool_run(cv_group_pool(group), tasks, copy_stretch, &job);
        return;
    }
    for (size_t task = 0; task < tasks; task++)
        copy_stretch(&job, task, 0);
}
