/* Copies scattered rows end to end, as a batch's features and labels. */
#include "glue.h"

#include "group/group.h"
#include "rows/rows.h"

#define BLOCK_ROWS 4096
#define LINE 64
/* Finding a row's page takes longer than fetching its lines, so its first line is asked for early.
 */
#define PAGES_AHEAD ((size_t)3 * CV_ROWS_AHEAD)
/* A result of this size would not stay in the caches. */
#define LEAST_STREAMED_BYTES ((size_t)8 << 20)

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

#if defined(__SSE2__)
static inline void stream_4(char *to, const char *from)
{
    int word;
    memcpy(&word, from, sizeof word);
    _mm_stream_si32((int *)to, word);
}

static inline void stream_16(char *to, const char *from)
{
    _mm_stream_si128((__m128i *)to, _mm_loadu_si128((const __m128i *)from));
}

/* Writes past the caches, so that the result's lines need not be read first. Each line that is
 * copied prefetches one of a later row: the processor drops prefetches that come in bursts. */
static void stream_rows(const gathering *job, size_t begin, size_t end)
{
    size_t bytes = job->row_bytes;
    for (size_t i = begin; i < end; i++) {
        __builtin_prefetch(row_at(job, CV_MIN(i + PAGES_AHEAD, end - 1)));
        const char *soon = row_at(job, CV_MIN(i + CV_ROWS_AHEAD, end - 1));
        const char *from = row_at(job, i);
        char *to = job->result + i * bytes;
        size_t at = 0;
        for (; (uintptr_t)(to + at) % 16; at += 4)
            stream_4(to + at, from + at);
        for (; at + LINE <= bytes; at += LINE) {
            __builtin_prefetch(soon + at);
            for (size_t k = 0; k < LINE; k += 16)
                stream_16(to + at + k, from + at + k);
        }
        __builtin_prefetch(soon + CV_MIN(at, bytes - 1));
        __builtin_prefetch(soon + bytes - 1);
        for (; at + 16 <= bytes; at += 16)
            stream_16(to + at, from + at);
        for (; at < bytes; at += 4)
            stream_4(to + at, from + at);
    }
    cv_rows_fence();
}
#endif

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
#if defined(__SSE2__)
    else if (job.row_bytes >= LINE && job.count * job.row_bytes >= LEAST_STREAMED_BYTES &&
             (job.row_bytes | (uintptr_t)job.result) % 4 == 0)
        stream_rows(&job, begin, end);
#endif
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
