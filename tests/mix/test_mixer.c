#include "support.h"

#include "base/clock.h"
#include "group/group.h"
#include "group/internal.h"
#include "mix/schedule.h"

#include <math.h>

#define MAX_COUNT 30011
#define MAX_VECTORS 3

typedef struct fixture {
    covey_group *group;
    covey_mixer_options options;
    covey_mixer *mixer;
    int rounds;
    void *vectors[MAX_VECTORS];
    double tolerance;
} fixture;

/* Small whole numbers, so that their sums are exact. */
static double first_value(int rank, int vector, size_t i)
{
    return (double)cv_below(cv_draw(cv_mix((uint64_t)rank * MAX_VECTORS + (uint64_t)vector), i),
                            19) -
           9;
}

static double get(const fixture *self, int vector, size_t i)
{
    return self->options.dtype == COVEY_FLOAT32 ? ((float *)self->vectors[vector])[i]
                                                : ((double *)self->vectors[vector])[i];
}

static void set(fixture *self, int vector, size_t i, double value)
{
    if (self->options.dtype == COVEY_FLOAT32)
        ((float *)self->vectors[vector])[i] = (float)value;
    else
        ((double *)self->vectors[vector])[i] = value;
}

static void fill(fixture *self)
{
    for (int v = 0; v < self->options.vectors; v++)
        for (size_t i = 0; i < self->options.count; i++)
            set(self, v, i, first_value(self->group->rank, v, i));
}

/* With `hosts`, the workers pass for being on that many, unevenly where it does not divide them. */
static void set_up(fixture *self, int variant, int group_size, int hosts, bool sum)
{
    *self = (fixture){launched_group(), COVEY_MIXER_OPTIONS_INIT};
    covey_mixer_options *options = &self->options;
    options->dtype = variant % 2 ? COVEY_FLOAT32 : COVEY_FLOAT64;
    options->count = variant % 3 ? 5 : MAX_COUNT;
    options->vectors = variant % 5 < 3 ? 1 : MAX_VECTORS;
    options->group_size = group_size;
    options->by_host = hosts > 0;
    options->sum = sum;
    self->tolerance = options->dtype == COVEY_FLOAT32 ? 1e-4 : 1e-12;
    for (int w = 0; hosts && w < self->group->workers; w++)
        self->group->membership.members.data[w].host_number = w % hosts;
    for (int v = 0; v < options->vectors; v++)
        self->vectors[v] = cv_allocate(options->count, cv_dtype_bytes(options->dtype));
    assert_ok(covey_mixer_create(self->group, options, &self->mixer));
    assert_ok(covey_mixer_cycle(self->mixer, &self->rounds));
    fill(self);
}

static void tear_down(fixture *self)
{
    covey_mixer_destroy(self->mixer);
    for (int v = 0; v < MAX_VECTORS; v++)
        free(self->vectors[v]);
}

static double fold_first_values(const fixture *self, size_t i, double (*combine)(double, double))
{
    double result = first_value(0, 0, i);
    for (int k = 1; k < self->group->workers * self->options.vectors; k++)
        result =
            combine(result, first_value(k / self->options.vectors, k % self->options.vectors, i));
    return result;
}

static double add(double a, double b)
{
    return a + b;
}

static void assert_all_hold(const fixture *self, double (*combine)(double, double), bool mean,
                            double tolerance)
{
    double divisor = mean ? self->group->workers * self->options.vectors : 1;
    for (size_t i = 0; i < self->options.count; i += 1 + i / 50)
        for (int v = 0; v < self->options.vectors; v++)
            assert_near(get(self, v, self->options.count - 1 - i),
                        fold_first_values(self, self->options.count - 1 - i, combine) / divisor,
                        tolerance);
}

static void assert_sum_is_kept(const fixture *self, double added)
{
    size_t i = self->options.count / 2;
    double sum = 0;
    for (int v = 0; v < self->options.vectors; v++)
        sum += get(self, v, i);
    assert_ok(covey_group_allreduce(self->group, COVEY_SUM, COVEY_FLOAT64, 1, &sum));
    assert_near(sum, fold_first_values(self, i, add) + added, self->tolerance);
}

static void rounds_keep_the_mean_and_a_cycle_reaches_it_or_the_sum(void **unused)
{
    for (int variant = 0; variant < 30; variant++) {
        fixture self;
        bool sum = variant >= 20;
        set_up(&self, variant, (int[]){2, 3, 0, 2, 4, 2, 8}[variant % 7], 0, sum);
        if (self.options.group_size == 0 || self.options.group_size >= self.group->workers)
            assert_int_equal(self.rounds, 1);
        for (int round = 0; round < self.rounds; round++) {
            assert_ok(covey_mixer_round(self.mixer, (int64_t)variant * self.rounds + round,
                                        self.vectors));
            if (!sum)
                assert_sum_is_kept(&self, 0);
        }
        assert_all_hold(&self, add, !sum, self.tolerance);
        tear_down(&self);
    }
}

