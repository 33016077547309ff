#include "support.h"

#include "ingest/csv.h"

#include <zlib.h>

static const cv_header_hints hints = {CV_HEADER_AUTO, (const char *[]){"id", NULL}, true};

/* Writes each row as its fields, each followed by a bar, and then a slash. */
static covey_status flatten(const char *path, cv_bytes *text)
{
    cv_csv *csv;
    CV_TRY(cv_csv_open_path(path, &hints, &csv));
    covey_status status = COVEY_OK;
    for (bool found = true; status == COVEY_OK && found;) {
        status = cv_csv_next(csv, &found);
        for (size_t c = 0; status == COVEY_OK && found && c < csv->layout.width; c++) {
            assert_ok(cv_bytes_append(text, cv_csv_text(csv, c), strlen(cv_csv_text(csv, c))));
            assert_ok(cv_bytes_append(text, "|", 1));
        }
        assert_ok(cv_bytes_append(text, found ? "/" : "", 1));
    }
    cv_csv_close(csv);
    return status;
}

static void assert_reads(const char *path, const char *expected)
{
    cv_bytes text = {0};
    assert_ok(flatten(path, &text));
    assert_string_equal(text.data, expected);
    free(text.data);
}

static const char *text_file(const char *text)
{
    return write_scratch("table.csv", text, strlen(text));
}

static void assert_refused(const char *path, const char *message)
{
    cv_bytes text = {0};
    assert_fails(flatten(path, &text), COVEY_ERR_INPUT, message);
    free(text.data);
}

static void untidy_files_read_like_the_clean_one(void **unused)
{
    const char *forms[] = {
        "id,label\n1,a\n2,b\n3,a\n",
        "1,a\n2,b\n3,a",
        "\xef\xbb\xbfID;Label\r\n1;a\r\n2;b\r\n3;a\r\n\x1a",
        "id\tlabel\r1\ta\r2\tb\r3\ta\r",
        "id|label\r\r\n1|a\r\r\n2|b\r\r\n3|a\r\r\n",
        "  id   label\n   1   a\n   2\tb  \n   3   a\n",
        "\"id\",\"label\"\n\"1\",\"a\"\n \"2\" , \"b\"\n3, a\xc2\xa0\n",
        "sep=;\nid;label\n1;a\n2;b\n3;a\n",
        "My nodes\nExported 2024, by hand\n\nid,label\n1,a\n\n,\n2,b\n3,a\n\n\n",
        "My nodes,,\n,,\nid,label,\n1,a,\n2,b,\n3,a,\n",
        "# a \"comment\n# id,label\n1,a\n#9,z\n2,b\n% another, with, commas\n3,a\n",
        ",id,label\n,1,a\n,2,b\n,3,a\n",
        "id,label\n1,a\nid,label\n2,b\n3,a\n",
        "name,kind\n1,a\n2,b\n3,a\n",
        "1 a # first\n2 b\n3 a\n",
    };
    for (size_t i = 0; i < CV_COUNT(forms); i++)
        assert_reads(text_file(forms[i]), "1|a|/2|b|/3|a|/");
}

static void other_encodings_become_utf8(void **unused)
{
    const char *expected = "1|\xc3\xa9|/2|b|/";
    const char narrow[] = "1,\xe9\n2,b\n";
    assert_reads(text_file(narrow), expected);
    for (size_t form = 0; form < 4; form++) {
        char wide[32] = {0};
        size_t high = form % 2;
        wide[high] = '\xfe';
        wide[1 - high] = '\xff';
        for (size_t i = 0; narrow[i]; i++)
            wide[2 + 2 * i + 1 - high] = narrow[i];
        size_t skip = form / 2 * 2;
        assert_reads(write_scratch("wide.csv", wide + skip, 2 * sizeof narrow - skip), expected);
    }
}

static void text_that_only_looks_like_a_comment_is_data(void **unused)
{
    assert_reads(text_file("id,label\n#python,a\n#c,b\n\"# x\",a\n"), "#python|a|/#c|b|/# x|a|/");
}

static void random_fields_survive_quoting(void **unused)
{
    static const char *const pieces[] = {"a", "7",  ",",  ";",        "\"",
                                         " ", "\n", "\t", "\xc3\xa9", "#"};
    uint64_t random = 1;
    for (int round = 0; round < 60; round++) {
        const char *separator = (const char *[]){",", ";", "\t"}[round % 3];
        cv_bytes file = {0};
        cv_bytes expected = {0};
        char header[32];
        assert_ok(cv_bytes_append(&file, header,
                                  (size_t)sprintf(header, "id%sb%sc\n", separator, separator)));
        /* The last rounds are long enough for rows to straddle the reader's blocks. */
        for (size_t field = 0; field < (round < 57 ? 30 : 150000); field++) {
            assert_ok(cv_bytes_append(&file, "\"", 1));
            for (size_t length = 1 + next_below(&random, 6); length > 0; length--) {
                const char *piece = pieces[next_below(&random, CV_COUNT(pieces))];
                assert_ok(cv_bytes_append(&expected, piece, strlen(piece)));
                piece = piece[0] == '"' ? "\"\"" : piece;
                assert_ok(cv_bytes_append(&file, piece, strlen(piece)));
            }
            bool last = field % 3 == 2;
            assert_ok(cv_bytes_append(&file, "\"", 1));
            assert_ok(cv_bytes_append(&file, last ? "\r\n" : separator, 1 + last));
            assert_ok(cv_bytes_append(&expected, "|/", 1 + last));
        }
        assert_ok(cv_bytes_append(&expected, "", 1));
        assert_reads(write_scratch("random.csv", file.data, file.count), expected.data);
        free(file.data);
        free(expected.data);
    }
}

