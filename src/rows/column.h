/* Finds the addresses of rows of an array that is spread over parts, fetching those of other
 * workers. Unlike covey_pull it copies no row twice, for callers that read rows where they lie. */
#ifndef CV_ROWS_COLUMN_H
#define CV_ROWS_COLUMN_H

#include "base/base.h"
#include "group/group.h"

/* Copies of a fixed set of remote rows. Each is filled in when it is first pulled and then never
 * moves, so another thread may read it during a later pull. It starts zeroed. */
typedef struct cv_row_cache {
    cv_idmap slots;
    size_t count;
    char *rows;
    bool *filled;
} cv_row_cache;

/* Makes room for `count` rows, which cv_row_cache_admit then names. */
covey_status cv_row_cache_reset(cv_row_cache *cache, size_t count, size_t row_bytes);
void cv_row_cache_admit(cv_row_cache *cache, uint64_t key);
void cv_row_cache_free(cv_row_cache *cache);

/* An array whose rows are spread over parts. A row's key, after `key_mask`, is
 * row << part_bits | part. */
typedef struct cv_column {
    const char *const *bases; /* by part; set for this worker's */
    const uint64_t *sizes;    /* rows, by part */
    const int *owners;        /* by part */
    int parts;
    int part_bits;
    uint64_t key_mask;
    size_t row_bytes;
    cv_row_cache *cache; /* optional, for rows of an even number of bytes that never change */
    bool sends_bf16;     /* the rows are floats, and those of other workers come rounded */
    /* Optional, for rows whose lengths differ: by part, where each begins and the last ends, at
     * multiples of 8 bytes. The cache then keeps none that is longer than `row_bytes`. */
    const uint64_t *const *starts;
} cv_column;

typedef struct cv_want {
    const uint64_t *keys;
    size_t count;
    const void **rows; /* gets the address of each key's row */
} cv_want;

/* Buffers with one entry per worker. They start zeroed. */
typedef struct cv_mail {
    int workers;
    cv_bytes *requests_out;
    cv_bytes *requests_in;
    cv_bytes *replies_out;
    cv_bytes *replies_in;
} cv_mail;

/* Makes all of them empty. */
covey_status cv_mail_reset(cv_mail *mail, int workers);
void cv_mail_free(cv_mail *mail);

/* A reusable workspace. It starts zeroed. */
typedef struct cv_pull {
    cv_mail mail;
    cv_idmap tickets;
} cv_pull;

/* Collective. The worker's own rows are not copied, and a remote row travels once however often it
 * is wanted; the addresses last until the workspace's next pull. A failure in `status` is shared
 * with all workers in place of the pull. */
covey_status cv_pull_rows(cv_pull *pull, covey_group *group, covey_status status,
                          const cv_column *column, const cv_want *wants, size_t want_count);
void cv_pull_free(cv_pull *pull);

#endif