static void changes_between_start_and_finish_are_kept(void **unused)
{
    for (int variant = 0; variant < 12; variant++) {
        fixture self;
        set_up(&self, variant, 2 + variant / 4, 0, false);
        for (int round = 0; round < self.rounds; round++) {
            assert_ok(covey_mixer_start(self.mixer, round, self.vectors));
            assert_fails(covey_mixer_mean(self.mixer, self.vectors), COVEY_ERR_ARGUMENT,
                         "not finished");
            assert_sum_is_kept(&self, round * self.group->workers * self.options.vectors);
            assert_ok(covey_mixer_progress(self.mixer));
            for (size_t i = 0; i < self.options.count * (size_t)self.options.vectors; i++) {
                int v = (int)(i / self.options.count);
                set(&self, v, i % self.options.count, get(&self, v, i % self.options.count) + 1);
            }
            assert_ok(covey_mixer_finish(self.mixer, self.vectors));
        }
        for (size_t i = 0; i < self.options.count; i++)
            for (int v = 0; v < self.options.vectors; v++)
                set(&self, v, i, get(&self, v, i) - self.rounds);
        assert_all_hold(&self, add, true, self.tolerance);
        assert_fails(covey_mixer_finish(self.mixer, self.vectors), COVEY_ERR_ARGUMENT, "no round");
        tear_down(&self);
    }
}

static void hosts_agree_after_every_round_and_reach_the_mean_over_workers(void **unused)
{
    for (int variant = 0; variant < 30; variant++) {
        fixture self;
        int hosts = 1 + variant / 6;
        bool sum = variant % 4 == 3;
        set_up(&self, variant, 2 + variant % 7 / 5, hosts, sum);
        for (int round = 0; round < self.rounds; round++) {
            double all[8];
            assert_ok(covey_mixer_start(self.mixer, round, self.vectors));
            assert_ok(covey_mixer_finish(self.mixer, self.vectors));
            assert_ok(covey_group_allgather(self.group, &(double){get(&self, 0, 1)}, 8, all));
            assert_near(all[self.group->rank], all[self.group->rank % hosts], 0);
            if (!sum && self.group->workers % hosts == 0)
                assert_sum_is_kept(&self, 0);
        }
        assert_all_hold(&self, add, !sum, self.tolerance);
        tear_down(&self);
    }
}

static void add_whole_vectors(void *context, void *into, const void *from, size_t count)
{
    const fixture *self = context;
    assert_int_equal(count, self->options.count);
    cv_combine(COVEY_SUM, self->options.dtype, into, from, count);
}

static void a_whole_cycle_meets_each_vector_once(void **unused)
{
    for (int variant = 0; variant < 20; variant++) {
        fixture self;
        set_up(&self, variant, (int[]){2, 3, 0, 2}[variant % 4], variant < 12 ? 0 : variant % 7,
               false);
        assert_ok(covey_mixer_combine(self.mixer, add_whole_vectors, &self, self.vectors));
        assert_all_hold(&self, add, false, 0);
        for (covey_op op = COVEY_SUM; op <= COVEY_MAX; op++) {
            fill(&self);
            assert_ok(covey_mixer_reduce(self.mixer, op, self.vectors));
            assert_all_hold(&self, op == COVEY_SUM ? add : op == COVEY_MIN ? fmin : fmax, false, 0);
        }
        fill(&self);
        set(&self, 0, 0, get(&self, 0, 0) + 1e-6 * self.group->rank);
        assert_ok(covey_mixer_mean(self.mixer, self.vectors));
        assert_all_hold(&self, add, true, 1e-4);
        double extremes[] = {get(&self, 0, 0), -get(&self, self.options.vectors - 1, 0)};
        assert_ok(covey_group_allreduce(self.group, COVEY_MAX, COVEY_FLOAT64, 2, extremes));
        assert_near(extremes[0], -extremes[1], 0);
        tear_down(&self);
    }
}

/* Worker 1 starts its round only when all who are not its partners have left word of finishing
 * theirs. */
static void a_round_waits_for_partners_alone(void **unused)
{
    covey_group *group = launched_group();
    if (group->workers < 3)
        skip_at_this_group_size();
    const char *folder = shared_path("finished");
    fixture self;
    cv_schedule schedule;
    set_up(&self, 0, 2, 0, false);
    assert_ok(cv_folder_create(folder));
    assert_ok(cv_schedule_make(group->workers, 2, &schedule));
    for (int round = 0; round < self.rounds; round++) {
        char path[CV_PATH_MAX];
        int first = cv_schedule_meeting(&schedule, round, 1).first;
        for (int other = 0; group->rank == 1 && other < group->workers; other++) {
            assert_ok(cv_path(path, "%s/%d-%d", folder, round, other));
            bool is_partner = cv_schedule_meeting(&schedule, round, other).first == first;
            for (double began = cv_now(); !is_partner && !cv_path_exists(path); cv_sleep(0.001))
                assert_true(cv_now() - began < 60);
            assert_true(cv_path_exists(path) != is_partner);
        }
        assert_ok(covey_mixer_round(self.mixer, round, self.vectors));
        assert_ok(cv_path(path, "%s/%d-%d", folder, round, group->rank));
        assert_int_equal(fclose(fopen(path, "w")), 0);
        barrier();
    }
    assert_all_hold(&self, add, true, self.tolerance);
    tear_down(&self);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rounds_keep_the_mean_and_a_cycle_reaches_it_or_the_sum),
        cmocka_unit_test(changes_between_start_and_finish_are_kept),
        cmocka_unit_test(hosts_agree_after_every_round_and_reach_the_mean_over_workers),
        cmocka_unit_test(a_whole_cycle_meets_each_vector_once),
        cmocka_unit_test(a_round_waits_for_partners_alone),
    };
    return finish_tests(cmocka_run_group_tests(tests, NULL, NULL));
}
