#include "graph/sample/hubs.h"

#include "control/control.h"
#include "graph/sample/picks.h"
#include "graph/store/format.h"

void cv_hubs_free(cv_hubs *hubs)
{
    free(hubs->firsts.data);
    free(hubs->starts.data);
    free(hubs->entries.data);
    *hubs = (cv_hubs){0};
}

/* A stable pass of a radix sort, on the byte at `shift`. */
static void sort_by_byte(const uint64_t *from, size_t count, int shift, uint64_t *to)
{
    size_t starts[257] = {0};
    for (size_t i = 0; i < count; i++)
        starts[(from[i] >> shift & 255) + 1]++;
    for (size_t byte = 1; byte < 256; byte++)
        starts[byte] += starts[byte - 1];
    for (size_t i = 0; i < count; i++)
        to[starts[from[i] >> shift & 255]++] = from[i];
}

/* Every recovery does this again, which is why it is not left to qsort. */
static void index_list(const uint64_t *list, size_t degree, uint64_t *spare, uint64_t *entries)
{
    for (size_t place = 0; place < degree; place++)
        entries[place] = (uint64_t)cv_handle_id(list[place]) << 32 | place;
    for (int shift = 32; shift < 64; shift += 16) {
        sort_by_byte(entries, degree, shift, spare);
        sort_by_byte(spare, degree, shift + 8, entries);
    }
}

static covey_status list_hubs(cv_hubs *hubs, const int64_t *offsets, size_t rows, size_t *longest)
{
    int64_t total = 0;
    for (size_t row = 0; row < rows; row++) {
        int64_t degree = offsets[row + 1] - offsets[row];
        if (degree < CV_HUB_DEGREE || degree > UINT32_MAX)
            continue;
        CV_TRY(CV_PUSH(hubs->firsts, offsets[row]));
        CV_TRY(CV_PUSH(hubs->starts, total));
        total += degree;
        *longest = CV_MAX(*longest, (size_t)degree);
    }
    CV_TRY(CV_PUSH(hubs->starts, total));
    return CV_RESIZE(hubs->entries, (size_t)total);
}

covey_status cv_hubs_index(cv_hubs *hubs, const int64_t *offsets, size_t rows,
                           const uint64_t *neighbors)
{
    size_t longest = 0;
    cv_uint64s spare = {0};
    CV_TRY(list_hubs(hubs, offsets, rows, &longest));
    CV_TRY(CV_RESERVE(spare, longest));
    const int64_t *starts = hubs->starts.data;
    for (size_t hub = 0; hub < hubs->firsts.count; hub++) {
        index_list(neighbors + hubs->firsts.data[hub], (size_t)(starts[hub + 1] - starts[hub]),
                   spare.data, hubs->entries.data + starts[hub]);
        cv_control_report_progress();
    }
    free(spare.data);
    return COVEY_OK;
}

const uint64_t *cv_hubs_find(const cv_hubs *hubs, uint64_t first, size_t *count)
{
    size_t next = cv_count_until(hubs->firsts.data, hubs->firsts.count, (int64_t)first);
    if (next == 0 || hubs->firsts.data[next - 1] != (int64_t)first)
        return NULL;
    *count = (size_t)(hubs->starts.data[next] - hubs->starts.data[next - 1]);
    return hubs->entries.data + hubs->starts.data[next - 1];
}
