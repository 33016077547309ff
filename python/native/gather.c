/* Copies scattered rows end to end, as a batch's features and labels. */
#include "glue.h"

#include "group/group.h"
#include "rows/rows.h"

#define BLOCK_ROWS 4096
/* Finding a row's page takes longer than fetching its lines, so its first line is asked for early.
 */
#define PAGES_AHEAD ((size_t)3 * CV_ROWS_AHEAD)

typedef struct gathering {
    const char *base;
    const void *rows;
    size_t count;
    size_t row_bytes;
    char *result;
} gathering;

static const char *row_at(const gathering *job, size_t index)
{
    return job->base ? job->base + (size_t)((const int64_t *)job->rows)[index] * job->row_bytes
                     : ((const char *const *)job->rows)[index];
}

/* Short rows, such as labels and masks, get loops of their own, with a copy of constant size. */
static inline void copy_rows(const gathering *job, size_t begin, size_t end, size_t bytes)
{
    for (size_t i = begin; i < end; i++) {
        __builtin_prefetch(row_at(job, CV_MIN(i + PAGES_AHEAD, end - 1)));
        if (bytes > 8)
            cv_row_prefetch(row_at(job, CV_MIN(i + CV_ROWS_AHEAD, end - 1)), bytes);
        memcpy(job->result + i * bytes, row_at(job, i), bytes);
    }
}

static void stream_rows(const gathering *job, size_t begin, size_t end)
{
    for (size_t i = begin; i < end; i++) {
        __builtin_prefetch(row_at(job, CV_MIN(i + PAGES_AHEAD, end - 1)));
        cv_row_stream_copy(job->result + i * job->row_bytes, row_at(job, i), job->row_bytes,
                           row_at(job, CV_MIN(i + CV_ROWS_AHEAD, end - 1)));
    }
    cv_rows_fence();
}

static covey_status gather_block(void *context, size_t block, int thread)
{
    (void)thread;
    const gathering job = *(const gathering *)context;
    size_t begin = block * BLOCK_ROWS;
    size_t end = CV_MIN(begin + BLOCK_ROWS, job.count);
    if (job.row_bytes == 1)
        copy_rows(&job, begin, end, 1);
    else if (job.row_bytes == 4)
        copy_rows(&job, begin, end, 4);
    else if (job.row_bytes == 8)
        copy_rows(&job, begin, end, 8);
    else if (cv_rows_bypass_cache_in_order(job.result, job.count, job.row_bytes))
        stream_rows(&job, begin, end);
    else
        copy_rows(&job, begin, end, job.row_bytes);
    return COVEY_OK;
}

covey_status covey_py_gather(covey_group *group, const void *base, const void *rows, size_t count,
                             size_t row_bytes, void *result)
{
    size_t blocks = row_bytes ? (count + BLOCK_ROWS - 1) / BLOCK_ROWS : 0;
    return cv_pool_run(cv_group_pool(group), blocks, gather_block,
                       &(gathering){base, rows, count, row_bytes, result});
}
