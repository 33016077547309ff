#include "io/python_state.h"

#include "io/manifest.h"

#include <ctype.h>

#define VERSION 2
#define ALIGNMENT 64
#define MAX_DIGITS 18

static const struct {
    const char *torch;
    const char *safetensors;
    size_t bytes;
} dtypes[] = {
    {"float64", "F64", 8},
    {"float32", "F32", 4},
    {"float16", "F16", 2},
    {"bfloat16", "BF16", 2},
    {"float8_e4m3fn", "F8_E4M3", 1},
    {"float8_e5m2", "F8_E5M2", 1},
    {"complex64", "C64", 8},
    {"int64", "I64", 8},
    {"int32", "I32", 4},
    {"int16", "I16", 2},
    {"int8", "I8", 1},
    {"uint64", "U64", 8},
    {"uint32", "U32", 4},
    {"uint16", "U16", 2},
    {"uint8", "U8", 1},
    {"bool", "BOOL", 1},
};

/* 1 for an escape of the first half of a surrogate pair, 2 for one of the second, and else 0. */
static int surrogate_half(const char *at)
{
    if (strncmp(at, "\\ud", 3) != 0 || strspn(at + 3, "0123456789abcdef") < 3 || at[3] < '8')
        return 0;
    return at[3] < 'c' ? 1 : 2;
}

/* From a string's opening quote to just past its closing one. */
static char *mend_string(char *at)
{
    for (at++; *at && *at != '"'; at++) {
        int half = surrogate_half(at);
        if (half == 1 && surrogate_half(at + 6) == 2) {
            at += 11;
        } else if (half || strncmp(at, "\\u0000", 6) == 0) {
            for (int i = 0; i < 4; i++)
                at[2 + i] = "fffd"[i];
            at += 5;
        } else if (at[0] == '\\' && at[1]) {
            at++;
        }
    }
    return *at ? at + 1 : at;
}

/* Python's JSON has NaN, Infinity, integers of any size and halves of characters, which a strict
 * parser refuses. No tensor depends on one, so they are overwritten. */
static void make_strict(char *at)
{
    while (*at) {
        size_t length = strcspn(at, "\"[]{}:, ");
        bool is_word = islower((unsigned char)*at);
        if (length && !is_word && (length > MAX_DIGITS || strspn(at, "-0123456789") < length)) {
            memset(at, ' ', length);
            *at = '0';
        }
        at = *at == '"' ? mend_string(at) : at + CV_MAX(length, 1);
    }
}

covey_status cv_python_state_open(const char *place, cv_mapping bytes, cv_python_state *state)
{
    uint64_t length = UINT64_MAX;
    if (bytes.bytes >= sizeof length)
        memcpy(&length, bytes.data, sizeof length);
    if (length == UINT64_MAX || length > bytes.bytes - sizeof length)
        return cv_fail(COVEY_ERR_INPUT, "%s: damaged: the state is truncated", place);
    char *text;
    CV_TRY(CV_NEW(text, length + 1));
    memcpy(text, bytes.data + sizeof length, length);
    make_strict(text);
    size_t start = (sizeof length + length + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    start = CV_MIN(start, bytes.bytes);
    *state =
        (cv_python_state){.place = place,
                          .header = json_loads(text, 0, NULL),
                          .arrays = {.data = bytes.data + start, .bytes = bytes.bytes - start}};
    free(text);
    if (cv_json_get_integer(state->header, "version") > VERSION)
        return cv_fail(COVEY_ERR_MISMATCH, "%s: a later Covey wrote this state; upgrade to open it",
                       place);
    if (!json_is_object(json_object_get(state->header, "values")))
        return cv_fail(COVEY_ERR_INPUT, "%s: damaged: the state cannot be read", place);
    return COVEY_OK;
}

const char *cv_python_kind(const json_t *value)
{
    const char *kind = json_string_value(json_array_get(value, 0));
    return kind ? kind : "";
}

json_t *cv_python_pairs(const json_t *value)
{
    const char *kind = cv_python_kind(value);
    bool is_mapping = strcmp(kind, "dict") == 0 || strcmp(kind, "OrderedDict") == 0;
    return is_mapping ? json_array_get(value, 1) : NULL;
}

covey_status cv_python_tensor_read(const cv_python_state *state, const char *name,
                                   const json_t *value, cv_python_tensor *tensor)
{
    const char *dtype = json_string_value(json_array_get(value, 1));
    json_t *shape = json_array_get(value, 2);
    json_int_t offset = json_integer_value(json_array_get(value, 3));
    size_t type = 0;
    while (dtype && type < CV_COUNT(dtypes) && strcmp(dtype, dtypes[type].torch) != 0)
        type++;
    if (type == CV_COUNT(dtypes))
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: %s holds %s, which safetensors lacks; load the state in Python",
                       state->place, name, dtype);
    size_t bytes = dtypes[type].bytes;
    bool is_sound = dtype && json_is_array(shape) && offset >= 0;
    for (size_t i = 0; is_sound && i < json_array_size(shape); i++) {
        const json_t *size = json_array_get(shape, i);
        is_sound = json_is_integer(size) && json_integer_value(size) >= 0 &&
                   !__builtin_mul_overflow(bytes, (size_t)json_integer_value(size), &bytes);
    }
    if (!is_sound || (size_t)offset > state->arrays.bytes ||
        bytes > state->arrays.bytes - (size_t)offset)
        return cv_fail(COVEY_ERR_INPUT, "%s: damaged: the tensor %s is malformed", state->place,
                       name);
    *tensor = (cv_python_tensor){.dtype = dtypes[type].safetensors,
                                 .item_bytes = dtypes[type].bytes,
                                 .shape = shape,
                                 .values = {.data = state->arrays.data + offset, .bytes = bytes}};
    return COVEY_OK;
}
