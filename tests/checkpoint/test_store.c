#include "support.h"

#include "base/clock.h"

#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORDS 4096

static int warnings;
static char warning[CV_ERROR_MAX];

static void note_warning(void *context, const char *message)
{
    warnings++;
    snprintf(warning, sizeof warning, "%s", message);
}

static covey_store *open_store(const char *name, const char *rate)
{
    covey_store *store = NULL;
    covey_store_options options = COVEY_STORE_OPTIONS_INIT;
    options.settings = (covey_setting[]){{"rate", rate}, {"data", "abc"}};
    options.setting_count = 2;
    options.warn = note_warning;
    warnings = 0;
    assert_ok(covey_store_open(scratch_path(name), &options, &store));
    return store;
}

static covey_status save(covey_store *store, int64_t step)
{
    int64_t words[WORDS];
    for (size_t i = 0; i < WORDS; i++)
        words[i] = step;
    covey_item items[] = {{"head", words, 8}, {"empty", words, 0}, {"words", words, sizeof words}};
    CV_TRY(covey_store_save(store, step, items, CV_COUNT(items)));
    memset(words, 0xff, sizeof words);
    return covey_store_wait(store, 60);
}

static int64_t load(covey_store *store)
{
    int64_t words[WORDS];
    int64_t step;
    memset(words, 0xff, sizeof words);
    assert_ok(covey_store_load(store, &(covey_item){"words", words, sizeof words}, 1, &step));
    for (size_t i = 0; i < WORDS; i++)
        assert_true(words[i] == step);
    return step;
}

/* Returns how many files match, and copies the last one's path. */
static size_t find_files(const char *pattern, char *last)
{
    glob_t found = {0};
    glob(scratch_path(pattern), 0, NULL, &found);
    size_t count = found.gl_pathc;
    if (count && last)
        assert_ok(cv_path(last, "%s", found.gl_pathv[count - 1]));
    globfree(&found);
    return count;
}

static void the_last_few_are_kept_and_the_newest_loads(void **unused)
{
    covey_store *store = open_store("kept", "1");
    assert_true(load(store) == -1);
    for (int64_t step = 0; step <= 60; step += 10)
        assert_ok(save(store, step));
    assert_int_equal(load(store), 60);
    assert_int_equal(find_files("kept/*.json", NULL), 3);
    assert_int_equal(find_files("kept/*", NULL), 6);
    assert_int_equal(warnings, 0);
    covey_store_close(store);
}

static void a_step_loads_whichever_of_two_savers_writes_its_manifest_last(void **unused)
{
    char manifest[CV_PATH_MAX];
    covey_store *store = open_store("twice", "1");
    assert_ok(save(store, 5));
    assert_int_equal(find_files("twice/*.json", manifest), 1);
    assert_int_equal(rename(manifest, scratch_path("late")), 0);
    assert_ok(covey_store_save(store, 5, &(covey_item){"words", manifest, 8}, 1));
    assert_ok(covey_store_wait(store, 60));
    assert_int_equal(rename(scratch_path("late"), manifest), 0);
    assert_int_equal(load(store), 5);
    for (int64_t step = 6; step <= 8; step++)
        assert_ok(save(store, step));
    assert_int_equal(find_files("twice/*.data", NULL), 3);
    covey_store_close(store);
}

static void assert_falls_back(covey_store *store)
{
    warnings = 0;
    assert_int_equal(load(store), 1);
    assert_int_equal(warnings, 1);
    assert_non_null(strstr(warning, "step-000000000002"));
}

static void damage_anywhere_falls_back_with_a_warning(void **unused)
{
    covey_store *store = open_store("damaged", "1");
    const char *patterns[] = {"damaged/*.json", "damaged/*.data"};
    assert_ok(save(store, 1));
    for (size_t i = 0; i < CV_COUNT(patterns); i++) {
        char path[CV_PATH_MAX];
        cv_mapping file;
        assert_ok(save(store, 2));
        find_files(patterns[i], path);
        assert_ok(cv_mapping_open(path, &file));
        size_t bytes = file.bytes;
        cv_mapping_close(&file);
        for (size_t at = 0; at < bytes; at += 1 + bytes / 500) {
            flip_byte(path, at);
            assert_falls_back(store);
            flip_byte(path, at);
        }
        assert_int_equal(load(store), 2);
        for (bytes -= 2; bytes > 0; bytes /= 2) {
            assert_int_equal(truncate(path, (off_t)bytes - 1), 0);
            assert_falls_back(store);
        }
    }
    covey_store_close(store);
}

