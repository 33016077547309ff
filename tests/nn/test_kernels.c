#include "support.h"

#include "nn/cpu/skipping.h"

/* The AVX-512 variant's loops, built for whatever processor runs the tests. */
#define KERNEL(name) wide_##name
#define KERNEL_NAME "16 lanes"
#define KERNEL_TARGET
#define KERNEL_LANES 16
#include "nn/cpu/kernel_template.h"

#define WIDEST 300

static const cv_kernels *variants[4];
static size_t variant_count;

static void fill(uint64_t *random, size_t count, float *values)
{
    for (size_t i = 0; i < count; i++)
        values[i] = next_float(random);
}

static void assert_same(const float *values, const float *expected, size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_near(values[i], expected[i], 0);
}

static void plain_sum_rows(const float *const *rows, size_t count, size_t width, float scale,
                           const float *start, float *out)
{
    for (size_t i = 0; i < width; i++) {
        float sum = 0;
        for (size_t r = 0; r < count; r++)
            sum += rows[r][i];
        out[i] = start ? start[i] + sum * scale : sum * scale;
    }
}

static void plain_activate(const float *bias, size_t width, cv_dropout dropout, uint64_t key,
                           float *row)
{
    for (size_t i = 0; i < width; i++) {
        row[i] += bias[i];
        if (row[i] <= 0 || cv_dropout_hash(key, (uint32_t)i) < dropout.threshold)
            row[i] = 0;
        else if (dropout.threshold)
            row[i] *= dropout.scale;
    }
}

static void plain_activate_back(const uint32_t *masks, size_t width, float scale, float *gradient)
{
    for (size_t i = 0; i < width; i++)
        gradient[i] *= masks[i / CV_MASK_BITS] >> i % CV_MASK_BITS & 1 ? scale : 0;
}

static void plain_adam(cv_adam adam, const float *gradient, size_t count, float *first,
                       float *second, float *weights)
{
    for (size_t i = 0; i < count; i++) {
        double g = gradient[i] + (double)adam.weight_decay * weights[i];
        double m = CV_ADAM_BETA1 * first[i] + (1 - CV_ADAM_BETA1) * g;
        double v = CV_ADAM_BETA2 * second[i] + (1 - CV_ADAM_BETA2) * g * g;
        first[i] = (float)m;
        second[i] = (float)v;
        weights[i] -=
            (float)(adam.step_size * m / (sqrt(v) * adam.inverse_root_bias + CV_ADAM_EPSILON));
    }
}

static size_t plain_mark_row(const float *row, size_t width, uint32_t *masks)
{
    size_t marked = 0;
    memset(masks, 0, cv_mask_count(width) * sizeof *masks);
    for (size_t i = 0; i < width; i++) {
        masks[i / CV_MASK_BITS] |= (uint32_t)(row[i] != 0) << i % CV_MASK_BITS;
        marked += row[i] != 0;
    }
    return marked;
}

static void plain_multiply_block(const cv_block *p)
{
    for (size_t i = 0; i < p->rows; i++)
        for (size_t k = 0; k < CV_MASK_BITS; k++)
            for (size_t j = 0; p->masks[i * p->mask_step] >> k & 1 && j < p->columns; j++)
                p->c[i * p->c_stride + j] +=
                    p->a[i * p->row_step + k * p->inner_step] * p->b[k * p->b_stride + j];
}

/* What the variants are held against. */
static const cv_kernels plain_kernels = {.name = "plain",
                                         .sum_rows = plain_sum_rows,
                                         .activate = plain_activate,
                                         .activate_back = plain_activate_back,
                                         .adam = plain_adam,
                                         .mark_row = plain_mark_row,
                                         .multiply_block = plain_multiply_block};

static void row_sums_equal_their_plain_twin(void **unused)
{
    static float table[9][WIDEST + 1];
    uint64_t random = 6;
    const float *rows[8];
    for (size_t r = 0; r < 9; r++)
        fill(&random, WIDEST + 1, table[r]);
    for (size_t r = 0; r < 8; r++)
        rows[r] = table[r] + r % 2;
    for (size_t trial = 0; trial < variant_count * WIDEST * 2; trial++) {
        size_t width = 1 + trial / 2 % WIDEST;
        size_t count = next_below(&random, 9);
        float fast[WIDEST + 1];
        float plain[WIDEST + 1];
        memcpy(fast, table[8], sizeof fast);
        memcpy(plain, table[8], sizeof plain);
        variants[trial / 2 / WIDEST]->sum_rows(rows, count, width, 0.3f, trial % 2 ? fast : NULL,
                                               fast);
        plain_kernels.sum_rows(rows, count, width, 0.3f, trial % 2 ? plain : NULL, plain);
        assert_same(fast, plain, WIDEST + 1);
    }
}

