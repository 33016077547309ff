#include "ingest/label_sets.h"

#include "ingest/tally.h"
#include "ingest/values.h"

#include <math.h>

#define SEPARATORS "|;,"
#define BLANKS " \t\r\n"

void cv_label_sets_free(cv_label_sets *self)
{
    cv_names_free(&self->cells);
    free(self->words.data);
    free(self->presence.data);
    free(self->first_rows.data);
    free(self->cell_of.data);
}

static size_t words_for(size_t labels)
{
    return (labels + 31) / 32;
}

static bool is_missing(cv_label_sets *self, size_t column)
{
    const cv_cell *cell = &self->frame->cells[column];
    const char *text = cv_cell_text(cell);
    if (self->missing_word)
        return !text[0] || strcmp(text, self->missing_word) == 0;
    if (text[0] && cv_cell_is_missing(cell))
        snprintf(self->missing_text, sizeof self->missing_text, "%s", text);
    return cv_cell_is_missing(cell);
}

static covey_status add_flags(cv_label_sets *self, bool is_unlabelled)
{
    size_t first = self->words.count;
    for (size_t i = 0; i < words_for(self->column_count); i++)
        CV_TRY(CV_PUSH(self->words, 0));
    for (size_t label = 0; label < self->column_count; label++) {
        size_t column = self->columns[label];
        float flag = 0;
        if (is_missing(self, column) != is_unlabelled)
            return cv_frame_fail(
                self->frame,
                "%s has no value, but other label columns have; write 0 there, or leave all empty",
                cv_column_title(self->frame, is_unlabelled ? self->columns[0] : column).text);
        if (!is_unlabelled)
            CV_TRY(cv_frame_float(self->frame, column, &flag));
        if (flag != 0 && flag != 1)
            return cv_frame_refuse(self->frame, column,
                                   "is neither 0 nor 1, as each of several label columns must be");
        self->words.data[first + label / 32] |= (uint32_t)flag << label % 32;
    }
    return COVEY_OK;
}

covey_status cv_label_sets_add(cv_label_sets *self)
{
    bool is_unlabelled = is_missing(self, self->columns[0]);
    CV_TRY(CV_PUSH(self->presence, is_unlabelled ? NAN : 0));
    if (self->column_count > 1)
        return add_flags(self, is_unlabelled);
    const char *text = cv_cell_text(&self->frame->cells[self->columns[0]]);
    uint32_t cell;
    if (!is_unlabelled && cv_is_spreadsheet_error(text))
        return cv_frame_refuse(self->frame, self->columns[0],
                               "is a spreadsheet's error, and no label");
    CV_TRY(cv_names_add(&self->cells, is_unlabelled ? "" : text, &cell));
    if (cell == self->first_rows.count)
        CV_TRY(CV_PUSH(self->first_rows, self->frame->at));
    return CV_PUSH(self->cell_of, cell);
}

/* Like ['a', 'b'], {a,b} or ('a',), but not like (no genres listed). */
static bool is_bracketed(const char *text)
{
    if (!text[0])
        return false;
    char last = text[strlen(text) - 1];
    return (text[0] == '[' && last == ']') || (text[0] == '{' && last == '}') ||
           (text[0] == '(' && last == ')' && strchr("'\")", text[1]));
}

/* The first of the separators that any cell has. The others may then be part of a name. */
static char find_separator(const cv_names *cells)
{
    for (const char *separator = SEPARATORS; *separator; separator++)
        for (size_t i = 0; i < cells->offsets.count; i++)
            if (!is_bracketed(cv_names_get(cells, i)) && strchr(cv_names_get(cells, i), *separator))
                return *separator;
    return ',';
}

/* Ends the quoted name at `*rest` in place, and moves past it. Returns NULL if it has no end. */
static char *take_quoted(char **rest)
{
    char *name = *rest;
    char quote = *name;
    char *to = name;
    for (char *from = name + 1; *from; from++) {
        if (*from == quote) {
            *to = '\0';
            *rest = from + 1;
            return name;
        }
        from += *from == '\\' && (from[1] == quote || from[1] == '\\');
        *to++ = *from;
    }
    return NULL;
}

static char *take_plain(char **rest, const char *separators)
{
    char *name = strsep(rest, separators);
    for (char *end = name + strlen(name); end > name && strchr(BLANKS, end[-1]);)
        *--end = '\0';
    return name;
}

typedef struct label {
    const char *name;
    double number; /* NAN for text */
    uint32_t code; /* its order of first appearance */
} label;

/* The names in the column's different cells. */
typedef struct lists {
    cv_label_sets *sets;
    char separator[2];
    cv_names names;
    cv_uint32s codes;
    cv_uint64s starts; /* of each cell's codes, and then the end */
    cv_bytes text;
    cv_arena arena;
} lists;

