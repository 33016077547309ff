#include "train/data/rows.h"

static covey_status path_of(char *path, const char *folder, const char *name, int array)
{
    static const char *const endings[] = {"starts", "entries", "labels", "weights", "groups"};
    return cv_path(path, "%s/%s.%s", folder, name, endings[array]);
}

covey_status cv_rows_create(const char *folder, const char *name, cv_rows *rows)
{
    for (int array = 0; array < CV_ROW_ARRAYS; array++) {
        char path[CV_PATH_MAX];
        if (name)
            CV_TRY(path_of(path, folder, name, array));
        CV_TRY(name ? cv_scratch_create_named(path, &rows->files[array])
                    : cv_scratch_create(folder, &rows->files[array]));
    }
    return cv_rows_append(rows, CV_ROW_STARTS, &(uint64_t){0}, sizeof(uint64_t));
}

covey_status cv_rows_append(cv_rows *rows, cv_rows_array array, const void *values, size_t bytes)
{
    rows->bytes[array] += bytes;
    return cv_scratch_append(rows->files[array], values, bytes);
}

covey_status cv_rows_add(cv_rows *rows, const cv_row_nonzero *nonzeros, size_t count)
{
    CV_TRY(cv_rows_append(rows, CV_ROW_NONZEROS, nonzeros, count * sizeof *nonzeros));
    uint64_t end = rows->bytes[CV_ROW_NONZEROS] / sizeof *nonzeros;
    rows->count++;
    return cv_rows_append(rows, CV_ROW_STARTS, &end, sizeof end);
}

static void point_at(cv_rows *rows, const void *const *arrays)
{
    rows->count = rows->bytes[CV_ROW_STARTS] / sizeof *rows->starts - 1;
    rows->starts = arrays[CV_ROW_STARTS];
    static const cv_row_nonzero no_nonzeros;
    rows->nonzeros = rows->bytes[CV_ROW_NONZEROS] ? arrays[CV_ROW_NONZEROS] : &no_nonzeros;
    rows->labels = rows->bytes[CV_ROW_LABELS] ? arrays[CV_ROW_LABELS] : NULL;
    rows->weights = rows->bytes[CV_ROW_WEIGHTS] ? arrays[CV_ROW_WEIGHTS] : NULL;
    rows->groups = rows->bytes[CV_ROW_GROUPS] ? arrays[CV_ROW_GROUPS] : NULL;
}

covey_status cv_rows_seal(cv_rows *rows)
{
    const void *arrays[CV_ROW_ARRAYS];
    for (int array = 0; array < CV_ROW_ARRAYS; array++)
        CV_TRY(cv_scratch_map(rows->files[array], &arrays[array]));
    point_at(rows, arrays);
    return COVEY_OK;
}

covey_status cv_rows_open(const char *folder, const char *name, cv_rows *rows)
{
    const void *arrays[CV_ROW_ARRAYS];
    char path[CV_PATH_MAX];
    for (int array = 0; array < CV_ROW_ARRAYS; array++) {
        CV_TRY(path_of(path, folder, name, array));
        CV_TRY(cv_mapping_open(path, &rows->mappings[array]));
        arrays[array] = rows->mappings[array].data;
        rows->bytes[array] = rows->mappings[array].bytes;
    }
    point_at(rows, arrays);
    bool whole = rows->bytes[CV_ROW_STARTS] >= sizeof *rows->starts &&
                 rows->starts[rows->count] * sizeof *rows->nonzeros == rows->bytes[CV_ROW_NONZEROS];
    for (int array = CV_ROW_LABELS; array < CV_ROW_ARRAYS; array++)
        whole &= rows->bytes[array] == 0 || rows->bytes[array] == rows->count * sizeof(float);
    return whole
               ? COVEY_OK
               : cv_fail(COVEY_ERR_IO, "%s: the files have changed; run the command again", folder);
}

void cv_rows_close(cv_rows *rows)
{
    for (int array = 0; array < CV_ROW_ARRAYS; array++) {
        cv_scratch_destroy(rows->files[array]);
        cv_mapping_close(&rows->mappings[array]);
    }
    *rows = (cv_rows){0};
}

uint64_t cv_rows_checksum(const cv_rows *rows)
{
    const void *arrays[] = {rows->starts, rows->nonzeros, rows->labels, rows->weights,
                            rows->groups};
    uint64_t checksum = 0;
    for (int array = 0; array < CV_ROW_ARRAYS; array++)
        checksum = cv_draw(checksum, cv_hash(arrays[array], rows->bytes[array]));
    return checksum;
}
