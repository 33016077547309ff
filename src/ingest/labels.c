#include "ingest/labels.h"

#include "ingest/values.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <strings.h>

#define NO_CODE UINT32_MAX
/* More classes than this that all look like amounts are no classes. */
#define MOST_FORMATTED_CLASSES 32

void cv_labels_free(cv_labels *self)
{
    cv_names_free(&self->names);
    free(self->values.data);
    free(self->spellings.data);
    free(self->codes.data);
}

static covey_status refuse_text(const cv_labels *self, cv_location at, const char *text)
{
    return cv_frame_fail_at(self->frame, at, "\"%.60s\" in %s is not a finite 32-bit number%s",
                            text, cv_column_title(self->frame, self->column).text,
                            self->spellings.count ? ", as the other labels are" : "");
}

static covey_status turn_to_quantities(cv_labels *self)
{
    size_t texts = 0;
    const cv_spelling *spellings = self->spellings.data;
    for (size_t i = 0; i < self->spellings.count; i++)
        texts += isnan(spellings[i].number) != 0;
    if (self->kind == CV_LABELS_CLASSES || 2 * texts > self->spellings.count)
        return cv_frame_fail(self->frame,
                             "%s has over %zu different labels; is --label-column right?",
                             cv_column_title(self->frame, self->column).text, CV_MAX_LABELS);
    for (size_t i = 0; i < self->spellings.count; i++)
        if (isnan(spellings[i].number))
            return refuse_text(self, spellings[i].rows.first, cv_names_get(&self->names, i));
    self->kind = CV_LABELS_QUANTITIES;
    return COVEY_OK;
}

/* In a table's column of words, None is as likely a class as any other. */
static bool lacks_label(cv_labels *self, const cv_cell *cell)
{
    if (self->missing_word) {
        const char *text = cv_cell_text(cell);
        return !text[0] || strcmp(text, self->missing_word) == 0;
    }
    if (!cv_cell_is_missing(cell))
        return false;
    if (!self->are_words)
        self->are_words = self->frame->early_count && !self->is_of_nodes &&
                                  !cv_column_is_numeric(self->frame, self->column)
                              ? 1
                              : -1;
    const char *text = cv_cell_text(cell);
    if (self->are_words > 0 && strcmp(text, "None") == 0)
        return false;
    if (text[0])
        snprintf(self->missing_text, sizeof self->missing_text, "%s", text);
    return true;
}

covey_status cv_labels_add(cv_labels *self, bool keeps_missing, bool *is_missing)
{
    cv_frame *frame = self->frame;
    const cv_cell *cell = &frame->cells[self->column];
    float value = NAN;
    *is_missing = lacks_label(self, cell);
    if (*is_missing) {
        cv_tally_add(&self->missing, frame);
        CV_TRY(keeps_missing ? CV_PUSH(self->codes, NO_CODE) : COVEY_OK);
        return keeps_missing ? CV_PUSH(self->values, NAN) : COVEY_OK;
    }
    bool is_typed = cell->type == CV_CELL_INTEGER || cell->type == CV_CELL_REAL;
    if (is_typed && self->kind == CV_LABELS_QUANTITIES) {
        CV_TRY(cv_frame_float(frame, self->column, &value));
        return CV_PUSH(self->values, value + 0.0f);
    }
    const char *text = cv_cell_text(cell);
    bool may_have_comma = !self->is_of_nodes || self->kind == CV_LABELS_QUANTITIES;
    bool has_comma = frame->format != &cv_libsvm_format && may_have_comma && strchr(text, ',');
    double number = NAN;
    if (is_typed || cv_parse_number(text, has_comma ? ',' : '.', &number))
        CV_TRY(cv_frame_float(frame, self->column, &value));
    if (is_typed)
        cv_parse_number(text, '.', &number);
    if (cv_is_spreadsheet_error(text))
        return cv_frame_refuse(frame, self->column, "is a spreadsheet's error, and no label");
    if (self->kind != CV_LABELS_QUANTITIES) {
        uint32_t code;
        CV_TRY(cv_names_add(&self->names, text, &code));
        if (code == self->spellings.count)
            CV_TRY(CV_PUSH(self->spellings, (cv_spelling){number + 0.0}));
        cv_tally_add(&self->spellings.data[code].rows, frame);
        CV_TRY(CV_PUSH(self->codes, code));
        if (code == CV_MAX_LABELS)
            CV_TRY(turn_to_quantities(self));
    }
    if (self->kind == CV_LABELS_QUANTITIES && isnan(number))
        return refuse_text(self, frame->at, text);
    return CV_PUSH(self->values, value + 0.0f);
}

