/* Turns a file's bytes into UTF-8, with one encoding for all of it.
 *
 * Unless the user names it, that is UTF-16 or UTF-32 if the first bytes show it. Otherwise it is
 * UTF-8, or Windows-1252 if the first character beyond ASCII is not UTF-8. */
#ifndef CV_INGEST_DECODER_H
#define CV_INGEST_DECODER_H

#include "ingest/source.h"

#include <iconv.h>

/* Starts zeroed, and needs closing even after a failure. */
typedef struct cv_decoder {
    cv_source *source;
    const char *encoding;
    bool is_narrow;   /* the encoding is one of the last two above, so ASCII needs no converting */
    bool is_settled;  /* a character beyond ASCII has passed */
    bool is_fallback; /* it is Windows-1252, and nobody has said so */
    bool has_ended;
    iconv_t converter;
    cv_bytes raw; /* what is not converted yet */
} cv_decoder;

/* `encoding` is one of iconv's names, or NULL. */
covey_status cv_decoder_open(cv_source *source, const char *encoding, cv_decoder *decoder);
void cv_decoder_close(cv_decoder *decoder);

/* Appends the next block's text. If a byte does not fit the encoding, it appends the text before
 * that and fails with COVEY_ERR_MISMATCH and a message that names no place. */
covey_status cv_decoder_read(cv_decoder *decoder, cv_bytes *text);

#endif
