/* The part of kernel_template.h that serves families.c. */

/* Notes for each row of c which entry of a family's table it takes, and adds to the bias. */
KERNEL_INLINE void KERNEL(choose_entries)(const cv_families *p, size_t f, uint32_t first_entry)
{
    const cv_family *family = &p->families[f];
    size_t first = f * cv_mask_count(p->rows) * CV_MASK_BITS;
    memcpy(p->factors + first, family->gradient, p->rows * sizeof(float));
    KERNEL(words) lanes;
    for (int lane = 0; lane < KERNEL_LANES; lane++)
        lanes[lane] = (uint32_t)lane;
    for (size_t i = 0; i < p->rows; i += KERNEL_LANES) {
        KERNEL(words) entry = {0};
        KERNEL(integers) marked = {0};
        for (size_t s = 0; s < family->size; s++) {
            KERNEL(words)
            bits = family->masks[s][i / CV_MASK_BITS] >> i % CV_MASK_BITS >> lanes & 1;
            entry |= bits << s;
            marked += (KERNEL(integers))bits;
        }
        entry = (entry + first_entry) * CV_TABLE_VECTORS * KERNEL_LANES;
        memcpy(p->entries + first + i, &entry, sizeof entry);
        *(KERNEL(vector) *)(p->bias + i) += *(KERNEL(vector) *)(p->factors + first + i) * p->scale *
                                            __builtin_convertvector(marked, KERNEL(held));
    }
}

/* A family's table has the sum of every subset of its inputs. */
KERNEL_INLINE float *KERNEL(fill_table)(const cv_families *p, const cv_family *family, size_t at,
                                        size_t vectors, float *start)
{
    KERNEL(vector) *table = (KERNEL(vector) *)start;
    for (size_t v = 0; v < vectors; v++)
        table[v] = (KERNEL(vector)){0};
    for (size_t s = 0; s < family->size; s++) {
        KERNEL(held) input[CV_TABLE_VECTORS];
#pragma GCC unroll 8
        for (size_t v = 0; v < vectors; v++)
            input[v] = ((const KERNEL(vector) *)(family->inputs[s] + at))[v] * p->scale;
        size_t half = (size_t)CV_TABLE_VECTORS << s;
        for (size_t entry = 0; entry < half; entry += CV_TABLE_VECTORS) {
#pragma GCC unroll 8
            for (size_t v = 0; v < vectors; v++)
                table[half + entry + v] = table[entry + v] + input[v];
        }
    }
    return (float *)(table + ((size_t)CV_TABLE_VECTORS << family->size));
}

KERNEL_INLINE void KERNEL(add_family_columns)(const cv_families *p, size_t at, size_t vectors)
{
    size_t step = cv_mask_count(p->rows) * CV_MASK_BITS;
    float *end = p->tables;
    for (size_t f = 0; f < p->count; f++)
        end = KERNEL(fill_table)(p, &p->families[f], at, vectors, end);
    for (size_t i = 0; i < p->rows; i++) {
        KERNEL(vector) *out = (KERNEL(vector) *)(p->c + i * p->c_stride + at);
        KERNEL(held) sums[CV_TABLE_VECTORS];
#pragma GCC unroll 8
        for (size_t v = 0; v < vectors; v++)
            sums[v] = out[v];
        for (size_t f = 0; f < p->count; f++) {
            float factor = p->factors[f * step + i];
            const KERNEL(vector) *sum = (KERNEL(vector) *)(p->tables + p->entries[f * step + i]);
#pragma GCC unroll 8
            for (size_t v = 0; v < vectors; v++)
                sums[v] = KERNEL_FUSE(factor, sum[v], sums[v]);
        }
#pragma GCC unroll 8
        for (size_t v = 0; v < vectors; v++)
            out[v] = sums[v];
    }
}

#define ADD_FAMILY_COLUMNS(vectors)                                                                \
    case vectors:                                                                                  \
        KERNEL(add_family_columns)(p, at * CV_LINE_FLOATS, vectors);                               \
        break

KERNEL_TARGET static void KERNEL(add_families)(const cv_families *p)
{
    uint32_t first_entry = 0;
    for (size_t f = 0; f < p->count; first_entry += 1u << p->families[f++].size)
        KERNEL(choose_entries)(p, f, first_entry);
    size_t all = p->columns / CV_LINE_FLOATS;
    size_t most = CV_TABLE_VECTORS * KERNEL_LANES / CV_LINE_FLOATS;
    for (size_t at = 0, runs = (all + most - 1) / most; runs > 0; runs--) {
        size_t lines = (all - at) / runs;
        switch (lines * CV_LINE_FLOATS / KERNEL_LANES) {
            ADD_FAMILY_COLUMNS(1);
            ADD_FAMILY_COLUMNS(2);
            ADD_FAMILY_COLUMNS(3);
            ADD_FAMILY_COLUMNS(4);
            ADD_FAMILY_COLUMNS(5);
            ADD_FAMILY_COLUMNS(6);
            ADD_FAMILY_COLUMNS(7);
            ADD_FAMILY_COLUMNS(CV_TABLE_VECTORS);
        }
        at += lines;
    }
}