static void rounding_goes_to_the_nearest_and_on_a_tie_away_from_zero(void **unused)
{
    const float values[] = {1 + 0x1p-8f, 1 + 0x3p-8f, -1 - 0x1.01p-8f, 1 + 0x0.ffp-8f, 0, INFINITY};
    const float rounded[] = {1 + 0x1p-7f, 1 + 0x1p-6f, -1 - 0x1p-7f, 1, 0, INFINITY};
    cv_bf16 narrow[CV_COUNT(values)];
    float wide[CV_COUNT(values)];
    cv_bf16_narrow(values, CV_COUNT(values), narrow);
    cv_bf16_widen(narrow, CV_COUNT(values), wide);
    assert_memory_equal(wide, rounded, sizeof wide);
    cv_bf16_narrow(&(float){-NAN}, 1, narrow);
    cv_bf16_widen(narrow, 1, wide);
    assert_true(isnan(wide[0]));
}

static void gathered_rows_equal_plain_sums_of_their_rounded_values(void **unused)
{
    uint64_t random = 5;
    for (size_t trial = 0; trial < variant_count * WIDEST; trial++) {
        const cv_kernels *kernels = variants[trial / WIDEST];
        size_t width = 1 + trial % WIDEST;
        size_t count = next_below(&random, 4);
        float given[3][WIDEST];
        float wide[3][WIDEST];
        cv_bf16 narrow[2][WIDEST + 1] = {0};
        float sums[2][WIDEST + 1] = {0};
        for (size_t r = 0; r < 3; r++) {
            fill(&random, width, given[r]);
            kernels->narrow(given[r], width, narrow[0]);
            cv_bf16_widen(narrow[0], width, wide[r]);
        }
        const float *rounded[3 + CV_GATHER_AHEAD] = {wide[0], wide[1], wide[2]};
        const float *rows[3 + CV_GATHER_AHEAD] = {given[0], given[1], given[2]};
        plain_kernels.sum_rows(rounded, count, width, 0.3f, NULL, sums[0]);
        kernels->gather_floats(rounded, NULL, count, width, 0.3f, sums[1]);
        assert_same(sums[1], sums[0], WIDEST + 1);
        cv_bf16_narrow(sums[0], width, narrow[0]);
        kernels->gather_bf16(rows, NULL, count, width, 0.3f, narrow[1]);
        assert_memory_equal(narrow[1], narrow[0], sizeof narrow[0]);
    }
}

static void activations_equal_their_plain_twins(void **unused)
{
    uint64_t random = 7;
    for (size_t trial = 0; trial < variant_count * WIDEST; trial++) {
        const cv_kernels *kernels[] = {variants[trial / WIDEST], &plain_kernels};
        cv_dropout dropout = trial % 3 ? (cv_dropout){1u << 22, 4 / 3.0f} : (cv_dropout){0, 1};
        float bias[WIDEST];
        float rows[2][WIDEST];
        float gradients[2][WIDEST];
        uint32_t masks[2][WIDEST / CV_MASK_BITS + 1] = {0};
        size_t marked[2];
        fill(&random, WIDEST, bias);
        for (size_t k = 0; k < 2; k++) {
            uint64_t same = trial;
            fill(&same, WIDEST, rows[k]);
            fill(&same, WIDEST, gradients[k]);
            kernels[k]->activate(bias, 1 + trial % WIDEST, dropout, random, rows[k]);
            marked[k] = kernels[k]->mark_row(rows[k], 1 + trial % WIDEST, masks[k]);
            kernels[k]->activate_back(masks[k], 1 + trial % WIDEST, dropout.scale, gradients[k]);
        }
        assert_int_equal(marked[0], marked[1]);
        assert_memory_equal(masks[0], masks[1], sizeof masks[0]);
        assert_same(rows[0], rows[1], WIDEST);
        assert_same(gradients[0], gradients[1], WIDEST);
    }
}

static void dropout_drops_its_share_of_each_pair_of_columns_independently(void **unused)
{
    double counts[4] = {0};
    const float zeros[64] = {0};
    for (uint64_t node = 0; node < 2000; node++) {
        float row[64];
        for (size_t i = 0; i < 64; i++)
            row[i] = 1;
        variants[0]->activate(zeros, 64, (cv_dropout){1u << 22, 1}, cv_draw(0, node), row);
        for (size_t i = 0; i < 64; i += 2)
            counts[(int)(2 * row[i] + row[i + 1])]++;
    }
    assert_counts_fit(counts, (double[]){4000, 12000, 12000, 36000}, 4);
}

