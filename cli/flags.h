/* Command-line flags, parsed and explained from lists. */
#ifndef CV_CLI_FLAGS_H
#define CV_CLI_FLAGS_H

#include "base/base.h"

typedef enum flag_kind {
    FLAG_SWITCH,  /* bool */
    FLAG_TEXT,    /* const char * */
    FLAG_INTEGER, /* int64_t, from `lowest` to `highest` */
    FLAG_SEED,    /* uint64_t */
    FLAG_NUMBER,  /* double, from `lowest` to `highest` */
    FLAG_CHOICE,  /* int: the value's index among the words of `value_name`, split at bars */
    FLAG_CALL     /* `call` gets `target`, the flag and the text; the flag may repeat */
} flag_kind;

typedef struct flag {
    const char *name; /* without a dash for an operand, which is required */
    const char *value_name;
    flag_kind kind;
    void *target;
    const char *help;
    double lowest;
    double highest;
    bool required;
    covey_status (*call)(void *target, const struct flag *flag, const char *text);
    size_t offset; /* for `call` to use */
} flag;

/* For the commands that read users' tables, and their cv_reading. */
#define HEADER_FLAG(reading)                                                                       \
    {                                                                                              \
        "--header", "auto|yes|no", FLAG_CHOICE, &(reading).header,                                 \
            "whether text has a header (auto)"                                                     \
    }
#define ENCODING_FLAG(reading)                                                                     \
    {                                                                                              \
        "--encoding", "NAME", FLAG_TEXT, &(reading).encoding, "of text, such as SHIFT_JIS (UTF-8)" \
    }

typedef struct syntax {
    const char *command;
    const char *summary;
    const flag *lists[4]; /* each ends with a flag that has no name */
    char ***rest;         /* if set, gets the words after the flags */
} syntax;

/* `words` ends with NULL. On --help, prints the help and exits. */
covey_status parse_flags(const syntax *form, char **words);

#endif