static covey_status parse_cell(lists *self, size_t cell)
{
    const cv_label_sets *sets = self->sets;
    const char *whole = cv_names_get(&sets->cells, cell);
    const char *separators = self->separator;
    bool has_brackets = is_bracketed(whole);
    self->text.count = 0;
    CV_TRY(cv_bytes_append(&self->text, whole, strlen(whole) + 1));
    char *rest = self->text.data;
    if (has_brackets) {
        rest[strlen(rest) - 1] = '\0';
        rest++;
        /* NumPy prints no commas. */
        separators = rest[strspn(rest, "0123456789" BLANKS)] ? "," : BLANKS;
    }
    while (rest) {
        rest += strspn(rest, BLANKS);
        bool is_quoted = has_brackets && (*rest == '\'' || *rest == '"');
        const char *name = is_quoted ? take_quoted(&rest) : take_plain(&rest, separators);
        uint32_t code;
        if (!name)
            return cv_frame_fail_at(sets->frame, sets->first_rows.data[cell],
                                    "a quote is not closed in the list \"%.60s\" in %s", whole,
                                    cv_column_title(sets->frame, sets->columns[0]).text);
        if (!name[0])
            continue;
        CV_TRY(cv_names_add(&self->names, name, &code));
        CV_TRY(CV_PUSH(self->codes, code));
        if (code == CV_MAX_LABELS)
            return cv_frame_fail_at(sets->frame, sets->first_rows.data[cell],
                                    "%s has over %zu different labels; is --label-column right?",
                                    cv_column_title(sets->frame, sets->columns[0]).text,
                                    CV_MAX_LABELS);
    }
    return CV_PUSH(self->starts, self->codes.count);
}

/* Numbers come first, as among classes. */
static int compare_labels(const void *a, const void *b)
{
    const label *left = a;
    const label *right = b;
    if (isnan(left->number) != isnan(right->number))
        return isnan(left->number) ? 1 : -1;
    int order = (left->number > right->number) - (left->number < right->number);
    return order ? order : strcmp(left->name, right->name);
}

/* Lists the names in rising order, and turns each code into its name's place. */
static covey_status sort_names(lists *self, cv_schema *schema)
{
    size_t count = self->names.offsets.count;
    label *labels;
    uint32_t *places;
    CV_TRY(CV_ARENA_NEW(&self->arena, labels, count));
    CV_TRY(CV_ARENA_NEW(&self->arena, places, count));
    for (uint32_t code = 0; code < count; code++) {
        labels[code] = (label){.name = cv_names_get(&self->names, code), .code = code};
        if (!cv_parse_number(labels[code].name, '.', &labels[code].number))
            labels[code].number = NAN;
    }
    qsort(labels, count, sizeof *labels, compare_labels);
    for (uint32_t place = 0; place < count; place++) {
        const char *copy;
        places[labels[place].code] = place;
        CV_TRY(CV_ARENA_COPY(&schema->arena, copy, labels[place].name));
        CV_TRY(CV_PUSH(schema->classes, copy));
    }
    for (size_t i = 0; i < self->codes.count; i++)
        self->codes.data[i] = places[self->codes.data[i]];
    return COVEY_OK;
}

static void note_doubts(const lists *self, const cv_schema *schema)
{
    const cv_frame *frame = self->sets->frame;
    size_t column = self->sets->columns[0];
    const char *const *names = schema->classes.data;
    cv_note_lookalikes(frame, column, &self->names);
    if (schema->classes.count == 2 && cv_names_find(&self->names, "0") != CV_NO_NAME &&
        cv_names_find(&self->names, "1") != CV_NO_NAME)
        cv_frame_note(frame,
                      "taking 0 and 1 in %s as the names of two labels; for a 0 or 1 by label, "
                      "give each label a column, and list those in --label-column",
                      cv_column_title(frame, column).text);
    for (size_t i = 0; i < schema->classes.count; i++) {
        if (strpbrk(names[i], SEPARATORS)) {
            cv_frame_note(frame, "taking \"%.60s\" in %s as one label", names[i],
                          cv_column_title(frame, column).text);
            break;
        }
    }
}

static covey_status learn_lists(lists *self, cv_schema *schema)
{
    cv_label_sets *sets = self->sets;
    CV_TRY(CV_PUSH(self->starts, 0));
    for (size_t cell = 0; cell < sets->cells.offsets.count; cell++)
        CV_TRY(parse_cell(self, cell));
    CV_TRY(sort_names(self, schema));
    note_doubts(self, schema);
    size_t width = words_for(schema->classes.count);
    CV_TRY(CV_RESIZE(sets->words, sets->cell_of.count * width));
    memset(sets->words.data, 0, sets->words.count * sizeof *sets->words.data);
    for (size_t row = 0; row < sets->cell_of.count; row++) {
        const uint64_t *bounds = &self->starts.data[sets->cell_of.data[row]];
        for (uint64_t i = bounds[0]; i < bounds[1]; i++) {
            uint32_t place = self->codes.data[i];
            sets->words.data[row * width + place / 32] |= 1u << place % 32;
        }
    }
    return COVEY_OK;
}

static covey_status name_columns(const cv_label_sets *self, cv_schema *schema)
{
    if (self->column_count > CV_MAX_LABELS)
        return cv_fail(COVEY_ERR_ARGUMENT, "%s: --label-column may list at most %zu columns",
                       self->frame->name, CV_MAX_LABELS);
    for (size_t i = 0; i < self->column_count; i++) {
        const char *name = cv_column_name(self->frame, self->columns[i]);
        const char *copy;
        CV_TRY(CV_ARENA_COPY(&schema->arena, copy,
                             name[0] ? name : cv_decimal_of(self->columns[i] + 1).text));
        CV_TRY(CV_PUSH(schema->classes, copy));
    }
    return COVEY_OK;
}

covey_status cv_label_sets_learn(cv_label_sets *self, cv_schema *schema)
{
    if (self->column_count > 1)
        return name_columns(self, schema);
    lists found = {.sets = self, .separator = {find_separator(&self->cells)}};
    covey_status status = learn_lists(&found, schema);
    cv_names_free(&found.names);
    free(found.codes.data);
    free(found.starts.data);
    free(found.text.data);
    cv_arena_free(&found.arena);
    return status;
}
