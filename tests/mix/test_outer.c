#include "support.h"

#include "elastic/elastic.h"
#include "mix/mix.h"
#include "mix/packed.h"

#include <math.h>

#define COUNT 5003
#define PERIOD 4
#define PERIODS 5
#define RATE 0.6
#define MOMENTUM 0.5

typedef struct fixture {
    covey_group *group;
    bool is_wide;
    cv_outer *outer;
    union {
        float floats[COUNT];
        double doubles[COUNT];
    } model, velocity, weights;
} fixture;

#define GET(self, vector, i)                                                                       \
    ((self)->is_wide ? (self)->vector.doubles[i] : (self)->vector.floats[i])

static fixture *set_up(int variant)
{
    static fixture self;
    self = (fixture){.group = launched_group(), .is_wide = variant % 2};
    cv_outer_options options = {.mixing = COVEY_MIXER_OPTIONS_INIT,
                                .period = PERIOD,
                                .model = &self.model,
                                .velocity = &self.velocity};
    options.mixing.dtype = self.is_wide ? COVEY_FLOAT64 : COVEY_FLOAT32;
    options.mixing.count = COUNT;
    options.mixing.group_size = 2 + variant / 2;
    assert_ok(cv_outer_create(self.group, &options, &self.outer));
    assert_ok(cv_outer_reset(self.outer, &self.weights));
    return &self;
}

static double change_of(int rank, int period, size_t i)
{
    return (double)cv_below(cv_draw(cv_mix((uint64_t)rank * PERIODS + (uint64_t)period), i), 2001) /
               1000 -
           1;
}

static double mean_change(const fixture *self, int period, size_t i)
{
    double sum = 0;
    for (int rank = 0; rank < covey_group_workers(self->group); rank++)
        sum += change_of(rank, period, i);
    return sum / covey_group_workers(self->group);
}

static void train_and_share(fixture *self, int period, int64_t steps)
{
    int rank = covey_group_rank(self->group);
    int workers = covey_group_workers(self->group);
    double notes[CV_OUTER_NOTES] = {1, rank, 1e-9};
    for (size_t i = 0; i < COUNT; i++) {
        if (self->is_wide)
            self->weights.doubles[i] += change_of(rank, period, i);
        else
            self->weights.floats[i] += (float)change_of(rank, period, i);
    }
    assert_ok(cv_outer_send(self->outer, steps, notes, &self->weights));
    assert_ok(cv_outer_progress(self->outer));
    assert_ok(cv_outer_receive(self->outer, notes));
    assert_near(notes[0], workers, 0);
    assert_near(notes[1], workers * (workers - 1) / 2.0, 0);
    assert_near(notes[2], workers * 1e-9, 1e-20);
}

static void every_worker_has_the_same_bits_of_nesterovs_model(void **unused)
{
    for (int variant = 0; variant < 6; variant++) {
        fixture *self = set_up(variant);
        for (int period = 0; period < PERIODS; period++)
            train_and_share(self, period, PERIOD);
        for (size_t i = 0; i < COUNT; i++) {
            double model = 0;
            double velocity = 0;
            for (int period = 0; period < PERIODS; period++) {
                velocity = MOMENTUM * velocity + mean_change(self, period, i);
                model += RATE * (mean_change(self, period, i) + MOMENTUM * velocity);
            }
            assert_near(GET(self, model, i), model, self->is_wide ? 1e-12 : 0.03);
        }
        uint64_t own = cv_hash(&self->model, sizeof self->model);
        uint64_t first = own;
        assert_ok(covey_group_broadcast(self->group, 0, sizeof first, &first));
        assert_int_equal(own, first);
        cv_outer_destroy(self->outer);
    }
}

static void a_change_counts_the_same_however_the_periods_are_cut(void **unused)
{
    fixture *self = set_up(1);
    for (int period = 0; period < PERIODS; period++)
        train_and_share(self, period, 1 + period % PERIOD);
    for (size_t i = 0; i < COUNT; i++) {
        double sum = 0;
        for (int period = 0; period < PERIODS; period++)
            sum += mean_change(self, period, i);
        double to_come = RATE * MOMENTUM * MOMENTUM / (1 - MOMENTUM) * GET(self, velocity, i);
        assert_near(GET(self, model, i) + to_come, RATE / (1 - MOMENTUM) * sum, 1e-12);
    }
    cv_outer_destroy(self->outer);
}

