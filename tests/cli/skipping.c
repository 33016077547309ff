/* For test_skips.py: a test that is skipped for the group's size if the argument is "size", and
 * otherwise for no stated reason. */
#include "support.h"

static bool has_reason;

static void is_skipped(void **unused)
{
    if (has_reason)
        skip_at_this_group_size();
    skip();
}

int main(int word_count, char **words)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(is_skipped)};
    has_reason = word_count > 1 && strcmp(words[1], "size") == 0;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
