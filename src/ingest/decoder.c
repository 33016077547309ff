#include "ingest/decoder.h"

#include <errno.h>

#define BLOCK_BYTES ((size_t)256 << 10)

static const char *wide_encoding_of(const cv_source *source)
{
    const unsigned char *start = source->start;
    size_t count = source->peeked;
    if (count >= 4 && memcmp(start, "\xff\xfe\0\0", 4) == 0)
        return "UTF-32LE";
    if (count >= 2 && (memcmp(start, "\xff\xfe", 2) == 0 || memcmp(start, "\xfe\xff", 2) == 0))
        return start[0] == 0xff ? "UTF-16LE" : "UTF-16BE";
    size_t zeros[2] = {0, 0};
    for (size_t i = 0; i < count; i++)
        zeros[i % 2] += start[i] == 0;
    if (zeros[1] > count / 4 && zeros[0] <= count / 32)
        return "UTF-16LE";
    return zeros[0] > count / 4 && zeros[1] <= count / 32 ? "UTF-16BE" : NULL;
}

static covey_status use_encoding(cv_decoder *self, const char *encoding)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "%s: there is no encoding \"%s\" here; --encoding takes names such as "
                       "UTF-8, WINDOWS-1252 and SHIFT_JIS",
                       self->source->path, encoding);
    if (self->converter)
        iconv_close(self->converter);
    self->converter = converter;
    self->encoding = encoding;
    return COVEY_OK;
}

covey_status cv_decoder_open(cv_source *source, const char *encoding, cv_decoder *self)
{
    encoding = encoding ? encoding : wide_encoding_of(source);
    self->source = source;
    self->is_narrow = !encoding;
    return use_encoding(self, encoding ? encoding : "UTF-8");
}

void cv_decoder_close(cv_decoder *self)
{
    if (self->converter)
        iconv_close(self->converter);
    free(self->raw.data);
}

static bool is_ascii(const char *bytes, size_t count)
{
    unsigned char all = 0;
    for (size_t i = 0; i < count; i++)
        all |= (unsigned char)bytes[i];
    return all < 0x80;
}

/* A letter or a sign of Windows-1252 that is written in UTF-8 would come out as two or three
 * others, and so spell a name twice. This finds the first. */
static size_t before_utf8(const cv_bytes *raw)
{
    const unsigned char *bytes = (const unsigned char *)raw->data;
    for (size_t at = 0; at + 1 < raw->count; at++)
        if (((bytes[at] == 0xc2 || bytes[at] == 0xc3 || bytes[at] == 0xc5) &&
             bytes[at + 1] >> 6 == 2) ||
            (bytes[at] == 0xe2 && bytes[at + 1] >= 0x80 && bytes[at + 1] <= 0x84))
            return at;
    return raw->count;
}

/* Returns whether all was sound, but for a character that the block's end cuts through. */
static bool convert(cv_decoder *self, cv_bytes *text)
{
    char *from = self->raw.data;
    char *to = text->data + text->count;
    size_t left = self->is_fallback ? before_utf8(&self->raw) : self->raw.count;
    size_t room = text->capacity - text->count - 1;
    bool is_sound = left == self->raw.count;
    if (iconv(self->converter, &from, &left, &to, &room) == (size_t)-1)
        is_sound = errno == EINVAL && !self->has_ended;
    size_t used = (size_t)(from - self->raw.data);
    self->is_settled |= !is_ascii(self->raw.data, used);
    self->raw.count -= used;
    memmove(self->raw.data, from, self->raw.count);
    text->count = (size_t)(to - text->data);
    return is_sound;
}

covey_status cv_decoder_read(cv_decoder *self, cv_bytes *text)
{
    cv_bytes *raw = &self->raw;
    size_t got;
    CV_TRY(CV_RESERVE(*raw, raw->count + BLOCK_BYTES));
    CV_TRY(cv_source_read(self->source, raw->data + raw->count, BLOCK_BYTES, &got));
    raw->count += got;
    self->has_ended = got < BLOCK_BYTES;
    if (self->is_narrow && is_ascii(raw->data, raw->count)) {
        CV_TRY(cv_bytes_append(text, raw->data, raw->count));
        raw->count = 0;
        return COVEY_OK;
    }
    CV_TRY(CV_RESERVE(*text, text->count + 4 * raw->count));
    bool is_sound = convert(self, text);
    if (!is_sound && self->is_narrow && !self->is_settled && !self->is_fallback) {
        CV_TRY(use_encoding(self, "WINDOWS-1252"));
        self->is_fallback = true;
        is_sound = convert(self, text);
    }
    if (is_sound)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_MISMATCH,
                   "this line is not %s text%s; save the whole file as UTF-8, or name its encoding "
                   "with --encoding",
                   self->is_fallback ? "Windows-1252" : self->encoding,
                   self->is_narrow && self->is_settled ? " like the text before it" : "");
}
