#include "train/data/reader.h"

#include <math.h>

static covey_status read_roles(cv_reader *reader, int64_t line, const cv_libsvm_row *row)
{
    double number;
    if (!row->label[0])
        return cv_fail_at(reader->path, line, "the row has no label before its pairs");
    if (!cv_parse_number(row->label, '.', &number))
        number = NAN;
    if (isnan(number) && strpbrk(row->label, ",;"))
        return cv_fail(COVEY_ERR_INPUT,
                       "%s:%" PRId64
                       ":1: \"%.40s\" is not one label; LIBSVM parts a label from its "
                       "pairs by a blank",
                       reader->path, line, row->label);
    CV_TRY(cv_labels_add(reader, line, row->label, number));
    bool has_groups = reader->groups.offsets.count > 0;
    if (row->query[0] && !has_groups && reader->rows->count)
        return cv_fail_at(reader->path, line, "the row has a qid, and those above have none");
    return row->query[0] || has_groups ? cv_reader_add_group(reader, line, row->query) : COVEY_OK;
}

static covey_status learn_indices(const cv_reader *reader, int64_t line, const cv_libsvm_row *row)
{
    cv_schema *schema = reader->learned;
    size_t highest = row->nonzeros.data[row->nonzeros.count - 1].index;
    if (highest >= CV_MAX_ROW_WIDTH)
        return cv_fail_at(reader->path, line, "index %zu is over the limit of %zu", highest,
                          CV_MAX_ROW_WIDTH - 1);
    schema->width = CV_MAX(schema->width, highest + 1);
    if (row->nonzeros.data[0].index == 0 && reader->options->index_base < 0)
        schema->index_base = 0;
    return COVEY_OK;
}

static covey_status add_row(cv_reader *reader, int64_t line, const cv_libsvm_row *row)
{
    const cv_row_nonzero *nonzeros = row->nonzeros.data;
    size_t count = row->nonzeros.count;
    if (reader->labelled && cv_is_missing(row->label) && row->label[0]) {
        cv_occurs(&reader->unlabelled, line);
        return COVEY_OK;
    }
    if (reader->labelled)
        CV_TRY(read_roles(reader, line, row));
    if (count && reader->learned)
        CV_TRY(learn_indices(reader, line, row));
    if (count && nonzeros[0].index < reader->schema->index_base)
        return cv_fail(COVEY_ERR_MISMATCH,
                       "%s:%" PRId64
                       ": index 0, where the training file's count from 1; if they count "
                       "from 0, train with --index-base 0",
                       reader->path, line);
    for (; count && nonzeros[count - 1].index >= reader->schema->width; count--)
        cv_occurs(&reader->unknown, line);
    return cv_reader_add_row(reader, nonzeros, count);
}

covey_status cv_read_libsvm(cv_reader *reader, cv_lines *lines)
{
    cv_libsvm_row row = {0};
    if (reader->learned) {
        reader->learned->index_base = reader->options->index_base != 0;
        reader->learned->width = 1 + reader->learned->index_base;
    }
    covey_status status = COVEY_OK;
    for (bool found = true; status == COVEY_OK && found;) {
        status = cv_libsvm_next(lines, &row, &found);
        if (found)
            CV_THEN(status, add_row(reader, cv_lines_number(lines), &row));
    }
    if (status == COVEY_OK)
        cv_lines_note(lines, reader->options->note);
    cv_libsvm_row_free(&row);
    cv_lines_close(lines);
    return status;
}
