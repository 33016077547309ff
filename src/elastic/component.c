/* The layers in which components list their pieces. */
#include "elastic/component.h"

#include "base/base.h"

covey_status cv_layer_gather(covey_group *group, const cv_piece_writer *writer, json_t **layer)
{
    uint64_t mine[] = {writer->has_file, writer->checksum};
    uint64_t(*all)[2];
    CV_TRY(CV_NEW(all, (size_t)covey_group_workers(group)));
    covey_status status = covey_group_allgather(group, mine, sizeof mine, all);
    json_t *files = json_array();
    int failed = 0;
    for (int w = 0; status == COVEY_OK && w < covey_group_workers(group); w++)
        if (all[w][0])
            failed |= json_array_append_new(files, json_string(cv_hex_of(all[w][1]).text));
    free(all);
    json_t *made = json_pack("{sI so}", "step", (json_int_t)writer->step, "files", files);
    if (status == COVEY_OK && (failed || !made))
        status = cv_fail(COVEY_ERR_MEMORY, "out of memory for a manifest");
    if (status == COVEY_OK)
        *layer = made;
    else
        json_decref(made);
    return status;
}

static const char *checksum_of(const json_t *layer, size_t file)
{
    const char *checksum = json_string_value(json_array_get(json_object_get(layer, "files"), file));
    return checksum ? checksum : "";
}

covey_status cv_layer_path(char *path, const char *folder, const json_t *layer, size_t file)
{
    return cv_piece_path(path, folder, json_integer_value(json_object_get(layer, "step")),
                         checksum_of(layer, file));
}

covey_status cv_layer_open(const char *folder, const json_t *layer, size_t file, cv_mapping *piece)
{
    char path[CV_PATH_MAX];
    CV_TRY(cv_layer_path(path, folder, layer, file));
    return cv_checked_open(path, checksum_of(layer, file), piece);
}
