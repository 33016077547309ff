#include "graph/write/placement.h"

covey_status cv_placement_make(cv_arena *arena, size_t count, int parts, const uint16_t *part_of,
                               cv_placement *placement)
{
    *placement = (cv_placement){.count = count, .parts = parts, .part_bits = cv_part_bits(parts)};
    CV_TRY(CV_ARENA_NEW(arena, placement->places, count));
    CV_TRY(CV_ARENA_NEW(arena, placement->ids, count));
    CV_TRY(CV_ARENA_NEW(arena, placement->starts, (size_t)parts + 1));
    size_t *starts = placement->starts;
    for (size_t id = 0; id < count; id++) {
        size_t part = part_of ? part_of[id] : id % (size_t)parts;
        size_t place = starts[part + 1]++ << placement->part_bits | part;
        if (place > UINT32_MAX)
            return cv_fail(COVEY_ERR_ARGUMENT, "with %d parts, a part holds at most %zu nodes",
                           parts, place >> placement->part_bits);
        placement->places[id] = (uint32_t)place;
    }
    for (int part = 0; part < parts; part++)
        starts[part + 1] += starts[part];
    for (uint32_t id = 0; id < count; id++)
        placement->ids[cv_placement_position(placement, id)] = id;
    return COVEY_OK;
}

const void *cv_row_of_array(const void *context, uint64_t id, size_t row_bytes)
{
    return (const char *)context + id * row_bytes;
}

covey_status cv_placement_write_rows(const cv_placement *placement, cv_staging *staging,
                                     const cv_array_kind *kind, cv_row_fn *row, const void *context)
{
    for (int part = 0; part < placement->parts; part++) {
        cv_array_file *file = NULL;
        covey_status status = cv_array_file_open(staging, kind, part, &file);
        for (size_t at = placement->starts[part];
             status == COVEY_OK && at < placement->starts[part + 1]; at++)
            status =
                cv_array_file_append(file, row(context, placement->ids[at], cv_row_bytes(kind)), 1);
        CV_TRY(cv_array_file_close(file, status));
    }
    return COVEY_OK;
}

covey_status cv_placement_write(const cv_placement *placement, cv_staging *staging, int type)
{
    cv_array_kind ids = cv_node_array_kind(type, CV_NODE_IDS, 0);
    cv_array_kind places = cv_node_array_kind(type, CV_PLACES, 0);
    for (int part = 0; part < placement->parts; part++)
        CV_TRY(cv_array_write(staging, &ids, part, placement->ids + placement->starts[part],
                              placement->starts[part + 1] - placement->starts[part]));
    return cv_array_write(staging, &places, CV_NO_PART, placement->places, placement->count);
}

covey_status cv_edge_rows_write(cv_staging *staging, const cv_array_kind *kind, int parts,
                                uint64_t ids, cv_row_fn *row, const void *context)
{
    for (int part = 0; part < parts; part++) {
        cv_array_file *file = NULL;
        covey_status status = cv_array_file_open(staging, kind, part, &file);
        for (uint64_t id = (uint64_t)part; status == COVEY_OK && id < ids; id += (uint64_t)parts)
            status = cv_array_file_append(file, row(context, id, cv_row_bytes(kind)), 1);
        CV_TRY(cv_array_file_close(file, status));
    }
    return COVEY_OK;
}
