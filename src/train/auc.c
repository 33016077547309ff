/* A histogram cuts the scores into a range per worker, and each worker sorts its own range. */
#include "train/auc.h"

#include "group/group.h"
#include "rows/rows.h"

#include <math.h>

#define BIN_BITS 13
#define BINS ((size_t)1 << BIN_BITS)

/* A number below 2^32 that rises with the score. Adding zero makes -0 into 0. */
static int64_t key_of(float score)
{
    uint32_t bits;
    score += 0.0f;
    memcpy(&bits, &score, sizeof bits);
    return bits >> 31 ? ~bits : bits | UINT32_C(1) << 31;
}

typedef struct ranking {
    covey_group *group;
    covey_exchanger *exchanger;
    cv_arena arena;
    int64_t *keys;
    int64_t (*bins)[2]; /* negatives, then positives */
    int64_t *bounds;
    int64_t totals[2];
    int64_t negatives_below; /* this worker's range */
} ranking;

static covey_status fill_bins(ranking *self, const float *scores, const bool *is_positive,
                              size_t count)
{
    if (!cv_all_finite(COVEY_FLOAT32, scores, count))
        return cv_fail(COVEY_ERR_NUMERIC, "a score is not finite");
    CV_TRY(covey_exchanger_create(self->group, &self->exchanger));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->keys, count));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->bins, BINS));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->bounds, (size_t)covey_group_workers(self->group) + 1));
    for (size_t i = 0; i < count; i++) {
        self->keys[i] = key_of(scores[i]);
        self->bins[self->keys[i] >> (32 - BIN_BITS)][is_positive[i]]++;
    }
    return COVEY_OK;
}

static void cut_ranges(ranking *self)
{
    for (size_t bin = 0; bin < BINS; bin++) {
        self->totals[0] += self->bins[bin][0];
        self->totals[1] += self->bins[bin][1];
    }
    uint64_t total = (uint64_t)(self->totals[0] + self->totals[1]);
    int workers = covey_group_workers(self->group);
    uint64_t passed = 0;
    size_t bin = 0;
    for (int w = 1; w < workers; w++) {
        for (; passed < cv_share_start(total, (uint64_t)w, (uint64_t)workers); bin++) {
            passed += (uint64_t)(self->bins[bin][0] + self->bins[bin][1]);
            self->negatives_below += w <= covey_group_rank(self->group) ? self->bins[bin][0] : 0;
        }
        self->bounds[w] = (int64_t)bin << (32 - BIN_BITS);
    }
    self->bounds[workers] = INT64_C(1) << 32;
}

/* Twice the pairs that the positives among these win, which can pass 64 bits. */
static __uint128_t count_wins(const uint64_t *sorted, size_t count, uint64_t negatives_below)
{
    __uint128_t wins = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        uint64_t positives = 0;
        for (; end < count && sorted[end] / 2 == sorted[first] / 2; end++)
            positives += sorted[end] % 2;
        uint64_t tied = end - first - positives;
        wins += (__uint128_t)positives * (2 * negatives_below + tied);
        negatives_below += tied;
    }
    return wins;
}

static covey_status rank_scores(ranking *self, const bool *is_positive, size_t count, double *auc)
{
    covey_group *group = self->group;
    CV_TRY(covey_group_allreduce(group, COVEY_SUM, COVEY_INT64, 2 * BINS, self->bins));
    cut_ranges(self);
    covey_row_partition partition = cv_partition_by_range(self->bounds, covey_group_workers(group));
    covey_pushed pushed;
    CV_TRY(covey_push(self->exchanger, &partition, cv_ids_of(self->keys, count), is_positive,
                      sizeof *is_positive, &pushed));
    uint64_t *sorted;
    __uint128_t *wins;
    CV_TRY(CV_ARENA_NEW(&self->arena, sorted, pushed.count));
    CV_TRY(CV_ARENA_NEW(&self->arena, wins, (size_t)covey_group_workers(group)));
    for (size_t i = 0; i < pushed.count; i++)
        sorted[i] = 2 * (uint64_t)pushed.ids[i] + ((const bool *)pushed.rows)[i];
    qsort(sorted, pushed.count, sizeof *sorted, cv_compare_uint64);
    __uint128_t mine = count_wins(sorted, pushed.count, (uint64_t)self->negatives_below);
    CV_TRY(covey_group_allgather(group, &mine, sizeof mine, wins));
    for (int w = 1; w < covey_group_workers(group); w++)
        wins[0] += wins[w];
    double pairs = (double)self->totals[0] * (double)self->totals[1];
    *auc = pairs > 0 ? (double)wins[0] / (2 * pairs) : NAN;
    return COVEY_OK;
}

covey_status cv_auc(covey_group *group, const float *scores, const bool *is_positive, size_t count,
                    double *auc)
{
    ranking self = {.group = group};
    covey_status status = fill_bins(&self, scores, is_positive, count);
    covey_status shared = cv_group_share_failure(group, status);
    if (status == COVEY_OK && shared == COVEY_OK)
        shared = rank_scores(&self, is_positive, count, auc);
    covey_exchanger_destroy(self.exchanger);
    cv_arena_free(&self.arena);
    return shared;
}
