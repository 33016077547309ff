#include "support.h"

#include "embedding/internal.h"

#include <math.h>

#define ROWS 301
#define WIDTH 5
#define IDS 400

typedef float all_rows[ROWS][WIDTH];

static covey_table *create(covey_group *group, covey_optimizer optimizer)
{
    covey_table *table = NULL;
    covey_table_options options = COVEY_TABLE_OPTIONS_INIT;
    options.rows = ROWS;
    options.width = WIDTH;
    options.optimizer = optimizer;
    options.seed = 4;
    options.snapshots = true;
    assert_ok(covey_table_create(group, &options, &table));
    return table;
}

static void read_all(covey_table *table, bool snapshot, all_rows rows)
{
    int64_t ids[ROWS];
    for (int64_t i = 0; i < ROWS; i++)
        ids[i] = i;
    assert_ok((snapshot ? covey_table_pull_snapshot : covey_table_pull)(table, cv_ids_of(ids, ROWS),
                                                                        rows[0]));
}

typedef struct batch {
    int64_t ids[IDS];
    float gradients[IDS][WIDTH];
} batch;

/* Low ids come often, and the last rows never. */
static void make_batch(uint64_t step, batch *made)
{
    for (size_t i = 0; i < IDS; i++) {
        made->ids[i] = (int64_t)next_below(&step, 1 + next_below(&step, ROWS - 20));
        for (size_t k = 0; k < WIDTH; k++)
            made->gradients[i][k] = next_float(&step);
    }
}

static void apply_share(covey_table *table, const batch *whole)
{
    int first;
    int count;
    covey_group_slices(table->group, IDS, &first, &count);
    assert_ok(covey_table_update(table, cv_ids_of(whole->ids + first, (size_t)count),
                                 whole->gradients[first], 0.05));
}

/* The published rules, in doubles. `state` is the value, the mean and the sum or mean of squares.
 */
static void plain_step(covey_optimizer optimizer, int step, double gradient, double *state)
{
    if (optimizer == COVEY_SGD) {
        state[0] -= 0.05 * gradient;
    } else if (optimizer == COVEY_ADAGRAD) {
        state[2] += gradient * gradient;
        state[0] -= 0.05 * gradient / (sqrt(state[2]) + 1e-10);
    } else {
        state[1] = 0.9 * state[1] + 0.1 * gradient;
        state[2] = 0.999 * state[2] + 0.001 * gradient * gradient;
        state[0] -= 0.05 * sqrt(1 - pow(0.999, step)) / (1 - pow(0.9, step)) * state[1] /
                    (sqrt(state[2]) + 1e-8);
    }
}

static void plain_update(covey_optimizer optimizer, int step, const batch *whole,
                         double (*states)[WIDTH][3])
{
    double sums[ROWS][WIDTH] = {0};
    bool touched[ROWS] = {0};
    for (size_t i = 0; i < IDS; i++) {
        touched[whole->ids[i]] = true;
        for (size_t k = 0; k < WIDTH; k++)
            sums[whole->ids[i]][k] += whole->gradients[i][k];
    }
    for (size_t row = 0; row < ROWS; row++)
        for (size_t k = 0; touched[row] && k < WIDTH; k++)
            plain_step(optimizer, step, sums[row][k], states[row][k]);
}

static void optimisers_follow_their_rules_with_the_same_bits_on_any_workers(void **unused)
{
    covey_group *lone = lone_group(1);
    for (covey_optimizer optimizer = COVEY_ADAM; optimizer <= COVEY_SGD; optimizer++) {
        covey_table *table = create(launched_group(), optimizer);
        covey_table *alone = create(lone, optimizer);
        all_rows rows;
        all_rows expected;
        double states[ROWS][WIDTH][3] = {0};
        read_all(table, false, rows);
        for (size_t i = 0; i < (size_t)ROWS * WIDTH; i++)
            states[i / WIDTH][i % WIDTH][0] = rows[i / WIDTH][i % WIDTH];
        for (int step = 1; step <= 20; step++) {
            batch whole;
            make_batch((uint64_t)step, &whole);
            apply_share(table, &whole);
            apply_share(alone, &whole);
            plain_update(optimizer, step, &whole, states);
        }
        read_all(table, false, rows);
        read_all(alone, false, expected);
        assert_memory_equal(rows, expected, sizeof rows);
        for (size_t i = 0; i < (size_t)ROWS * WIDTH; i++)
            assert_near(rows[i / WIDTH][i % WIDTH], states[i / WIDTH][i % WIDTH][0], 2e-5);
        covey_table_destroy(table);
        covey_table_destroy(alone);
    }
    covey_group_destroy(lone);
}

static void count_up(void *context, int64_t id, float *row)
{
    for (int k = 0; k < WIDTH; k++)
        row[k] = (float)(id * WIDTH + k);
}

