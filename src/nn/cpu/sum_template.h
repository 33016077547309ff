/* The part of kernel_template.h that adds up rows. */

#ifndef SUM_HELPERS
#define SUM_HELPERS

#define SUM_VECTORS 8

typedef struct row_sum {
    const float *const *rows;
    const float *shares;
    size_t count;
    size_t width;
    float scale;
    const float *start;
    void *out;
    bool fetches;
    bool rounds;
} row_sum;

static inline float rounded_if(bool rounds, float value)
{
    cv_bf16 narrow;
    cv_bf16_narrow(&value, 1, &narrow);
    if (rounds)
        cv_bf16_widen(&narrow, 1, &value);
    return value;
}

static inline void sum_short_rows(row_sum job)
{
    for (size_t i = 0; i < job.width; i++) {
        float sum = 0;
        for (size_t r = 0; r < job.count; r++)
            sum += (job.shares ? job.shares[r] : 1) * rounded_if(job.rounds, job.rows[r][i]);
        sum = job.start ? job.start[i] + sum * job.scale : sum * job.scale;
        if (job.rounds)
            cv_bf16_narrow(&sum, 1, (cv_bf16 *)job.out + i);
        else
            ((float *)job.out)[i] = sum;
    }
}

#endif

KERNEL_INLINE void KERNEL(store_narrow)(const KERNEL(vector) * values, cv_bf16 *out)
{
    *(KERNEL(halves) *)out =
        __builtin_convertvector(CV_BF16_ROUND((KERNEL(words)) * values) >> 16, KERNEL(halves));
}

KERNEL_TARGET static void KERNEL(narrow)(const float *row, size_t width, cv_bf16 *out)
{
    size_t at = 0;
    for (; at + KERNEL_LANES <= width; at += KERNEL_LANES)
        KERNEL(store_narrow)((const KERNEL(vector) *)(row + at), out + at);
    cv_bf16_narrow(row + at, width - at, out + at);
}

/* Sums `vectors` vectors of every row in registers, from value `at` on. At a row's end the last of
 * them overlaps the one before. */
KERNEL_INLINE void KERNEL(sum_columns)(row_sum job, size_t at, size_t vectors)
{
    size_t places[SUM_VECTORS];
    KERNEL(vector) sums[SUM_VECTORS];
    for (size_t v = 0; v < vectors; v++) {
        places[v] = at + v * KERNEL_LANES;
        sums[v] = (KERNEL(vector)){0};
    }
    if (places[vectors - 1] + KERNEL_LANES > job.width)
        places[vectors - 1] = job.width - KERNEL_LANES;
    for (size_t r = 0; r < job.count; r++) {
        uintptr_t ahead = job.fetches ? (uintptr_t)job.rows[r + CV_GATHER_AHEAD] : 0;
        for (size_t v = 0; v < vectors; v++) {
            KERNEL(vector) values = *(const KERNEL(vector) *)(job.rows[r] + places[v]);
            if (job.rounds)
                values = (KERNEL(vector))CV_BF16_ROUND((KERNEL(words))values);
            if (job.shares)
                values *= job.shares[r];
            sums[v] += values;
            if (job.fetches && v * KERNEL_LANES % CV_LINE_FLOATS == 0)
                __builtin_prefetch((const void *)(ahead + (at + v * KERNEL_LANES) * sizeof(float)),
                                   0, 2);
        }
        if (job.fetches)
            __builtin_prefetch(
                (const void *)(ahead + (places[vectors - 1] + KERNEL_LANES - 1) * sizeof(float)), 0,
                2);
    }
    for (size_t v = 0; v < vectors; v++) {
        sums[v] *= job.scale;
        if (job.start)
            sums[v] += *(const KERNEL(vector) *)(job.start + places[v]);
    }
    for (size_t v = 0; v < vectors; v++) {
        if (job.rounds)
            KERNEL(store_narrow)(&sums[v], (cv_bf16 *)job.out + places[v]);
        else
            *(KERNEL(vector) *)((float *)job.out + places[v]) = sums[v];
    }
}

#define SUM_COLUMNS(vectors)                                                                       \
    case vectors:                                                                                  \
        KERNEL(sum_columns)(job, at * KERNEL_LANES, vectors);                                      \
        break

KERNEL_INLINE void KERNEL(sum)(row_sum job)
{
    size_t all = (job.width + KERNEL_LANES - 1) / KERNEL_LANES;
    if (job.width < KERNEL_LANES) {
        sum_short_rows(job);
        return;
    }
    for (size_t at = 0, vectors; at < all; at += vectors) {
        /* An overlapping vector is never alone, since `start` may be `out`. */
        vectors = all - at <= SUM_VECTORS ? all - at : SUM_VECTORS - (all - at == SUM_VECTORS + 1);
        switch (vectors) {
            SUM_COLUMNS(1);
            SUM_COLUMNS(2);
            SUM_COLUMNS(3);
            SUM_COLUMNS(4);
            SUM_COLUMNS(5);
            SUM_COLUMNS(6);
            SUM_COLUMNS(7);
            SUM_COLUMNS(SUM_VECTORS);
        }
    }
}

KERNEL_TARGET static void KERNEL(sum_rows)(const float *const *rows, size_t count, size_t width,
                                           float scale, const float *start, float *out)
{
    row_sum job = {
        .rows = rows, .count = count, .width = width, .scale = scale, .start = start, .out = out};
    KERNEL(sum)(job);
}

/* The compiler makes one copy of the loops with shares, and one without. */
KERNEL_INLINE void KERNEL(gather)(row_sum job, const float *shares)
{
    job.fetches = true;
    if (!shares) {
        KERNEL(sum)(job);
        return;
    }
    job.shares = shares;
    KERNEL(sum)(job);
}

KERNEL_TARGET static void KERNEL(gather_floats)(const float *const *rows, const float *shares,
                                                size_t count, size_t width, float scale, void *out)
{
    row_sum job = {.rows = rows, .count = count, .width = width, .scale = scale, .out = out};
    KERNEL(gather)(job, shares);
}

KERNEL_TARGET static void KERNEL(gather_bf16)(const float *const *rows, const float *shares,
                                              size_t count, size_t width, float scale, void *out)
{
    row_sum job = {
        .rows = rows, .count = count, .width = width, .scale = scale, .out = out, .rounds = true};
    KERNEL(gather)(job, shares);
}
