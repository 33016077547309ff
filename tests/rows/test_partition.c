#include "support.h"

#include "rows/partition.h"

#define MAX_OWNERS 7
#define IDS 200

/* The owner by the definition, with ranges where `bounds` is set. */
static int plain_owner(const int64_t *bounds, int owners, int64_t id)
{
    int owner = 0;
    while (bounds && !(bounds[owner] <= id && id < bounds[owner + 1]))
        owner++;
    return bounds ? owner : (int)(id % owners);
}

static void check(const covey_row_partition *partition, const int64_t *bounds, int owners,
                  int64_t rows, uint64_t *random)
{
    int64_t ids[IDS];
    int64_t locals[IDS];
    int32_t found[IDS];
    for (size_t i = 0; i < IDS; i++)
        ids[i] = i == 0 ? rows - 1 : (int64_t)next_below(random, (size_t)rows);
    assert_ok(covey_row_partition_locate(partition, cv_ids_of(ids, IDS), found, locals));
    for (size_t i = 0; i < IDS; i++) {
        int64_t back;
        assert_int_equal(found[i], plain_owner(bounds, owners, ids[i]));
        assert_int_equal(locals[i], bounds ? ids[i] - bounds[found[i]] : ids[i] / owners);
        assert_ok(
            covey_row_partition_global_ids(partition, found[i], cv_ids_of(&locals[i], 1), &back));
        assert_int_equal(back, ids[i]);
    }
    int64_t order[IDS];
    int64_t counts[MAX_OWNERS];
    int64_t total = 0;
    size_t at = 0;
    assert_ok(covey_row_partition_permute(partition, cv_ids_of(ids, IDS), order, counts));
    for (int owner = 0; owner < owners; owner++) {
        size_t start = at;
        for (size_t i = 0; i < IDS; i++)
            if (found[i] == owner)
                assert_int_equal(order[at++], i);
        assert_int_equal(counts[owner], at - start);
        total += covey_row_partition_size(partition, owner);
    }
    assert_int_equal(total, rows);
}

static void both_modes_follow_their_definitions(void **unused)
{
    uint64_t random = 1;
    for (int trial = 0; trial < 300; trial++) {
        int owners = 1 + trial % MAX_OWNERS;
        size_t widest = trial % 3 ? 3 : (size_t)1 << 40;
        int64_t bounds[MAX_OWNERS + 1] = {0};
        for (int owner = 0; owner < owners; owner++)
            bounds[owner + 1] =
                bounds[owner] + (int64_t)next_below(&random, widest) + (owner == trial % owners);
        covey_row_partition *partition;
        assert_ok(covey_row_partition_by_range(bounds, owners, &partition));
        check(partition, bounds, owners, bounds[owners], &random);
        covey_row_partition_destroy(partition);
        assert_ok(covey_row_partition_by_remainder(bounds[owners], owners, &partition));
        check(partition, NULL, owners, bounds[owners], &random);
        covey_row_partition_destroy(partition);
    }
}

static void what_lies_outside_is_refused(void **unused)
{
    covey_row_partition *partition;
    int64_t out[3];
    assert_fails(covey_row_partition_by_range((int64_t[]){0, 5, 4}, 2, &partition),
                 COVEY_ERR_ARGUMENT, "bound 2 is 4");
    assert_fails(covey_row_partition_by_range((int64_t[]){1, 5}, 1, &partition), COVEY_ERR_ARGUMENT,
                 "start at 0");
    assert_fails(covey_row_partition_by_remainder(5, 0, &partition), COVEY_ERR_ARGUMENT,
                 "0 owners");
    assert_ok(covey_row_partition_by_remainder(10, 3, &partition));
    assert_int_equal(covey_row_partition_size(partition, 0), 4);
    assert_int_equal(covey_row_partition_size(partition, 1), 3);
    assert_int_equal(covey_row_partition_size(partition, 3), -1);
    covey_ids negative = {COVEY_INT32, 2, (int32_t[]){9, -1}};
    assert_fails(covey_row_partition_locate(partition, negative, NULL, out), COVEY_ERR_RANGE,
                 "id -1, at index 1");
    assert_fails(covey_row_partition_global_ids(partition, 1, cv_ids_of((int64_t[]){3}, 1), out),
                 COVEY_ERR_RANGE, "outside the 3 rows");
    assert_fails(covey_row_partition_permute(partition, (covey_ids){COVEY_FLOAT32}, out, out),
                 COVEY_ERR_ARGUMENT, "integers");
    covey_row_partition_destroy(partition);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_modes_follow_their_definitions),
        cmocka_unit_test(what_lies_outside_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
