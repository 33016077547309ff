#include "support.h"

#include "group/group.h"

#include <math.h>
#include <unistd.h>

static char folder[CV_PATH_MAX];
static cv_arena paths;
static covey_group *launched;

void skip_unexpectedly(void)
{
    const char *strict = getenv("COVEY_TEST_STRICT");
    if (strict && strcmp(strict, "1") == 0)
        fail_msg("%s", "an unexpected skip; tests/support.h has the expected one");
    skip_at_this_group_size();
}

void check_status(covey_status status, covey_status expected, const char *text, const char *file,
                  int line)
{
    if (status == expected && strstr(covey_last_error(), text))
        return;
    fprintf(stderr, "%s:%d: expected status %d with \"%s\", got %d with \"%s\"\n", file, line,
            (int)expected, text, (int)status, covey_last_error());
    /* The other workers would wait for this one. */
    if (launched && covey_group_workers(launched) > 1)
        exit(1);
    fail();
}

void check_near(double value, double expected, double tolerance, const char *file, int line)
{
    if (!(fabs(value - expected) <= tolerance))
        fail_msg("%s:%d: %.9g is not within %g of %.9g", file, line, value, tolerance, expected);
}

static void remove_scratch(void)
{
    cv_folder_remove(folder);
    cv_arena_free(&paths);
}

const char *scratch_path(const char *name)
{
    if (!folder[0]) {
        assert_ok(
            cv_path(folder, "%s/covey-test-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp"));
        assert_non_null(mkdtemp(folder));
        atexit(remove_scratch);
    }
    char path[CV_PATH_MAX];
    assert_ok(cv_path(path, "%s/%s", folder, name));
    return cv_arena_copy(&paths, path);
}

const char *write_scratch(const char *name, const void *data, size_t bytes)
{
    const char *path = scratch_path(name);
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(data, 1, bytes, file), bytes);
    fclose(file);
    return path;
}

void flip_byte(const char *path, size_t offset)
{
    FILE *file = fopen(path, "r+b");
    assert_non_null(file);
    fseek(file, (long)offset, SEEK_SET);
    int byte = fgetc(file);
    assert_int_not_equal(byte, EOF);
    fseek(file, (long)offset, SEEK_SET);
    fputc(byte ^ 1, file);
    fclose(file);
}

covey_group *launched_group(void)
{
    covey_group_options options = COVEY_GROUP_OPTIONS_INIT;
    options.threads = 2;
    if (!launched)
        assert_ok(covey_group_create(&options, &launched));
    return launched;
}

covey_group *lone_group(int threads)
{
    covey_backend single;
    covey_group *group = NULL;
    covey_group_options options = COVEY_GROUP_OPTIONS_INIT;
    cv_backend_single(&single);
    options.backend = &single;
    options.threads = threads;
    assert_ok(covey_group_create(&options, &group));
    return group;
}

const char *shared_path(const char *name)
{
    char path[CV_PATH_MAX] = "";
    assert_ok(cv_path(path, "%s", scratch_path(name)));
    assert_ok(covey_group_broadcast(launched_group(), 0, CV_PATH_MAX, path));
    return cv_arena_copy(&paths, path);
}

void barrier(void)
{
    uint32_t flags = 0;
    assert_ok(covey_group_agree(launched_group(), &flags));
}

int finish_tests(int failures)
{
    if (launched && !failures)
        failures = covey_group_finish(launched) != COVEY_OK;
    covey_group_destroy(launched);
    return failures != 0;
}

void assert_counts_fit(const double *counts, const double *expected, size_t cells)
{
    double statistic = 0;
    double freedom = -1;
    for (size_t i = 0; i < cells; i++) {
        if (expected[i] == 0) {
            assert_near(counts[i], 0, 0);
            continue;
        }
        statistic += (counts[i] - expected[i]) * (counts[i] - expected[i]) / expected[i];
        freedom++;
    }
    if (statistic > freedom + 5 * sqrt(2 * freedom) + 5)
        fail_msg("chi-squared is %.1f with %.0f degrees of freedom", statistic, freedom);
}