static void adam_follows_its_plain_twin_with_the_same_bits_in_every_variant(void **unused)
{
    float states[5][3][WIDEST] = {0};
    for (size_t v = 0; v <= variant_count; v++) {
        const cv_kernels *kernels = v < variant_count ? variants[v] : &plain_kernels;
        uint64_t random = 8;
        fill(&random, WIDEST, states[v][2]);
        for (int step = 0; step < 20; step++) {
            float gradient[WIDEST];
            fill(&random, WIDEST, gradient);
            kernels->adam((cv_adam){0.01f, 3, 0.001f}, gradient, WIDEST - 1, states[v][0],
                          states[v][1], states[v][2]);
        }
        for (size_t i = 0; i < WIDEST; i++)
            assert_near(states[v][2][i], states[0][2][i], v < variant_count ? 0 : 1e-5);
    }
}

static void products_equal_plain_loops(void **unused)
{
    enum {
        SIDE = 70
    };
    static float a[SIDE * SIDE];
    static float b[SIDE * SIDE];
    static float c[SIDE * SIDE];
    static cv_bf16 narrow[2][SIDE * SIDE];
    uint64_t random = 9;
    for (uint64_t trial = 0; trial < 192; trial++) {
        /* Each shape comes twice, with other values. */
        uint64_t shapes = trial / 2;
        size_t rows = 1 + next_below(&shapes, SIDE);
        size_t inner = 1 + next_below(&shapes, SIDE);
        size_t columns = 1 + next_below(&shapes, SIDE);
        bool is_bf16 = trial & 16;
        cv_matrix left = {is_bf16 ? (void *)narrow[0] : a, SIDE, trial & 2, is_bf16};
        cv_matrix right = {is_bf16 ? (void *)narrow[1] : b, SIDE, trial & 4, is_bf16};
        if (trial & 32)
            right = (cv_matrix){b, SIDE, trial & 4, .version = trial};
        bool add = trial & 8;
        for (size_t side = 0; side < 2; side++) {
            fill(&random, CV_COUNT(a), side ? b : a);
            cv_bf16_narrow(side ? b : a, CV_COUNT(a), narrow[side]);
            cv_bf16_widen(narrow[side], CV_COUNT(a), side ? b : a);
        }
        memcpy(c, a, sizeof c);
        assert_ok(cv_matmul(rows, inner, columns, left, right, add, c, SIDE));
        for (size_t at = 0; at < CV_COUNT(c); at++) {
            size_t i = at / SIDE;
            size_t j = at % SIDE;
            bool inside = i < rows && j < columns;
            double sum = add || !inside ? a[at] : 0;
            for (size_t k = 0; inside && k < inner; k++)
                sum += (double)a[left.transposed ? k * SIDE + i : i * SIDE + k] *
                       b[right.transposed ? j * SIDE + k : k * SIDE + j];
            assert_near(c[at], sum, 1e-4);
        }
    }
}

static void products_that_skip_zeros_equal_whole_ones(void **unused)
{
    enum {
        SIDE = 70,
        WIDE = 448
    };
    static float a[SIDE * SIDE];
    static float b[SIDE * WIDE];
    static float c[2][SIDE * WIDE];
    uint64_t random = 10;
    cv_kernels plain = *variants[0];
    plain.multiply_block = plain_kernels.multiply_block;
    for (size_t trial = 0; trial < (variant_count + 1) * WIDE / 4; trial++) {
        size_t variant = trial % (variant_count + 1);
        cv_skipper skipper = {variant < variant_count ? variants[variant] : &plain};
        size_t rows = 1 + next_below(&random, SIDE);
        size_t inner = 1 + next_below(&random, SIDE);
        size_t columns = 1 + 4 * (trial / (variant_count + 1)) + next_below(&random, 4);
        cv_matrix left = {a, SIDE, next_below(&random, 2)};
        bool add = next_below(&random, 2);
        uint64_t tenths = next_below(&random, 9);
        for (size_t i = 0; i < CV_COUNT(a); i++)
            a[i] = next_below(&random, 10) < tenths ? next_float(&random) : 0;
        fill(&random, CV_COUNT(b), b);
        memcpy(c[0], b, sizeof b);
        memcpy(c[1], b, sizeof b);
        assert_ok(cv_matmul_skipping(&skipper, rows, inner, columns, left, (cv_matrix){b, WIDE},
                                     add, c[0], WIDE));
        assert_ok(cv_matmul(rows, inner, columns, left, (cv_matrix){b, WIDE}, add, c[1], WIDE));
        for (size_t at = 0; at < CV_COUNT(b); at++)
            if (at % WIDE < columns || at % WIDE >= columns + -columns % CV_LINE_FLOATS)
                assert_near(c[0][at], c[1][at], 1e-4);
        free(skipper.masks.data);
    }
}

