/* Reads a frame's rows on several threads, where it is text.
 *
 * The text ahead is cut into pieces at line ends, and each thread reads one as if a row began
 * there. That is so if the piece before it was read without a failure. From a piece that fails, or
 * that shows a new habit, the rows are read in order for a while. So results and errors are those
 * of reading in order. */
#ifndef CV_INGEST_SCAN_H
#define CV_INGEST_SCAN_H

#include "ingest/frame.h"

typedef struct cv_scan {
    void *context;
    size_t pieces; /* that are read at once, each by a thread */
    /* Adds the present row of `frame`, which is that thread's own, to a piece's results. */
    covey_status (*take)(void *context, size_t piece, cv_frame *frame);
    /* On the caller's thread, in the order of the file: uses a piece's results if they are kept,
     * and empties them. The lines of their locations count from `lines_before`. */
    covey_status (*end)(void *context, size_t piece, bool is_kept, int64_t lines_before);
} cv_scan;

covey_status cv_frame_scan(cv_frame *frame, const cv_scan *scan);

#endif
