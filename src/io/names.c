#include "io/names.h"

#include "io/number.h"

/* Accepts "1.20e+01", which has all its digits, and R's "1e+05". It refuses "1.2E+14", since a
 * spreadsheet writes that after dropping digits from a number of 12 places or more. */
static bool is_whole_with_exponent(const char *name, uint64_t *value)
{
    size_t decimals = name[1] == '.' ? strspn(name + 2, "0123456789") : 0;
    const char *mark = name + 1 + (name[1] == '.') + decimals;
    int64_t exponent;
    int64_t whole;
    if ((*mark != 'e' && *mark != 'E') || mark[1] != '+' ||
        !cv_parse_integer(mark + 1, &exponent) || exponent > (int64_t)CV_MAX(decimals, 10) ||
        !cv_parse_time(name, &whole))
        return false;
    *value = (uint64_t)whole;
    return true;
}

uint64_t cv_name_key(const char *name)
{
    uint64_t value = 0;
    size_t digits = 0;
    for (; name[digits] >= '0' && name[digits] <= '9'; digits++)
        value = value * 10 + (uint64_t)(name[digits] - '0');
    const char *rest = name + digits;
    bool whole = !*rest || (rest[0] == '.' && rest[1] == '0' && !rest[1 + strspn(rest + 1, "0")]);
    if (whole && digits >= 1 && digits <= 18 && (name[0] != '0' || digits == 1))
        return value;
    if (digits == 1 && is_whole_with_exponent(name, &value))
        return value;
    return cv_hash(name, strlen(name)) | CV_HASHED_KEY;
}

/* Moves `key` past those of other names that hash alike. */
static uint32_t look_up(const cv_names *names, const char *name, uint64_t *key)
{
    for (;; *key = (*key + 1) | CV_HASHED_KEY) {
        uint32_t number = names->numbers.slots ? cv_idmap_find(&names->numbers, *key) : CV_NO_NAME;
        if (number == CV_NO_NAME || !(*key & CV_HASHED_KEY) ||
            strcmp(cv_names_get(names, number), name) == 0)
            return number;
    }
}

uint32_t cv_names_find_key(const cv_names *names, uint64_t key, const char *name)
{
    return look_up(names, name, &key);
}

covey_status cv_names_add(cv_names *names, const char *name, uint32_t *number)
{
    uint64_t key = cv_name_key(name);
    *number = look_up(names, name, &key);
    if (*number != CV_NO_NAME)
        return COVEY_OK;
    size_t count = names->offsets.count;
    CV_TRY(cv_idmap_reserve(&names->numbers, count + 1));
    CV_TRY(CV_PUSH(names->offsets, (int64_t)names->text.count));
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, key);
    const char *stored = key & CV_HASHED_KEY ? name : digits;
    CV_TRY(cv_bytes_append(&names->text, stored, strlen(stored) + 1));
    *number = cv_idmap_insert(&names->numbers, key, (uint32_t)count);
    return COVEY_OK;
}

void cv_names_free(cv_names *names)
{
    free(names->numbers.slots);
    free(names->text.data);
    free(names->offsets.data);
    *names = (cv_names){0};
}
