#include "ingest/scan.h"

/* The fuzzers' inputs are small. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
#define PIECE_BYTES ((size_t)32)
#define ORDERLY_ROWS 2
#else
#define PIECE_BYTES ((size_t)512 << 10)
#define ORDERLY_ROWS 32768
#endif

typedef struct scanner {
    const cv_scan *scan;
    cv_pool *pool;
    cv_frame **views; /* copies of the frame, whose lines are one piece each */
    bool *is_sound;
} scanner;

static covey_status read_in_order(cv_frame *frame, const cv_scan *scan, bool *found)
{
    covey_status status = COVEY_OK;
    for (size_t row = 0;
         status == COVEY_OK && *found && (row < ORDERLY_ROWS || frame->cells != frame->filled);
         row++) {
        status = cv_frame_next(frame, found);
        if (status == COVEY_OK && *found)
            status = scan->take(scan->context, 0, frame);
    }
    /* An earlier row may have a fault that shows only now. */
    cv_failure failure = cv_failure_of(status);
    CV_TRY(scan->end(scan->context, 0, true, 0));
    return cv_failure_raise(&failure);
}

static covey_status make_view(const cv_frame *frame, cv_frame **result)
{
    CV_TRY(CV_NEW(*result, 1));
    cv_frame *view = *result;
    *view = *frame;
    view->lines = (cv_lines){.has_ended = true};
    view->record = (cv_record){0};
    view->date_orders = NULL;
    view->first_line = 0;
    CV_TRY(CV_NEW(view->filled, frame->columns.count));
    view->cells = view->filled;
    return COVEY_OK;
}

static covey_status read_piece(void *context, size_t piece, int thread)
{
    (void)thread;
    const scanner *self = context;
    cv_frame *view = self->views[piece];
    bool found = true;
    covey_status status = COVEY_OK;
    while (status == COVEY_OK && found) {
        status = view->format->next(view, &found);
        if (status == COVEY_OK && found)
            status = self->scan->take(self->scan->context, piece, view);
    }
    self->is_sound[piece] = status == COVEY_OK && view->lines.text.count;
    return COVEY_OK;
}

/* Reads a piece on each thread. `goes_on` is whether all of them were kept. */
static covey_status read_at_once(cv_frame *frame, scanner *self, bool *goes_on)
{
    const cv_scan *scan = self->scan;
    cv_lines *lines = &frame->lines;
    /* A failure to read is met again in its turn. */
    *goes_on = cv_lines_fill(lines, scan->pieces * PIECE_BYTES) == COVEY_OK;
    if (!*goes_on)
        return COVEY_OK;
    char *start = lines->text.data + lines->at;
    for (size_t piece = 0; piece < scan->pieces; piece++) {
        if (!self->views[piece])
            CV_TRY(make_view(frame, &self->views[piece]));
        cv_frame *view = self->views[piece];
        size_t left = lines->text.count - (size_t)(start - lines->text.data);
        const char *last = memrchr(start, '\n', CV_MIN(left, PIECE_BYTES));
        view->lines.text =
            (cv_bytes){.data = start, .count = last ? (size_t)(last + 1 - start) : 0};
        view->lines.at = 0;
        view->lines.number = 0;
        view->lines.path = view->at.path = lines->path;
        view->habits = frame->habits;
        memcpy(view->filled, frame->filled, frame->columns.count * sizeof *frame->filled);
        start += view->lines.text.count;
    }
    CV_TRY(cv_pool_run(self->pool, scan->pieces, read_piece, self));
    for (size_t piece = 0; piece < scan->pieces; piece++) {
        const cv_frame *view = self->views[piece];
        *goes_on &= self->is_sound[piece] &&
                    memcmp(&view->habits, &frame->habits, sizeof frame->habits) == 0;
        CV_TRY(scan->end(scan->context, piece, *goes_on, lines->number));
        lines->at += *goes_on ? view->lines.text.count : 0;
        lines->number += *goes_on ? view->lines.number : 0;
    }
    return COVEY_OK;
}

static covey_status read_all(cv_frame *frame, scanner *self)
{
    CV_TRY(CV_NEW(self->views, self->scan->pieces));
    CV_TRY(CV_NEW(self->is_sound, self->scan->pieces));
    CV_TRY(cv_pool_create((int)self->scan->pieces, &self->pool));
    for (bool found = true; found;) {
        CV_TRY(read_in_order(frame, self->scan, &found));
        for (bool goes_on = found && frame->format == &cv_csv_format; goes_on;)
            CV_TRY(read_at_once(frame, self, &goes_on));
    }
    return COVEY_OK;
}

covey_status cv_frame_scan(cv_frame *frame, const cv_scan *scan)
{
    scanner self = {.scan = scan};
    covey_status status = read_all(frame, &self);
    for (size_t piece = 0; self.views && piece < scan->pieces && self.views[piece]; piece++) {
        cv_frame *view = self.views[piece];
        cv_record_free(&view->record);
        free(view->lines.line.data);
        free(view->date_orders);
        free(view->filled);
        free(view);
    }
    cv_pool_destroy(self.pool);
    free(self.views);
    free(self.is_sound);
    return status;
}
