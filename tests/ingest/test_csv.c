#include "support.h"

#include "ingest/ingest.h"

#include <zlib.h>
#include <zstd.h>

static cv_reading reading;

static covey_status open_frame(const char *path, cv_frame **frame)
{
    return cv_frame_open(path, &reading, (cv_expectation){CV_NAMES("id")}, frame);
}

/* Writes the row as its fields, each followed by a bar, and then a slash. */
static covey_status append_row(const cv_frame *frame, cv_bytes *text)
{
    for (size_t c = 0; c < frame->columns.count; c++) {
        CV_TRY(cv_bytes_append(text, frame->cells[c].text, strlen(frame->cells[c].text)));
        CV_TRY(cv_bytes_append(text, "|", 1));
    }
    return cv_bytes_append(text, "/", 1);
}

#define PIECES 3

/* The whole text, and then each piece's. */
static covey_status take_row(void *texts, size_t piece, cv_frame *frame)
{
    return append_row(frame, (cv_bytes *)texts + 1 + piece);
}

static size_t pieces_kept;

static covey_status end_piece(void *context, size_t piece, bool is_kept, int64_t lines_before)
{
    cv_bytes *texts = context;
    size_t count = is_kept ? texts[1 + piece].count : 0;
    pieces_kept += count && lines_before;
    texts[1 + piece].count = 0;
    return count ? cv_bytes_append(texts, texts[1 + piece].data, count) : COVEY_OK;
}

static covey_status flatten(const char *path, cv_bytes *text)
{
    cv_frame *frame = NULL;
    cv_bytes texts[1 + PIECES] = {0};
    covey_status status = open_frame(path, &frame);
    CV_THEN(status, cv_frame_scan(frame, &(cv_scan){texts, PIECES, take_row, end_piece}));
    assert_ok(cv_bytes_append(texts, "", 1));
    *text = texts[0];
    for (size_t piece = 0; piece < PIECES; piece++)
        free(texts[1 + piece].data);
    cv_frame_close(frame);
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
        "\"id\",\" label\"\n\" 1\",\" a \"\n2,\"\tb\"\n\"3 \",\"a\xc2\xa0\"\n",
        "1 a # first\n2 b\n3 a\n",
    };
    for (size_t i = 0; i < CV_COUNT(forms); i++)
        assert_reads(text_file(forms[i]), "1|a|/2|b|/3|a|/");
}

static void lists_of_one_length_do_not_decide_the_separator(void **unused)
{
    assert_reads(text_file("id,label\n1,a|b\n2,b|c\n3,a|c\n4,a|b\n"),
                 "1|a|b|/2|b|c|/3|a|c|/4|a|b|/");
    assert_reads(text_file("id,label\n1,a;b\n2,b;c\n3,a;c\n4,a;b\n"),
                 "1|a;b|/2|b;c|/3|a;c|/4|a;b|/");
    assert_reads(text_file("id,label\n1,\"a;b\"\n2,\"b;c\"\n3,a\n4,\"a;b\"\n"),
                 "1|a;b|/2|b;c|/3|a|/4|a;b|/");
    assert_reads(text_file("id;label\n1;a,b\n2;b,c\n3;a,c\n4;a,b\n"),
                 "1|a,b|/2|b,c|/3|a,c|/4|a,b|/");
    assert_reads(text_file("Films\nid, label\n1, a;b\n2, b;c\n3, a;c\n4, a;b\n"),
                 "1|a;b|/2|b;c|/3|a;c|/4|a;b|/");
}

static void nor_do_the_commas_of_a_title(void **unused)
{
    assert_reads(
        text_file("Patients, ward 3\nName, first\tage\nA, J\t1\nB, K\t2\nC, L\t3\nD, M\t4\n"),
        "A, J|1|/B, K|2|/C, L|3|/D, M|4|/");
    assert_reads(text_file("As of 31.12.2020,14:00\n1,5;1\n2,5;2\n3,5;3\n4,5;4\n"),
                 "1,5|1|/2,5|2|/3,5|3|/4,5|4|/");
    assert_reads(text_file("Shop,A\nweight,kg;n\n1,5;1\n2,5;2\n3,5;3\n4,5;4\n"),
                 "1,5|1|/2,5|2|/3,5|3|/4,5|4|/");
    assert_reads(text_file("Shop,A\nYear,2020\nid;label\n1;2,5\n2;3,5\n3;1,5\n4;0,5\n"),
                 "1|2,5|/2|3,5|/3|1,5|/4|0,5|/");
    assert_reads(text_file("Sales, by shop\n1;2,5\n2;3,5\n3;1,5\n4;0,5\n"),
                 "1|2,5|/2|3,5|/3|1,5|/4|0,5|/");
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

static void a_file_has_one_encoding(void **unused)
{
    assert_refused(text_file("1,\xc3\xa9\n2,b\n3,\xe9\n"), "table.csv:3: this line is not UTF-8");
    assert_refused(text_file("1,\xe9\n2,\xc3\xa9\n"), "table.csv:2: this line is not Windows-1252");
    assert_refused(text_file("1,\xc3\xa9\n2,\xc3"), "table.csv:2: this line is not UTF-8");
    reading.encoding = "SHIFT_JIS";
    assert_reads(text_file("1,\x95\x7c\n2,b\n"), "1|\xe6\x80\x96|/2|b|/");
    reading.encoding = NULL;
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
        /* The last rounds are long enough for rows to straddle blocks, and threads' pieces. */
        for (size_t field = 0; field < (round < 57 ? 30 : 450000); field++) {
            assert_ok(cv_bytes_append(&file, "\"<", 2));
            assert_ok(cv_bytes_append(&expected, "<", 1));
            for (size_t length = 1 + next_below(&random, 6); length > 0; length--) {
                const char *piece = pieces[next_below(&random, CV_COUNT(pieces))];
                assert_ok(cv_bytes_append(&expected, piece, strlen(piece)));
                piece = piece[0] == '"' ? "\"\"" : piece;
                assert_ok(cv_bytes_append(&file, piece, strlen(piece)));
            }
            bool last = field % 3 == 2;
            assert_ok(cv_bytes_append(&file, ">\"", 2));
            assert_ok(cv_bytes_append(&file, last ? "\r\n" : separator, 1 + last));
            assert_ok(cv_bytes_append(&expected, ">|/", 2 + last));
        }
        assert_ok(cv_bytes_append(&expected, "", 1));
        assert_reads(write_scratch("random.csv", file.data, file.count), expected.data);
        free(file.data);
        free(expected.data);
    }
    assert_true(pieces_kept > 0);
}