static void initial_values_have_the_deviation_or_are_the_callers(void **unused)
{
    covey_table *table;
    all_rows rows;
    covey_table_options options = COVEY_TABLE_OPTIONS_INIT;
    options.rows = ROWS;
    options.width = WIDTH;
    options.deviation = 0.01;
    assert_ok(covey_table_create(launched_group(), &options, &table));
    read_all(table, false, rows);
    covey_table_destroy(table);
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < (size_t)ROWS * WIDTH; i++) {
        sum += rows[i / WIDTH][i % WIDTH];
        squares += pow(rows[i / WIDTH][i % WIDTH], 2);
    }
    assert_near(sum / (ROWS * WIDTH), 0, 0.001);
    assert_near(sqrt(squares / (ROWS * WIDTH)), 0.01, 0.0006);

    options.initialize = count_up;
    assert_ok(covey_table_create(launched_group(), &options, &table));
    read_all(table, false, rows);
    covey_table_destroy(table);
    for (size_t i = 0; i < (size_t)ROWS * WIDTH; i++)
        assert_near(rows[i / WIDTH][i % WIDTH], (double)i, 0);
}

static void a_snapshot_stays_as_it_was_taken(void **unused)
{
    covey_table *table = create(launched_group(), COVEY_ADAGRAD);
    all_rows taken;
    all_rows rows;
    read_all(table, false, taken);
    for (uint64_t step = 0; step < 12; step++) {
        batch whole;
        make_batch(step, &whole);
        apply_share(table, &whole);
        if (step % 5 >= 3) {
            assert_ok(covey_table_snapshot(table));
            read_all(table, false, taken);
        }
        read_all(table, true, rows);
        assert_memory_equal(rows, taken, sizeof rows);
    }
    read_all(table, false, rows);
    assert_memory_not_equal(rows, taken, sizeof rows);
    covey_table_destroy(table);
}

static void a_bad_update_fails_on_all_workers_and_changes_nothing(void **unused)
{
    covey_table *table = create(launched_group(), COVEY_SGD);
    bool errs = covey_group_rank(launched_group()) == 0;
    float gradients[2][WIDTH] = {{1}, {1}};
    all_rows before;
    all_rows after;
    read_all(table, false, before);
    assert_fails(
        covey_table_update(table, cv_ids_of((int64_t[]){0, errs ? ROWS : 1}, 2), gradients[0], 1),
        COVEY_ERR_RANGE, "id 301");
    gradients[1][WIDTH - 1] = errs ? INFINITY : 0;
    assert_fails(covey_table_update(table, cv_ids_of((int64_t[]){0, 1}, 2), gradients[0], 1),
                 COVEY_ERR_NUMERIC, "not finite");
    assert_fails(covey_table_update(table, cv_ids_of(NULL, 0), NULL, NAN), COVEY_ERR_ARGUMENT,
                 "learning rate");
    read_all(table, false, after);
    assert_memory_equal(before, after, sizeof before);
    covey_table_destroy(table);
    assert_fails(covey_table_create(launched_group(), NULL, &table), COVEY_ERR_ARGUMENT, "0 of 0");
}

static void copies_go_to_other_hosts_as_far_as_one_each_allows(void **unused)
{
    uint64_t random = 0;
    for (int trial = 0; trial < 500; trial++) {
        cv_member members[12] = {0};
        int by_host[4] = {0};
        int workers = 2 + trial % 11;
        int fullest = 0;
        for (int w = 0; w < workers; w++) {
            size_t host = next_below(&random, 1 + (size_t)trial % 4);
            members[w].host_number = (int)host;
            by_host[host]++;
            fullest = CV_MAX(fullest, by_host[host]);
        }
        int away = 0;
        for (int w = 0; w < workers; w++) {
            int holder;
            int held;
            int ignored;
            assert_ok(cv_choose_holder(members, workers, w, &holder, &ignored));
            assert_ok(cv_choose_holder(members, workers, holder, &ignored, &held));
            assert_int_not_equal(holder, w);
            assert_int_equal(held, w);
            away += members[holder].host_number != members[w].host_number;
        }
        assert_int_equal(away, CV_MIN(workers, 2 * (workers - fullest)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(optimisers_follow_their_rules_with_the_same_bits_on_any_workers),
        cmocka_unit_test(initial_values_have_the_deviation_or_are_the_callers),
        cmocka_unit_test(a_snapshot_stays_as_it_was_taken),
        cmocka_unit_test(a_bad_update_fails_on_all_workers_and_changes_nothing),
        cmocka_unit_test(copies_go_to_other_hosts_as_far_as_one_each_allows),
    };
    return finish_tests(cmocka_run_group_tests(tests, NULL, NULL));
}
