#include "support.h"

#include "train/auc.h"

#include <math.h>

#define SCORES 600

static void the_area_is_the_share_of_pairs_in_order_with_ties_as_halves(void **unused)
{
    static const float scales[] = {1, 1e-30f, 1e30f, 0};
    uint64_t random = 0;
    for (int trial = 0; trial < 24; trial++) {
        float scores[SCORES];
        bool is_positive[SCORES];
        int count = trial % 5 ? SCORES : 2;
        for (int i = 0; i < count; i++) {
            is_positive[i] = i == 0 || (i > 1 && next_below(&random, 3) == 0);
            float score = next_float(&random) + 0.3f * (float)is_positive[i];
            scores[i] = (trial % 3 ? score : roundf(3 * score)) * scales[trial % 4];
        }
        double wins = 0;
        double pairs = 0;
        for (int i = 0; i < count; i++) {
            for (int j = 0; is_positive[i] && j < count; j++) {
                pairs += !is_positive[j];
                wins += is_positive[j] ? 0 : scores[i] == scores[j] ? 0.5 : scores[i] > scores[j];
            }
        }
        int first;
        double auc;
        covey_group_slices(launched_group(), count, &first, &count);
        assert_ok(
            cv_auc(launched_group(), scores + first, is_positive + first, (size_t)count, &auc));
        assert_near(auc, wins / pairs, 0);
    }
}

static void one_class_has_no_area_and_a_score_must_be_finite(void **unused)
{
    double auc;
    float score = covey_group_rank(launched_group()) == 0 ? NAN : 0;
    assert_ok(cv_auc(launched_group(), (float[]){1}, (bool[]){true}, 1, &auc));
    assert_true(isnan(auc));
    assert_fails(cv_auc(launched_group(), &score, (bool[]){true}, 1, &auc), COVEY_ERR_NUMERIC,
                 "not finite");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_area_is_the_share_of_pairs_in_order_with_ties_as_halves),
        cmocka_unit_test(one_class_has_no_area_and_a_score_must_be_finite),
    };
    return finish_tests(cmocka_run_group_tests(tests, NULL, NULL));
}
