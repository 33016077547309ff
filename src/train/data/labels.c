/* Labels as classes or as quantities. Which they are may show only at the end of the file, so until
 * then each row keeps both its spelling's number and its value. */
#include "train/data/reader.h"

#include <float.h>
#include <math.h>

static covey_status refuse_text(const cv_reader *reader, int64_t line, const char *text)
{
    return cv_fail_at(reader->path, line, "the label \"%.60s\" is not a finite 32-bit number%s",
                      text, reader->options->labels == CV_LABELS_AUTO ? ", as the others are" : "");
}

/* There are too many spellings for classes. */
static covey_status turn_to_numbers(cv_reader *reader, int64_t line)
{
    size_t texts = 0;
    const cv_spelling *spellings = reader->spellings.data;
    for (size_t i = 0; i < reader->spellings.count; i++)
        texts += isnan(spellings[i].number) != 0;
    if (reader->use == CV_LABELS_CLASSES || 2 * texts > reader->spellings.count)
        return cv_fail_at(reader->path, line,
                          "there are over %zu different labels; is --label-column right?",
                          CV_MAX_LABELS);
    for (size_t i = 0; i < reader->spellings.count; i++)
        if (isnan(spellings[i].number))
            return refuse_text(reader, spellings[i].rows.first_line,
                               cv_names_get(&reader->label_names, i));
    reader->use = CV_LABELS_NUMBERS;
    return COVEY_OK;
}

covey_status cv_labels_add(cv_reader *reader, int64_t line, const char *text, double number)
{
    number = fabs(number) <= FLT_MAX ? number + 0.0 : NAN;
    if (cv_is_spreadsheet_error(text))
        return cv_fail_at(reader->path, line, "%s stands where the label should be", text);
    if (reader->use != CV_LABELS_NUMBERS) {
        uint32_t code;
        CV_TRY(cv_names_add(&reader->label_names, text, &code));
        if (code == reader->spellings.count)
            CV_TRY(CV_PUSH(reader->spellings, (cv_spelling){number}));
        cv_occurs(&reader->spellings.data[code].rows, line);
        CV_TRY(CV_PUSH(reader->codes, code));
        if (code == CV_MAX_LABELS)
            CV_TRY(turn_to_numbers(reader, line));
    }
    if (reader->use == CV_LABELS_NUMBERS && isnan(number))
        return refuse_text(reader, line, text);
    return CV_PUSH(reader->numbers, (float)number);
}

typedef struct label {
    const char *text;
    double number;
    size_t index;
} label;

/* Numbers come first, and equal numbers are one label however they are written. */
static int compare_labels(const void *a, const void *b)
{
    const label *left = a;
    const label *right = b;
    if (isnan(left->number) && isnan(right->number))
        return strcmp(left->text, right->text);
    if (isnan(left->number) || isnan(right->number))
        return isnan(left->number) ? 1 : -1;
    return (left->number > right->number) - (left->number < right->number);
}

static int compare_in_order(const void *a, const void *b)
{
    int order = compare_labels(a, b);
    return order ? order : ((const label *)a)->index < ((const label *)b)->index ? -1 : 1;
}

/* Lists each label once, in its first spelling. */
static covey_status list_labels(cv_reader *reader, label **result, size_t *count)
{
    label *labels;
    CV_TRY(CV_ARENA_NEW(&reader->arena, labels, reader->spellings.count));
    for (size_t i = 0; i < reader->spellings.count; i++)
        labels[i] =
            (label){cv_names_get(&reader->label_names, i), reader->spellings.data[i].number, i};
    qsort(labels, reader->spellings.count, sizeof *labels, compare_in_order);
    *count = 0;
    for (size_t i = 0; i < reader->spellings.count; i++)
        if (i == 0 || compare_labels(&labels[*count - 1], &labels[i]) != 0)
            labels[(*count)++] = labels[i];
    *result = labels;
    return COVEY_OK;
}

static covey_status choose_classes(cv_reader *reader)
{
    cv_schema *schema = reader->learned;
    label *labels;
    size_t count;
    CV_TRY(list_labels(reader, &labels, &count));
    size_t numbers = 0;
    bool fractions = false;
    for (; numbers < count && !isnan(labels[numbers].number); numbers++)
        fractions |= labels[numbers].number != floor(labels[numbers].number);
    bool quantities = numbers > reader->options->most_numeric_classes || fractions;
    if (reader->use == CV_LABELS_AUTO && quantities && 2 * numbers > count)
        return turn_to_numbers(reader, 0);
    if (count == 1)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: every row has the label \"%.60s\"; is --label-column right?",
                       reader->path, labels[0].text);
    for (size_t i = 0; i < count; i++) {
        const char *copy;
        char digits[32];
        /* A class's name must read back as its number, which one with a decimal comma would not. */
        snprintf(digits, sizeof digits, "%.15g", labels[i].number);
        bool has_comma = i < numbers && strchr(labels[i].text, ',');
        CV_TRY(CV_ARENA_COPY(&schema->arena, copy, has_comma ? digits : labels[i].text));
        CV_TRY(CV_PUSH(schema->classes, copy));
    }
    return COVEY_OK;
}

static covey_status find_classes(cv_reader *reader)
{
    const cv_schema *schema = reader->schema;
    label *classes;
    CV_TRY(CV_ARENA_NEW(&reader->arena, classes, schema->classes.count));
    for (size_t i = 0; i < schema->classes.count; i++) {
        classes[i] = (label){schema->classes.data[i], NAN, i};
        if (!cv_parse_number(classes[i].text, '.', &classes[i].number) ||
            fabs(classes[i].number) > FLT_MAX)
            classes[i].number = NAN;
    }
    size_t strangers = 0;
    for (size_t i = 0; i < reader->spellings.count; i++) {
        cv_spelling *spelling = &reader->spellings.data[i];
        label key = {cv_names_get(&reader->label_names, i), spelling->number};
        const label *found =
            bsearch(&key, classes, schema->classes.count, sizeof *classes, compare_labels);
        spelling->class_index = found ? (float)found->index : -1;
        strangers += found ? 0 : spelling->rows.count;
        /* A rare class may miss the training file; a common one means other labels altogether. */
        if (!found && (schema->classes.count == 2 || 10 * strangers > reader->rows->count))
            return cv_fail(COVEY_ERR_MISMATCH,
                           "%s:%" PRId64 ": the label \"%.60s\" is not in the training file, whose "
                           "labels are \"%.60s\" %s \"%.60s\"",
                           reader->path, spelling->rows.first_line, key.text, classes[0].text,
                           schema->classes.count == 2 ? "and" : "to",
                           classes[schema->classes.count - 1].text);
    }
    if (strangers)
        cv_reader_note(reader,
                       "%s: %zu rows have a label that the training file lacks, and count as wrong",
                       reader->path, strangers);
    return COVEY_OK;
}

covey_status cv_labels_end(cv_reader *reader)
{
    if (reader->learned && reader->use != CV_LABELS_NUMBERS)
        CV_TRY(choose_classes(reader));
    if (reader->use != CV_LABELS_NUMBERS) {
        CV_TRY(find_classes(reader));
        for (size_t row = 0; row < reader->numbers.count; row++)
            reader->numbers.data[row] = reader->spellings.data[reader->codes.data[row]].class_index;
    }
    return cv_rows_append(reader->rows, CV_ROW_LABELS, reader->numbers.data,
                          reader->numbers.count * sizeof(float));
}