static void faults_name_their_line_and_cause(void **unused)
{
    assert_refused(scratch_path("absent.csv"), "absent.csv: No such file");
    assert_refused(scratch_path(""), "is a folder");
    assert_refused(text_file(""), "the file is empty");
    assert_refused(text_file("id,label\n\n"), "no rows of data");
    assert_refused(text_file("id,label\n1,a\n2"), "table.csv:3: 1 field, where the header has 2");
    assert_refused(text_file("1,a\r\n2,b\r\n3,c,d\r\n4,e\r\n"), "table.csv:3: 3 fields");
    assert_refused(text_file("1\n2,b\n3,c\n"), "table.csv:1: 1 field");
    assert_refused(text_file("id,label\n1,a\n2,\"b\n3,c\n"), "table.csv:3: a quote opens here");
    assert_refused(text_file("id,label\n1,a\n2,\"b\"c\n"), "table.csv:3: field 2 goes on");
    assert_refused(write_scratch("table.csv", "1,aaaaaaaa\n2,\0\n", 15),
                   "table.csv:2: binary data");
    assert_refused(text_file("PK\3\4...."), "save it as CSV");
}

static void an_endless_line_is_refused(void **unused)
{
    size_t bytes = CV_LINE_MAX + 2;
    char *line = malloc(bytes);
    assert_non_null(line);
    memset(line, 'x', bytes);
    assert_refused(write_scratch("long.csv", line, bytes),
                   "long.csv:1: a line may have at most 16 MiB");
    free(line);
}

static void gzip_is_read_and_its_truncation_noticed(void **unused)
{
    const char *path = scratch_path("table.gz");
    gzFile file = gzopen(path, "wb");
    gzputs(file, "id,label\n1,a\n");
    gzclose(file);
    assert_reads(path, "1|a|/");
    cv_mapping whole;
    assert_ok(cv_mapping_open(path, &whole));
    for (size_t bytes = 2; bytes < whole.bytes; bytes++)
        assert_refused(write_scratch("cut.gz", whole.data, bytes), "truncated");
    cv_mapping_close(&whole);
}

static covey_status sum_second_column(const char *text, float *sum)
{
    cv_csv *csv;
    assert_ok(cv_csv_open_path(text_file(text), &hints, &csv));
    covey_status status;
    bool found;
    *sum = 0;
    while ((status = cv_csv_next(csv, &found)) == COVEY_OK && found) {
        float value;
        status = cv_csv_float(csv, 1, &value);
        if (status != COVEY_OK)
            break;
        *sum += value;
    }
    cv_csv_close(csv);
    return status;
}

static void decimal_commas_are_read_unless_ambiguous(void **unused)
{
    float sum;
    assert_ok(sum_second_column("1;1,250\n2;-0,5\n3;TRUE\n", &sum));
    assert_near(sum, 1.75, 0);
    assert_ok(sum_second_column("1\t1,250\n2\t0,5\n", &sum));
    assert_near(sum, 1.75, 0);
    assert_fails(sum_second_column("1,\"1,250\"\n2,3\n", &sum), COVEY_ERR_INPUT,
                 "thousands or decimals");
    assert_fails(sum_second_column("1;1.250\n2;0,5\n", &sum), COVEY_ERR_INPUT,
                 "another decimal mark");
    assert_fails(sum_second_column("id,x\n1,2\n2,NaN\n", &sum), COVEY_ERR_INPUT,
                 ":3: \"NaN\" in column 2 (x) is a missing");
    assert_fails(sum_second_column("id,x\n1,1e39\n", &sum), COVEY_ERR_INPUT, "too large");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(untidy_files_read_like_the_clean_one),
        cmocka_unit_test(other_encodings_become_utf8),
        cmocka_unit_test(text_that_only_looks_like_a_comment_is_data),
        cmocka_unit_test(random_fields_survive_quoting),
        cmocka_unit_test(faults_name_their_line_and_cause),
        cmocka_unit_test(an_endless_line_is_refused),
        cmocka_unit_test(gzip_is_read_and_its_truncation_noticed),
        cmocka_unit_test(decimal_commas_are_read_unless_ambiguous),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
