/* A .npy array as a frame without a header. */
#include "ingest/structs.h"

static covey_status open_array(cv_frame *frame)
{
    cv_source *source = &frame->source;
    cv_npy *npy = &frame->npy;
    int fd;
    cv_mapping_close(&frame->mapping);
    CV_TRY(cv_npy_parse(source->path, source->start, source->peeked, npy));
    CV_TRY(cv_source_whole(source, frame->reading.scratch_folder, &fd));
    CV_TRY(cv_mapping_open_fd(fd, source->path, &frame->mapping));
    uint64_t declared = npy->header_bytes + npy->rows * npy->columns * (uint64_t)npy->item_bytes;
    if (declared != frame->mapping.bytes || !npy->rows || !npy->columns)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: %s: the header declares %" PRIu64 " rows of %" PRIu64 " values",
                       source->path,
                       declared > frame->mapping.bytes   ? "truncated"
                       : declared < frame->mapping.bytes ? "more data follows the array"
                                                         : "no rows of data",
                       npy->rows, npy->columns);
    /* PyG keeps edges as a row of sources and a row of targets. */
    if (frame->expected.has_edges && npy->rows == 2 && npy->columns == 2)
        cv_note(frame->reading.note, NULL,
                "%s: taking each row of this 2 x 2 array as an edge; transpose it if each column "
                "is one",
                source->path);
    else if (frame->expected.has_edges && npy->rows == 2) {
        npy->rows = npy->columns;
        npy->columns = 2;
        npy->column_major = !npy->column_major;
    }
    if (frame->expected.has_edges && (npy->columns < 2 || npy->columns > CV_MAX(npy->rows, 4)))
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: the array is %" PRIu64 " x %" PRIu64 "; give two rows of ids, or a row "
                       "for each edge",
                       source->path, npy->rows, npy->columns);
    if (frame->columns.count)
        return npy->columns == frame->own_width ? COVEY_OK : cv_frame_refuse_part(frame, "width");
    for (size_t c = 0; c < npy->columns; c++)
        CV_TRY(cv_frame_add_column(frame, "", NULL));
    return COVEY_OK;
}

static covey_status next_in_array(cv_frame *frame, bool *found)
{
    const cv_npy *npy = &frame->npy;
    uint64_t row = (uint64_t)frame->at.number;
    *found = row < npy->rows;
    frame->at.number += *found;
    for (size_t c = 0; *found && c < npy->columns; c++) {
        uint64_t at = npy->column_major ? c * npy->rows + row : row * npy->columns + c;
        const char *item = frame->mapping.data + npy->header_bytes + at * (uint64_t)npy->item_bytes;
        cv_cell *cell = &frame->filled[c];
        cell->type = cv_npy_integer(npy, item, &cell->integer) ? CV_CELL_INTEGER : CV_CELL_REAL;
        if (cell->type == CV_CELL_REAL)
            cell->real = cv_npy_value(npy, item);
    }
    /* The pages that have been read would count as this process's memory. */
    if (row % (1 << 20) == 0)
        cv_mapping_release(&frame->mapping);
    return COVEY_OK;
}

const cv_format cv_npy_format = {open_array, next_in_array};
