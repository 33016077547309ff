#include "flags.h"

#include "console.h"
#include "io/io.h"

#include <errno.h>
#include <math.h>

#define MAX_FLAGS 64

typedef struct parser {
    const syntax *syntax;
    const flag *flags[MAX_FLAGS];
    bool seen[MAX_FLAGS];
    size_t count;
} parser;

static bool is_operand(const flag *option)
{
    return option->name[0] != '-';
}

static void print_help(const parser *self)
{
    printf("usage: covey %s", self->syntax->command);
    for (size_t i = 0; i < self->count; i++) {
        const flag *option = self->flags[i];
        if (is_operand(option))
            printf(" %s", option->name);
        else if (option->required)
            printf(" %s %s", option->name, option->value_name);
    }
    printf(" [FLAG]...%s\n\n%s\n\n", self->syntax->rest ? " -- PROGRAM [ARG]..." : "",
           self->syntax->summary);
    for (size_t i = 0; i < self->count; i++) {
        const flag *option = self->flags[i];
        char left[80];
        snprintf(left, sizeof left, "%s %s", option->name,
                 option->value_name ? option->value_name : "");
        printf("  %-38s %s\n", left, option->help);
    }
}

static covey_status read_choice(const flag *option, const char *text)
{
    const char *word = option->value_name;
    for (int index = 0; *word; index++) {
        size_t length = strcspn(word, "|");
        if (strlen(text) == length && strncmp(word, text, length) == 0) {
            *(int *)option->target = index;
            return COVEY_OK;
        }
        word += length + (word[length] == '|');
    }
    return cv_fail(COVEY_ERR_ARGUMENT, "%s is \"%s\"; it takes %s", option->name, text,
                   option->value_name);
}

static covey_status read_number(const flag *option, const char *text)
{
    bool whole = option->kind == FLAG_INTEGER;
    double value;
    if (!cv_parse_number(text, '.', &value) || value < option->lowest || value > option->highest ||
        (whole && value != floor(value)))
        return cv_fail(COVEY_ERR_ARGUMENT, "%s is \"%s\"; it takes a %snumber from %.13g to %.13g",
                       option->name, text, whole ? "whole " : "", option->lowest, option->highest);
    if (whole)
        *(int64_t *)option->target = (int64_t)value;
    else
        *(double *)option->target = value + 0.0; /* which makes -0 plain 0 */
    return COVEY_OK;
}

static covey_status read_seed(const flag *option, const char *text)
{
    errno = 0;
    *(uint64_t *)option->target = strtoull(text, NULL, 10);
    if (errno == 0 && !text[strspn(text, "0123456789")])
        return COVEY_OK;
    return cv_fail(COVEY_ERR_ARGUMENT, "%s is \"%s\"; it takes a whole number from 0 to 2^64 - 1",
                   option->name, text);
}

static covey_status read_value(const flag *option, const char *text)
{
    if (!text[0])
        return cv_fail(COVEY_ERR_ARGUMENT, "%s is empty", option->name);
    switch (option->kind) {
    case FLAG_INTEGER:
    case FLAG_NUMBER:
        return read_number(option, text);
    case FLAG_SEED:
        return read_seed(option, text);
    case FLAG_CHOICE:
        return read_choice(option, text);
    case FLAG_CALL:
        return option->call(option->target, option, text);
    default:
        *(const char **)option->target = text;
        return COVEY_OK;
    }
}

static bool is_named(const parser *self, const char *word)
{
    for (size_t i = 0; i < self->count; i++)
        if (strcmp(self->flags[i]->name, word) == 0)
            return true;
    return false;
}

/* Takes "--name value", "--name=value", "-n value" or "-nvalue". The last value wins. */
static covey_status read_flag(parser *self, char ***words)
{
    const char *word = **words;
    size_t length = word[1] == '-' || is_named(self, word) ? strcspn(word, "=") : 2;
    for (size_t i = 0; i < self->count; i++) {
        const flag *option = self->flags[i];
        if (strlen(option->name) != length || strncmp(option->name, word, length) != 0)
            continue;
        self->seen[i] = true;
        if (option->kind == FLAG_SWITCH) {
            *(bool *)option->target = true;
            return word[length] ? cv_fail(COVEY_ERR_ARGUMENT, "%s takes no value", option->name)
                                : COVEY_OK;
        }
        if (word[length])
            return read_value(option, word + length + (word[length] == '='));
        const char *value = *++*words;
        if (!value || strncmp(value, "--", 2) == 0)
            return cv_fail(COVEY_ERR_ARGUMENT, "%s needs a value: %s %s", option->name,
                           option->name, option->value_name);
        return read_value(option, value);
    }
    return cv_fail(COVEY_ERR_ARGUMENT, "%s has no flag %s; see `covey %s --help`",
                   self->syntax->command, word, self->syntax->command);
}

static covey_status read_operand(parser *self, const char *word)
{
    for (size_t i = 0; i < self->count; i++) {
        if (is_operand(self->flags[i]) && !self->seen[i]) {
            self->seen[i] = true;
            return read_value(self->flags[i], word);
        }
    }
    if (strstr(word, "part-") && cv_path_exists(word))
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "%s does not expect \"%s\"; give part files as their folder, or as a "
                       "pattern in quotes",
                       self->syntax->command, word);
    return cv_fail(COVEY_ERR_ARGUMENT, "%s does not expect \"%s\"; see `covey %s --help`",
                   self->syntax->command, word, self->syntax->command);
}

covey_status parse_flags(const syntax *form, char **words)
{
    parser self = {.syntax = form};
    for (size_t t = 0; t < CV_COUNT(form->lists) && form->lists[t]; t++)
        for (const flag *option = form->lists[t]; option->name; option++)
            self.flags[self.count++] = option;
    for (bool flags_ended = false; *words; words++) {
        bool is_flag = !flags_ended && (*words)[0] == '-' && (*words)[1];
        if (is_flag && (strcmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0)) {
            print_help(&self);
            exit(conclude(COVEY_OK));
        }
        if (is_flag && strcmp(*words, "--") == 0)
            flags_ended = true;
        else if (!is_flag && form->rest)
            break;
        else
            CV_TRY(is_flag ? read_flag(&self, &words) : read_operand(&self, *words));
    }
    if (form->rest)
        *form->rest = words;
    for (size_t i = 0; i < self.count; i++)
        if (!self.seen[i] && (self.flags[i]->required || is_operand(self.flags[i])))
            return cv_fail(COVEY_ERR_ARGUMENT, "%s needs %s; see `covey %s --help`", form->command,
                           self.flags[i]->name, form->command);
    return COVEY_OK;
}
