/* What a column showed over many rows, for one note at the end. */
#ifndef CV_INGEST_TALLY_H
#define CV_INGEST_TALLY_H

#include "ingest/frame.h"

#define CV_MOST_COMPARED 1000

typedef struct cv_tally {
    size_t count;
    cv_location first;
} cv_tally;

static inline void cv_tally_add(cv_tally *tally, const cv_frame *frame)
{
    if (tally->count++ == 0)
        tally->first = frame->at;
}

/* A value that was typed in another case, or with other blanks, counts as one of its own. */
static inline void cv_note_lookalikes(const cv_frame *frame, size_t column, const cv_names *names)
{
    size_t count = names->offsets.count;
    for (size_t i = 0; count <= CV_MOST_COMPARED && i < count; i++) {
        const char *name = cv_names_get(names, i);
        for (size_t other = 0; other < i && !cv_is_number(name); other++) {
            if (!cv_names_match(name, cv_names_get(names, other)))
                continue;
            cv_frame_note(frame, "%s has both \"%.60s\" and \"%.60s\", which count as different",
                          cv_column_title(frame, column).text, cv_names_get(names, other), name);
            return;
        }
    }
}

#endif
