#include "support.h"

#include "io/io.h"
#include "io/manifest.h"
#include "io/names.h"
#include "io/npy.h"
#include "io/number.h"
#include "io/safetensors.h"

#include <math.h>

static void numbers_have_the_bits_that_strtod_gives(void **unused)
{
    uint64_t random = 2;
    for (int i = 0; i < 50000; i++) {
        char text[80];
        double scale = pow(10, (double)next_below(&random, 16) - 6);
        snprintf(text, sizeof text, i % 3 ? "%.*f" : "%+.*e", (int)next_below(&random, 18),
                 next_float(&random) * scale);
        double value;
        assert_true(cv_parse_number(text, '.', &value));
        assert_near(value, strtod(text, NULL), 0);
    }
    const char *others[] = {"",    "-",   ".",     "1e", "1.2.3", "0x10",
                            "nan", "inf", "1e999", "1 ", "--1",   "1,5"};
    for (size_t i = 0; i < CV_COUNT(others); i++)
        assert_false(cv_parse_number(others[i], '.', &(double){0}));
}

static void times_keep_all_64_bits_and_may_be_dates(void **unused)
{
    const struct {
        const char *text;
        int64_t value;
    } times[] = {{"9223372036854775807", INT64_MAX},
                 {"-9223372036854775808", INT64_MIN},
                 {"1700000000.0", 1700000000},
                 {"2000-03-01", 951868800},
                 {"1 Mar 2000 1:00:05.9 GMT", 951872405},
                 {"2000-03-01T01:00:05Z", 951872405},
                 {"2000-03-01 01:00:05.000+01:00", 951868805}};
    int64_t value;
    for (size_t i = 0; i < CV_COUNT(times); i++) {
        assert_true(cv_parse_time(times[i].text, &value));
        assert_true(value == times[i].value);
    }
    const char *others[] = {"9223372036854775808", "1.5", "01/02/2024", "2023-02-29", "1.2.24", ""};
    for (size_t i = 0; i < CV_COUNT(others); i++)
        assert_false(cv_parse_time(others[i], &value));
}

static void names_are_text_except_for_a_trailing_point_zero(void **unused)
{
    const char *different[] = {"7",
                               "007",
                               "7.5",
                               "-7",
                               "a",
                               "A",
                               "9007199254740993",
                               "9007199254740992",
                               "123456789012345678901",
                               "123456789012345678902"};
    cv_names names = {0};
    for (uint32_t i = 0; i < CV_COUNT(different); i++) {
        uint32_t number;
        assert_ok(cv_names_add(&names, different[i], &number));
        assert_int_equal(number, i);
        assert_string_equal(cv_names_get(&names, i), different[i]);
    }
    assert_int_equal(cv_names_find(&names, "7.00"), 0);
    assert_int_equal(cv_names_find(&names, "b"), CV_NO_NAME);
    cv_names_free(&names);
}

static void npy_headers_read_back_and_cut_ones_are_refused(void **unused)
{
    char header[CV_NPY_HEADER_BYTES];
    cv_npy npy;
    cv_npy_header('f', 4, UINT64_C(1) << 40, 3, header);
    assert_ok(cv_npy_parse("x.npy", header, sizeof header, &npy));
    assert_true(npy.kind == 'f' && npy.item_bytes == 4 && npy.rows == UINT64_C(1) << 40 &&
                npy.columns == 3);
    assert_true(npy.header_bytes == sizeof header && !npy.column_major && !npy.big_endian);
    for (size_t bytes = 0; bytes < sizeof header; bytes++)
        assert_fails(cv_npy_parse("x.npy", header, bytes, &npy), COVEY_ERR_INPUT, "truncated");
    cv_npy_header('f', 4, UINT64_C(1) << 40, UINT64_C(1) << 40, header);
    assert_fails(cv_npy_parse("x.npy", header, sizeof header, &npy), COVEY_ERR_INPUT, "over 2^56");
}

static void any_flipped_byte_of_a_model_is_noticed(void **unused)
{
    const char *path = scratch_path("model.safetensors");
    const float values[] = {1, 2, 3, 4, 5, 6};
    json_t *metadata = json_pack("{ss}", "key", "value");
    assert_ok(cv_safetensors_write(path, metadata, &(cv_tensor){"w", 2, 3, values}, 1));
    json_decref(metadata);
    cv_safetensors reader = {0};
    cv_tensor tensor = {"w"};
    assert_ok(cv_safetensors_open(path, &reader));
    assert_ok(cv_safetensors_find(&reader, &tensor));
    assert_true(tensor.rows == 2 && tensor.columns == 3);
    assert_memory_equal(tensor.values, values, sizeof values);
    for (size_t at = reader.file.bytes; at-- > 0;) {
        cv_safetensors_close(&reader);
        flip_byte(path, at);
        assert_fails(cv_safetensors_open(path, &reader), COVEY_ERR_INPUT, "model.safetensors: ");
        flip_byte(path, at);
    }
    cv_safetensors_close(&reader);
}

static void a_later_format_is_told_from_damage(void **unused)
{
    const char *path = scratch_path("manifest.json");
    json_t *body = json_pack("{si}", "answer", 42);
    assert_ok(cv_manifest_write(path, "thing", 2, body));
    json_decref(body);
    assert_fails(cv_manifest_read(path, "thing", 1, &body), COVEY_ERR_MISMATCH, "upgrade Covey");
    assert_fails(cv_manifest_read(path, "other", 2, &body), COVEY_ERR_INPUT,
                 "not a other manifest");
    assert_ok(cv_manifest_read(path, "thing", 3, &body));
    assert_int_equal(json_integer_value(json_object_get(body, "answer")), 42);
    json_decref(body);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_have_the_bits_that_strtod_gives),
        cmocka_unit_test(times_keep_all_64_bits_and_may_be_dates),
        cmocka_unit_test(names_are_text_except_for_a_trailing_point_zero),
        cmocka_unit_test(npy_headers_read_back_and_cut_ones_are_refused),
        cmocka_unit_test(any_flipped_byte_of_a_model_is_noticed),
        cmocka_unit_test(a_later_format_is_told_from_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