#define FAMILY_ROWS 64
#define FAMILY_COLUMNS 288
#define FAMILY_NODES ((size_t)CV_MOST_FAMILIES * CV_FAMILY_SIZE)

static void families_add_what_their_nodes_would(void **unused)
{
    static float inputs[FAMILY_NODES][FAMILY_COLUMNS];
    static float c[2][FAMILY_ROWS][FAMILY_COLUMNS];
    static float tables[CV_TABLE_FLOATS];
    uint64_t random = 12;
    fill(&random, sizeof inputs / sizeof(float), inputs[0]);
    for (size_t trial = 0; trial < variant_count * FAMILY_COLUMNS / CV_LINE_FLOATS; trial++) {
        uint32_t masks[FAMILY_NODES][2] = {0};
        uint32_t entries[CV_MOST_FAMILIES * FAMILY_ROWS];
        float factors[CV_MOST_FAMILIES * FAMILY_ROWS] = {0};
        float bias[2][FAMILY_ROWS] = {0};
        cv_families batch = {.rows = 1 + next_below(&random, FAMILY_ROWS),
                             .columns = (1 + trial / variant_count) * CV_LINE_FLOATS,
                             .scale = 1.25f,
                             .c = c[0][0],
                             .c_stride = FAMILY_COLUMNS,
                             .bias = bias[0],
                             .entries = entries,
                             .factors = factors,
                             .tables = tables};
        memcpy(c[1], c[0], sizeof c[0]);
        for (size_t node = 0; batch.count < CV_MOST_FAMILIES; batch.count++) {
            cv_family *family = &batch.families[batch.count];
            *family = (cv_family){.size = 1 + next_below(&random, CV_FAMILY_SIZE),
                                  .gradient = inputs[next_below(&random, FAMILY_NODES)]};
            if ((batch.entry_count += (size_t)1 << family->size) > CV_TABLE_ENTRIES)
                break;
            for (size_t s = 0; s < family->size; s++, node++) {
                family->inputs[s] = inputs[node];
                family->masks[s] = masks[node];
                for (size_t i = 0; i < batch.rows; i++) {
                    if (next_below(&random, 2))
                        continue;
                    masks[node][i / CV_MASK_BITS] |= 1u << i % CV_MASK_BITS;
                    bias[1][i] += batch.scale * family->gradient[i];
                    for (size_t j = 0; j < batch.columns; j++)
                        c[1][i][j] += batch.scale * family->gradient[i] * inputs[node][j];
                }
            }
        }
        variants[trial % variant_count]->add_families(&batch);
        for (size_t i = 0; i < FAMILY_ROWS; i++) {
            assert_near(bias[0][i], bias[1][i], 1e-4);
            for (size_t j = 0; j < FAMILY_COLUMNS; j++)
                assert_near(c[0][i][j], c[1][i][j], 1e-3);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(row_sums_equal_their_plain_twin),
        cmocka_unit_test(rounding_goes_to_the_nearest_and_on_a_tie_away_from_zero),
        cmocka_unit_test(gathered_rows_equal_plain_sums_of_their_rounded_values),
        cmocka_unit_test(activations_equal_their_plain_twins),
        cmocka_unit_test(dropout_drops_its_share_of_each_pair_of_columns_independently),
        cmocka_unit_test(adam_follows_its_plain_twin_with_the_same_bits_in_every_variant),
        cmocka_unit_test(products_equal_plain_loops),
        cmocka_unit_test(products_that_skip_zeros_equal_whole_ones),
        cmocka_unit_test(families_add_what_their_nodes_would),
    };
    for (cv_cpu_level level = CV_CPU_PORTABLE; level <= cv_cpu_detect(); level++)
        variants[variant_count++] = cv_kernels_for(level);
    variants[variant_count++] = &wide_kernels;
    for (size_t v = 0; v < variant_count; v++)
        printf("testing variant: %s\n", variants[v]->name);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