typedef struct label {
    const char *text;
    double number;
    size_t index;
    bool is_spelt; /* so that 1.1 and 1.10 differ */
} label;

/* Numbers come first, and equal numbers are one label unless their spelling counts. */
static int compare_labels(const void *a, const void *b)
{
    const label *left = a;
    const label *right = b;
    if (isnan(left->number) && isnan(right->number))
        return strcmp(left->text, right->text);
    if (isnan(left->number) || isnan(right->number))
        return isnan(left->number) ? 1 : -1;
    if (left->number == right->number && left->is_spelt)
        return strcmp(left->text + (left->text[0] == '+'), right->text + (right->text[0] == '+'));
    return (left->number > right->number) - (left->number < right->number);
}

static int compare_in_order(const void *a, const void *b)
{
    int order = compare_labels(a, b);
    return order ? order : ((const label *)a)->index < ((const label *)b)->index ? -1 : 1;
}

/* Lists each label once, in its first spelling, and returns how many there are. */
static size_t list_labels(const cv_labels *self, label *labels)
{
    size_t count = 0;
    for (size_t i = 0; i < self->spellings.count; i++)
        labels[i] = (label){cv_names_get(&self->names, i), self->spellings.data[i].number, i,
                            self->is_of_nodes};
    qsort(labels, self->spellings.count, sizeof *labels, compare_in_order);
    for (size_t i = 0; i < self->spellings.count; i++)
        if (i == 0 || compare_labels(&labels[count - 1], &labels[i]) != 0)
            labels[count++] = labels[i];
    return count;
}

static bool are_quantities(const cv_labels *self, const label *labels, size_t count)
{
    size_t numbers = 0;
    bool has_fractions = false;
    for (; numbers < count && !isnan(labels[numbers].number); numbers++)
        has_fractions |= labels[numbers].number != floor(labels[numbers].number);
    if (2 * numbers <= count)
        return false;
    bool are_many = numbers > self->most_numeric_classes;
    bool are_codes = !has_fractions && labels[0].number >= -1 &&
                     labels[numbers - 1].number < 2 * (double)numbers;
    return self->is_of_nodes ? are_many && !are_codes : are_many || has_fractions;
}

/* Like $1,250.00, 30%, EUR 12.50 or 12 kg. With `is_loose`, also like 9A, 9-10 or a date. */
static bool is_formatted_amount(const char *text, bool is_loose)
{
    size_t before = strcspn(text, "0123456789");
    bool has_letters = false;
    for (size_t i = 0; i < before; i++)
        has_letters |= isalpha((unsigned char)text[i]) != 0;
    const char *figure = text + before;
    size_t length = strspn(figure, "0123456789.,:/' -");
    const char *unit = figure + length;
    if (!length || strlen(unit) > 8 || strpbrk(unit, "0123456789") ||
        (has_letters && (before > 4 || !strchr(" $", figure[-1]))))
        return false;
    /* Signs of currencies beyond ASCII begin with one of these bytes. */
    return is_loose || strpbrk(text, "$%(\xc2\xe2") || (*unit && unit[-1] == ' ') ||
           memchr(figure, ',', length) || ((before || *unit) && memchr(figure, '.', length));
}