static void faults_name_their_line_and_cause(void **unused)
{
    assert_refused(scratch_path("absent.csv"), "absent.csv: No such file");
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

static void so_is_zstd_in_several_frames(void **unused)
{
    char packed[128];
    size_t first = ZSTD_compress(packed, sizeof packed, "id,label\n1,a\n", 13, 1);
    size_t whole = first + ZSTD_compress(packed + first, sizeof packed - first, "2,b\n", 4, 1);
    assert_reads(write_scratch("table.zst", packed, whole), "1|a|/2|b|/");
    for (size_t bytes = 4; bytes < whole; bytes++)
        if (bytes != first)
            assert_refused(write_scratch("cut.zst", packed, bytes), "truncated");
}

/* Reads the text's first row. */
static covey_status read_libsvm(const char *text, cv_libsvm_row *row, bool *is_libsvm)
{
    cv_source source = {0};
    cv_lines lines = {0};
    bool found;
    assert_ok(cv_source_open(write_scratch("rows.svm", text, strlen(text)), &source));
    assert_ok(cv_lines_open(&source, NULL, &lines));
    assert_ok(cv_libsvm_detect(&lines, false, is_libsvm));
    covey_status status = cv_libsvm_next(&lines, row, &found);
    cv_lines_close(&lines);
    cv_source_close(&source);
    return status;
}

static void libsvm_rows_are_sorted_and_checked(void **unused)
{
    cv_libsvm_row row = {0};
    bool is_libsvm;
    assert_ok(read_libsvm("# made by hand\n\n+1 qid:3 9:0.5\t2:-1e1 # why\r\n", &row, &is_libsvm));
    assert_true(is_libsvm);
    assert_string_equal(row.label, "+1");
    assert_int_equal(row.nonzeros.count, 2);
    assert_memory_equal(row.nonzeros.data, ((cv_row_nonzero[]){{2, -10}, {9, 0.5f}}),
                        2 * sizeof(cv_row_nonzero));
    assert_fails(read_libsvm("1 2:1 2:3\n", &row, &is_libsvm), COVEY_ERR_INPUT,
                 ":1: index 2 appears twice");
    assert_fails(read_libsvm("1 2:1 3:\n", &row, &is_libsvm), COVEY_ERR_INPUT,
                 ":1:7: \"3:\" has no finite");
    assert_fails(read_libsvm("1 2:1 99999999999:1\n", &row, &is_libsvm), COVEY_ERR_INPUT, ":1:7:");
    assert_fails(read_libsvm("1 2 3\n", &row, &is_libsvm), COVEY_ERR_INPUT, "not index:value");
    assert_false(is_libsvm);
    cv_libsvm_row_free(&row);
}

static covey_status sum_second_column(const char *text, float *sum)
{
    cv_frame *frame;
    assert_ok(open_frame(text_file(text), &frame));
    cv_column_take(frame, 1);
    covey_status status;
    bool found;
    *sum = 0;
    while ((status = cv_frame_next(frame, &found)) == COVEY_OK && found) {
        float value;
        status = cv_frame_float(frame, 1, &value);
        if (status != COVEY_OK)
            break;
        *sum += value;
    }
    cv_frame_close(frame);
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
        cmocka_unit_test(lists_of_one_length_do_not_decide_the_separator),
        cmocka_unit_test(nor_do_the_commas_of_a_title),
        cmocka_unit_test(other_encodings_become_utf8),
        cmocka_unit_test(text_that_only_looks_like_a_comment_is_data),
        cmocka_unit_test(random_fields_survive_quoting),
        cmocka_unit_test(faults_name_their_line_and_cause),
        cmocka_unit_test(an_endless_line_is_refused),
        cmocka_unit_test(gzip_is_read_and_its_truncation_noticed),
        cmocka_unit_test(so_is_zstd_in_several_frames),
        cmocka_unit_test(a_file_has_one_encoding),
        cmocka_unit_test(libsvm_rows_are_sorted_and_checked),
        cmocka_unit_test(decimal_commas_are_read_unless_ambiguous),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