static void a_worker_sends_under_two_bytes_a_weight(void **unused)
{
    if (covey_group_workers(launched_group()) != 4)
        skip_at_this_group_size();
    fixture *self = set_up(0);
    uint64_t before = cv_group_traffic(self->group).bytes;
    train_and_share(self, 0, PERIOD);
    assert_near((double)(cv_group_traffic(self->group).bytes - before), 1.5 * 8 / 7 * COUNT, 100);
    cv_outer_destroy(self->outer);
}

/* The first weight's change is too small for a pack that also has the second's. */
static void small_changes_beside_large_ones_add_up(void **unused)
{
    fixture *self = set_up(0);
    double notes[CV_OUTER_NOTES] = {0};
    for (int period = 0; period < 50; period++) {
        self->weights.floats[0] += 0.002f;
        self->weights.floats[1] += 1;
        assert_ok(cv_outer_send(self->outer, PERIOD, notes, &self->weights));
        assert_ok(cv_outer_receive(self->outer, notes));
    }
    assert_near(self->model.floats[0] / self->model.floats[1], 0.002, 0.0004);
    cv_outer_destroy(self->outer);
}

static void packing_rounds_to_a_share_of_the_largest_and_keeps_the_rest(void **unused)
{
    uint64_t seed = 1;
    for (int exponent = -149; exponent < 117; exponent++) {
        float values[CV_PACK_VALUES] = {0};
        float rest[CV_PACK_VALUES];
        float unpacked[CV_PACK_VALUES];
        size_t count = 1 + next_below(&seed, CV_PACK_VALUES);
        float largest = 0x1p-120f;
        cv_pack pack;
        for (size_t i = 0; i < count; i++) {
            values[i] = ldexpf((float)next_below(&seed, 2047) - 1023, exponent);
            largest = fmaxf(largest, fabsf(values[i]));
        }
        memcpy(rest, values, sizeof rest);
        cv_pack_values(rest, count, &pack);
        cv_unpack(&pack, unpacked);
        for (size_t i = 0; i < CV_PACK_VALUES; i++) {
            assert_near(unpacked[i], values[i], largest / 127);
            assert_true(unpacked[i] + rest[i] == values[i]);
        }
    }
}

static void a_weight_that_is_not_a_number_reaches_the_model(void **unused)
{
    fixture *self = set_up(0);
    if (covey_group_rank(self->group) == 0)
        memcpy(&self->weights.floats[7], &(uint32_t){0x7fffffff}, sizeof(float));
    train_and_share(self, 0, PERIOD);
    assert_true(isnan(self->model.floats[7]) && !isnan(self->model.floats[6]));
    cv_outer_destroy(self->outer);
}

static void a_sync_gives_all_the_newest_commit_that_one_made_alone(void **unused)
{
    covey_group *group = launched_group();
    covey_state_options options = COVEY_STATE_OPTIONS_INIT;
    covey_state *state;
    int64_t values[] = {0, 0};
    assert_ok(covey_state_create(group, &options, &state));
    assert_ok(covey_state_add_buffer(state, "first", &values[0], sizeof *values));
    assert_ok(covey_state_add_buffer(state, "second", &values[1], sizeof *values));
    assert_ok(covey_state_sync(state));
    for (int ahead = 0; ahead < covey_group_workers(group); ahead++) {
        values[0] = ahead + 1;
        values[1] = -values[0];
        if (covey_group_rank(group) == ahead)
            assert_ok(cv_state_commit_alone(state, PERIOD, 0));
        assert_ok(covey_state_sync(state));
        assert_int_equal(covey_state_step(state), PERIOD * (ahead + 1));
        assert_true(values[0] == ahead + 1 && values[1] == -values[0]);
    }
    covey_state_destroy(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_worker_has_the_same_bits_of_nesterovs_model),
        cmocka_unit_test(a_change_counts_the_same_however_the_periods_are_cut),
        cmocka_unit_test(a_worker_sends_under_two_bytes_a_weight),
        cmocka_unit_test(small_changes_beside_large_ones_add_up),
        cmocka_unit_test(packing_rounds_to_a_share_of_the_largest_and_keeps_the_rest),
        cmocka_unit_test(a_weight_that_is_not_a_number_reaches_the_model),
        cmocka_unit_test(a_sync_gives_all_the_newest_commit_that_one_made_alone),
    };
    return finish_tests(cmocka_run_group_tests(tests, NULL, NULL));
}