static covey_status check_classes(const cv_labels *self, const label *labels, size_t count)
{
    bool are_thin = count >= 10 && 2 * count > self->codes.count;
    size_t amounts = 0;
    const char *example = NULL;
    for (size_t i = 0; i < count; i++) {
        bool is_amount = isnan(labels[i].number) && is_formatted_amount(labels[i].text, are_thin);
        amounts += is_amount || !isnan(labels[i].number);
        example = is_amount ? labels[i].text : example;
    }
    if (!example || 2 * amounts <= count || (count <= MOST_FORMATTED_CLASSES && !are_thin))
        return COVEY_OK;
    return cv_fail(COVEY_ERR_INPUT,
                   "%s: %s has %zu labels such as \"%.60s\"; save quantities as plain numbers, or "
                   "pass --label-kind class",
                   self->frame->name, cv_column_title(self->frame, self->column).text, count,
                   example);
}

covey_status cv_labels_learn(cv_labels *self, cv_schema *schema)
{
    label *labels;
    if (self->kind == CV_LABELS_QUANTITIES)
        return COVEY_OK;
    CV_TRY(CV_ARENA_NEW(&self->frame->arena, labels, self->spellings.count));
    size_t count = list_labels(self, labels);
    if (self->kind == CV_LABELS_AUTO && are_quantities(self, labels, count))
        return turn_to_quantities(self);
    if (self->kind == CV_LABELS_AUTO)
        CV_TRY(check_classes(self, labels, count));
    for (size_t i = 0; i < count; i++) {
        const char *copy;
        char digits[32];
        /* A class's name must read back as its number, which one with a decimal comma would not. */
        snprintf(digits, sizeof digits, "%.15g", labels[i].number);
        bool has_comma = !isnan(labels[i].number) && strchr(labels[i].text, ',');
        CV_TRY(CV_ARENA_COPY(&schema->arena, copy, has_comma ? digits : labels[i].text));
        CV_TRY(CV_PUSH(schema->classes, copy));
    }
    cv_note_lookalikes(self->frame, self->column, &self->names);
    return COVEY_OK;
}

/* Programs write True, true or TRUE. */
static const label *find_class(const label *key, const label *classes, size_t count)
{
    const label *found = bsearch(key, classes, count, sizeof *classes, compare_labels);
    for (size_t i = 0; !found && i < count && cv_parse_truth(key->text, &(double){0}); i++)
        found = strcasecmp(classes[i].text, key->text) == 0 ? &classes[i] : NULL;
    return found;
}

covey_status cv_labels_number(cv_labels *self, const cv_schema *schema)
{
    label *classes;
    size_t count = schema->classes.count;
    if (!count)
        return COVEY_OK;
    CV_TRY(CV_ARENA_NEW(&self->frame->arena, classes, count));
    for (size_t i = 0; i < count; i++) {
        classes[i] = (label){schema->classes.data[i], NAN, i};
        if (!cv_parse_number(classes[i].text, '.', &classes[i].number) ||
            fabs(classes[i].number) > FLT_MAX)
            classes[i].number = NAN;
    }
    size_t strangers = 0;
    for (size_t i = 0; i < self->spellings.count; i++) {
        cv_spelling *spelling = &self->spellings.data[i];
        label key = {cv_names_get(&self->names, i), spelling->number, 0, self->is_of_nodes};
        const label *found = find_class(&key, classes, count);
        spelling->class_index = found ? (float)found->index : -1;
        strangers += found ? 0 : spelling->rows.count;
        /* A rare class may miss the training file; a common one means other labels altogether. */
        if (!found && (count == 2 || 10 * strangers > self->codes.count))
            return cv_fail(COVEY_ERR_MISMATCH,
                           "%s: the label \"%.60s\" is not in the training file, whose labels are "
                           "\"%.60s\" %s \"%.60s\"",
                           cv_location_title(self->frame, spelling->rows.first).text, key.text,
                           classes[0].text, count == 2 ? "and" : "to", classes[count - 1].text);
    }
    if (strangers)
        cv_frame_note(self->frame,
                      "in %zu rows, %s has a class that training lacked; they count as wrong",
                      strangers, cv_column_title(self->frame, self->column).text);
    for (size_t row = 0; row < self->codes.count; row++)
        if (self->codes.data[row] != NO_CODE)
            self->values.data[row] = self->spellings.data[self->codes.data[row]].class_index;
    return COVEY_OK;
}
