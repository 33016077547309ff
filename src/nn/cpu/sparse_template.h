/* The part of kernel_template.h that deals with masks and sparse rows. */

/* The sums of a row of c that stay in registers. With AVX-512, as much of a block of b just fits a
 * first-level cache of 32 KiB. */
#define BLOCK_VECTORS 13

KERNEL_TARGET static size_t KERNEL(mark_row)(const float *row, size_t width, uint32_t *masks)
{
    size_t marked = 0;
    for (size_t first = 0; first < width; first += CV_MASK_BITS) {
        size_t count = width - first < CV_MASK_BITS ? width - first : CV_MASK_BITS;
        uint32_t mask = 0;
        size_t i = 0;
#ifdef KERNEL_MARK
        for (; count == CV_MASK_BITS && i < CV_MASK_BITS; i += KERNEL_LANES)
            mask |= (uint32_t)KERNEL_MARK(row + first + i) << i;
#endif
        for (; i < count; i++)
            mask |= (uint32_t)(row[first + i] != 0) << i;
        *masks++ = mask;
        marked += (size_t)__builtin_popcount(mask);
    }
    return marked;
}

KERNEL_TARGET static size_t KERNEL(mark_columns)(const float *restrict rows, size_t count,
                                                 size_t stride, size_t width,
                                                 uint32_t *restrict masks)
{
    size_t marked = 0;
    memset(masks, 0, width * sizeof *masks);
    for (size_t r = 0; r < count; r++)
        for (size_t i = 0; i < width; i++)
            masks[i] |= rows[r * stride + i] != 0 ? UINT32_C(1) << r : 0;
    for (size_t i = 0; i < width; i++)
        marked += (size_t)__builtin_popcount(masks[i]);
    return marked;
}

KERNEL_TARGET static void KERNEL(activate_back)(const uint32_t *masks, size_t width, float scale,
                                                float *gradient)
{
    KERNEL(words) bits;
    for (int lane = 0; lane < KERNEL_LANES; lane++)
        bits[lane] = 1u << lane;
    size_t i = 0;
    for (; i + KERNEL_LANES <= width; i += KERNEL_LANES) {
        KERNEL(vector) *values = (KERNEL(vector) *)(gradient + i);
        KERNEL(words)
        kept = (KERNEL(words))((bits & masks[i / CV_MASK_BITS] >> i % CV_MASK_BITS) != 0);
        *values = (KERNEL(vector))((KERNEL(words))(*values * scale) & kept);
    }
    for (; i < width; i++)
        gradient[i] = masks[i / CV_MASK_BITS] >> i % CV_MASK_BITS & 1 ? gradient[i] * scale : 0;
}

/* `vectors` of the columns, from `at` on. Meanwhile the same of the next block is fetched. */
KERNEL_INLINE void KERNEL(multiply_columns)(cv_block p, size_t at, size_t vectors)
{
    for (size_t i = 0; i < p.rows; i++) {
        uintptr_t ahead = (uintptr_t)(p.b + at) + ((CV_MASK_BITS + i % CV_MASK_BITS) * p.b_stride +
                                                   i / CV_MASK_BITS * 2 * CV_LINE_FLOATS) *
                                                      sizeof(float);
        __builtin_prefetch((const void *)ahead, 0, 2);
        __builtin_prefetch((const void *)(ahead + 64), 0, 2);
        uint32_t mask = p.masks[i * p.mask_step];
        if (!mask)
            continue;
        const float *factors = p.a + i * p.row_step;
        KERNEL(vector) *out = (KERNEL(vector) *)(p.c + i * p.c_stride + at);
        KERNEL(vector) sums[BLOCK_VECTORS];
#pragma GCC unroll 16
        for (size_t v = 0; v < vectors; v++)
            sums[v] = out[v];
        for (; mask; mask &= mask - 1) {
            size_t k = (size_t)__builtin_ctz(mask);
            float factor = factors[k * p.inner_step];
            const KERNEL(vector) *row = (const KERNEL(vector) *)(p.b + k * p.b_stride + at);
#pragma GCC unroll 16
            for (size_t v = 0; v < vectors; v++)
                sums[v] = KERNEL_FUSE(factor, row[v], sums[v]);
        }
#pragma GCC unroll 16
        for (size_t v = 0; v < vectors; v++)
            out[v] = sums[v];
    }
}

#define MULTIPLY_COLUMNS(vectors)                                                                  \
    case vectors:                                                                                  \
        KERNEL(multiply_columns)(*block, at * KERNEL_LANES, vectors);                              \
        break

KERNEL_TARGET static void KERNEL(multiply_block)(const cv_block *block)
{
    size_t all = block->columns / KERNEL_LANES;
    for (size_t at = 0, runs = (all + BLOCK_VECTORS - 1) / BLOCK_VECTORS; runs > 0; runs--) {
        size_t vectors = (all - at) / runs;
        switch (vectors) {
            MULTIPLY_COLUMNS(1);
            MULTIPLY_COLUMNS(2);
            MULTIPLY_COLUMNS(3);
            MULTIPLY_COLUMNS(4);
            MULTIPLY_COLUMNS(5);
            MULTIPLY_COLUMNS(6);
            MULTIPLY_COLUMNS(7);
            MULTIPLY_COLUMNS(8);
            MULTIPLY_COLUMNS(9);
            MULTIPLY_COLUMNS(10);
            MULTIPLY_COLUMNS(11);
            MULTIPLY_COLUMNS(12);
            MULTIPLY_COLUMNS(BLOCK_VECTORS);
        }
        at += vectors;
    }
}

KERNEL_TARGET static void KERNEL(gather_nonzeros)(const cv_nonzero *row,
                                                  const float *restrict matrix, size_t width,
                                                  float *restrict out)
{
    for (; row->value != 0; row++)
        for (size_t i = 0; i < width; i++)
            out[i] += row->value * matrix[row->column * width + i];
}

KERNEL_TARGET static void KERNEL(scatter_nonzeros)(const cv_nonzero *restrict row,
                                                   const float *restrict values, size_t width,
                                                   float *restrict matrix)
{
    for (; row->value != 0; row++)
        for (size_t i = 0; i < width; i++)
            matrix[row->column * width + i] += row->value * values[i];
}
