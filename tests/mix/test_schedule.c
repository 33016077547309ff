#include "support.h"

#include "mix/schedule.h"

#include <math.h>

#define MAX_MEMBERS 64

/* Row i holds the share of each member's first value in member i's present one. */
typedef double shares[MAX_MEMBERS][MAX_MEMBERS];

static void apply_round(const cv_schedule *schedule, int round, int group_size, shares now)
{
    static shares before;
    memcpy(before, now, sizeof before);
    memset(now, 0, sizeof before);
    for (int member = 0; member < schedule->members; member++) {
        cv_meeting meeting = cv_schedule_meeting(schedule, round, member);
        double total = meeting.own_weight + (meeting.size - 1) * meeting.other_weight;
        int attendances = 0;
        assert_between(meeting.size, 1, group_size);
        for (int i = 0, other = meeting.first; i < meeting.size; i++, other += meeting.stride) {
            assert_between(other, 0, schedule->members - 1);
            cv_meeting theirs = cv_schedule_meeting(schedule, round, other);
            assert_true(theirs.first == meeting.first && theirs.stride == meeting.stride &&
                        theirs.size == meeting.size);
            attendances += other == member;
            double weight = other == member ? meeting.own_weight : meeting.other_weight;
            for (int k = 0; k < schedule->members; k++)
                now[member][k] += weight / total * before[other][k];
        }
        assert_int_equal(attendances, 1);
    }
}

static void every_round_keeps_the_mean_and_a_cycle_reaches_it(void **unused)
{
    for (int members = 1; members <= MAX_MEMBERS; members++) {
        for (int group_size = 2; group_size <= 8; group_size++) {
            cv_schedule schedule;
            shares now = {0};
            assert_ok(cv_schedule_make(members, group_size, &schedule));
            for (int member = 0; member < members; member++)
                now[member][member] = 1;
            for (int round = 0; round < schedule.rounds; round++) {
                apply_round(&schedule, round, group_size, now);
                for (int k = 0; k < members; k++) {
                    double sum = 0;
                    for (int member = 0; member < members; member++)
                        sum += now[member][k];
                    assert_near(sum, 1, 1e-13);
                }
            }
            for (int i = 0; i < members * members; i++)
                assert_near(now[i / members][i % members], 1.0 / members, 1e-14);
            assert_true(schedule.rounds <= 2 * ceil(log(members) / log(group_size)) + 1);
        }
    }
}

static void cycles_are_as_short_as_the_method_allows(void **unused)
{
    static const int cases[][3] = {{1, 2, 1},  {2, 2, 1},  {3, 2, 3},    {5, 2, 5},     {6, 2, 5},
                                   {7, 2, 5},  {8, 2, 3},  {6, 3, 2},    {7, 7, 1},     {7, 100, 1},
                                   {64, 8, 2}, {60, 5, 3}, {1024, 4, 5}, {65535, 2, 31}};
    for (size_t i = 0; i < CV_COUNT(cases); i++) {
        cv_schedule schedule;
        assert_ok(cv_schedule_make(cases[i][0], cases[i][1], &schedule));
        assert_int_equal(schedule.rounds, cases[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_round_keeps_the_mean_and_a_cycle_reaches_it),
        cmocka_unit_test(cycles_are_as_short_as_the_method_allows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