static void damaged_later_checkpoints_do_not_crowd_out_new_ones(void **unused)
{
    covey_store *store = open_store("crowded", "1");
    assert_ok(save(store, 1));
    write_scratch("crowded/step-000000000007.json", "{", 1);
    write_scratch("crowded/step-000000000008.json", "{", 1);
    write_scratch("crowded/step-000000000009.json", "{", 1);
    assert_ok(save(store, 2));
    assert_int_equal(load(store), 2);
    assert_int_equal(find_files("crowded/*.data", NULL), 2);
    covey_store_close(store);
}

static void another_runs_checkpoint_is_refused_by_name(void **unused)
{
    covey_store *store = open_store("other", "0.1");
    int64_t step;
    assert_ok(save(store, 5));
    assert_fails(covey_store_load(store, &(covey_item){"head", &step, 4}, 1, &step),
                 COVEY_ERR_MISMATCH, "\"head\" had 8 bytes and now has 4");
    assert_fails(covey_store_load(store, &(covey_item){"tail", &step, 8}, 1, &step),
                 COVEY_ERR_MISMATCH, "no \"tail\"");
    covey_store_close(store);
    store = open_store("other", "0.2");
    assert_fails(covey_store_load(store, NULL, 0, &step), COVEY_ERR_MISMATCH,
                 "another run: rate was 0.1 and is now 0.2; go back");
    covey_store_close(store);
}

static void a_failed_write_is_reported_and_harms_nothing(void **unused)
{
    covey_store *store = open_store("full", "1");
    struct rlimit before;
    assert_ok(save(store, 1));
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, before.rlim_max});
    covey_status status = save(store, 2);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_fails(status, COVEY_ERR_IO, "the checkpoint of step 2 was not saved");
    assert_int_equal(warnings, 1);
    assert_int_equal(load(store), 1);
    assert_int_equal(find_files("full/*", NULL), 2);
    assert_ok(save(store, 3));
    assert_int_equal(load(store), 3);
    covey_store_close(store);
}

static void a_kill_at_any_instant_loses_no_durable_checkpoint(void **unused)
{
    uint64_t random = 3;
    int64_t newest = 0;
    for (int trial = 0; trial < 25; trial++) {
        covey_store *store = open_store("killed", "1");
        int durable[2];
        assert_int_equal(pipe(durable), 0);
        pid_t child = fork();
        assert_true(child >= 0);
        while (child == 0)
            if (save(store, ++newest) != COVEY_OK || write(durable[1], &newest, 8) != 8)
                _exit(1);
        close(durable[1]);
        assert_int_equal(read(durable[0], &newest, 8), 8);
        cv_sleep((double)next_below(&random, 5000) * 1e-6);
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
        while (read(durable[0], &newest, 8) == 8)
            continue;
        close(durable[0]);
        int64_t loaded = load(store);
        assert_true(loaded == newest || loaded == newest + 1);
        assert_int_equal(warnings, 0);
        covey_store_close(store);
    }
    covey_store *store = open_store("killed", "1");
    assert_ok(save(store, newest + 2));
    assert_int_equal(find_files("killed/*", NULL), 6);
    covey_store_close(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_few_are_kept_and_the_newest_loads),
        cmocka_unit_test(a_step_loads_whichever_of_two_savers_writes_its_manifest_last),
        cmocka_unit_test(damage_anywhere_falls_back_with_a_warning),
        cmocka_unit_test(damaged_later_checkpoints_do_not_crowd_out_new_ones),
        cmocka_unit_test(another_runs_checkpoint_is_refused_by_name),
        cmocka_unit_test(a_failed_write_is_reported_and_harms_nothing),
        cmocka_unit_test(a_kill_at_any_instant_loses_no_durable_checkpoint),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
