#include "io/npy.h"

#include <math.h>

#define MAGIC "\x93NUMPY"
#define MAGIC_BYTES 6

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Covey's files are little-endian");

bool cv_npy_is(const void *start, size_t bytes)
{
    return bytes >= MAGIC_BYTES && memcmp(start, MAGIC, MAGIC_BYTES) == 0;
}

/* The header is a Python dict literal; this finds the text of one key's value. */
static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    at = at ? strchr(at, ':') : NULL;
    return at ? at + 1 + strspn(at + 1, " ") : "";
}

static covey_status parse_type(const char *path, const char *text, cv_npy *npy)
{
    bool plain = text[0] && strchr("'\"", text[0]) && text[1] && strchr("<>|=", text[1]) &&
                 text[2] && strchr("fiub", text[2]) && text[3] && strchr("1248", text[3]) &&
                 text[4] == text[0];
    if (!plain || (text[2] == 'f' && text[3] == '1'))
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: the array's type %.8s is not a plain number; save it with "
                       "astype(numpy.float32)",
                       path, text);
    npy->big_endian = text[1] == '>';
    npy->kind = text[2];
    npy->item_bytes = text[3] - '0';
    return COVEY_OK;
}

static covey_status parse_shape(const char *path, const char *text, cv_npy *npy)
{
    uint64_t sizes[2] = {1, 1};
    if (*text++ != '(')
        return cv_fail(COVEY_ERR_INPUT, "%s: the .npy header has no shape", path);
    for (int count = 0; *text != ')'; count++) {
        if (*text < '0' || *text > '9')
            return cv_fail(COVEY_ERR_INPUT, "%s: the .npy header's shape is malformed", path);
        if (count == 2)
            return cv_fail(COVEY_ERR_INPUT,
                           "%s: the array has over 2 dimensions; reshape it to rows and columns",
                           path);
        char *end;
        sizes[count] = strtoull(text, &end, 10);
        text = end + strspn(end, "L, ");
    }
    uint64_t items;
    if (__builtin_mul_overflow(sizes[0], sizes[1], &items) || items > UINT64_C(1) << 56)
        return cv_fail(COVEY_ERR_INPUT, "%s: the .npy header declares over 2^56 items", path);
    npy->rows = sizes[0];
    npy->columns = sizes[1];
    return COVEY_OK;
}

covey_status cv_npy_parse(const char *path, const void *start, size_t bytes, cv_npy *result)
{
    const unsigned char *data = start;
    if (!cv_npy_is(start, bytes) || bytes < 12 || data[6] < 1 || data[6] > 3)
        return cv_fail(COVEY_ERR_INPUT, "%s: truncated, or not a .npy file of version 1 to 3",
                       path);
    size_t length_bytes = data[6] == 1 ? 2 : 4;
    uint32_t length = 0;
    memcpy(&length, data + 8, length_bytes);
    cv_npy npy = {.header_bytes = 8 + length_bytes + length};
    if (npy.header_bytes > CV_MIN(bytes, CV_NPY_MOST_HEADER_BYTES))
        return cv_fail(COVEY_ERR_INPUT, "%s: the .npy header is truncated or over %d bytes", path,
                       CV_NPY_MOST_HEADER_BYTES);
    char header[CV_NPY_MOST_HEADER_BYTES];
    memcpy(header, data + 8 + length_bytes, length);
    header[length] = '\0';
    CV_TRY(parse_type(path, value_of(header, "descr"), &npy));
    CV_TRY(parse_shape(path, value_of(header, "shape"), &npy));
    npy.column_major = value_of(header, "fortran_order")[0] == 'T';
    *result = npy;
    return COVEY_OK;
}

static double half_value(uint64_t bits)
{
    int exponent = (int)(bits >> 10 & 31);
    double fraction = (double)(bits & 1023);
    double magnitude = exponent == 0    ? ldexp(fraction, -24)
                       : exponent == 31 ? (fraction > 0 ? NAN : INFINITY)
                                        : ldexp(fraction + 1024, exponent - 25);
    return bits & 0x8000 ? -magnitude : magnitude;
}

static uint64_t bits_of(const cv_npy *npy, const void *item)
{
    uint64_t bits = 0;
    if (npy->item_bytes == 4)
        memcpy(&bits, item, 4);
    else
        memcpy(&bits, item, (size_t)npy->item_bytes);
    return npy->big_endian ? __builtin_bswap64(bits) >> (64 - 8 * npy->item_bytes) : bits;
}

bool cv_npy_integer(const cv_npy *npy, const void *item, int64_t *value)
{
    if (npy->kind == 'f')
        return false;
    int spare_bits = npy->kind == 'i' ? 64 - 8 * npy->item_bytes : 0;
    *value = (int64_t)(bits_of(npy, item) << spare_bits) >> spare_bits;
    return npy->kind == 'i' || *value >= 0;
}

double cv_npy_value(const cv_npy *npy, const void *item)
{
    union {
        uint64_t bits;
        float single;
        double twice;
    } value = {bits_of(npy, item)};
    int64_t whole;
    if (npy->kind != 'f')
        return cv_npy_integer(npy, item, &whole) ? (double)whole : (double)value.bits;
    if (npy->item_bytes == 2)
        return half_value(value.bits);
    return npy->item_bytes == 4 ? (double)value.single : value.twice;
}

void cv_npy_header(char kind, int item_bytes, uint64_t rows, uint64_t columns, char *header)
{
    char second[24] = "";
    if (columns)
        snprintf(second, sizeof second, " %" PRIu64, columns);
    static const unsigned char lead[] = {
        0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, CV_NPY_HEADER_BYTES - 10, 0};
    memcpy(header, lead, sizeof lead);
    size_t used = sizeof lead;
    used +=
        (size_t)snprintf(header + used, CV_NPY_HEADER_BYTES - used,
                         "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (%" PRIu64 ",%s), }",
                         item_bytes == 1 ? '|' : '<', kind, item_bytes, rows, second);
    memset(header + used, ' ', CV_NPY_HEADER_BYTES - used);
    header[CV_NPY_HEADER_BYTES - 1] = '\n';
}
