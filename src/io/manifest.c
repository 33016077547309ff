#include "io/manifest.h"

covey_status cv_json_write(const char *path, json_t *value)
{
    char *text = value ? json_dumps(value, JSON_INDENT(1) | JSON_REAL_PRECISION(12)) : NULL;
    json_decref(value);
    if (!text)
        return cv_fail(COVEY_ERR_MEMORY, "%s: cannot build the JSON text", path);
    size_t length = strlen(text);
    text[length] = '\n';
    covey_status status = cv_file_replace(path, text, length + 1);
    free(text);
    return status;
}

covey_status cv_json_read(const char *path, json_t **value)
{
    cv_mapping file;
    CV_TRY(cv_mapping_open(path, &file));
    json_error_t error = {.line = 1, .text = "the file is over 256 MiB"};
    json_t *parsed =
        file.bytes <= CV_JSON_MAX_BYTES ? json_loadb(file.data, file.bytes, 0, &error) : NULL;
    cv_mapping_close(&file);
    if (!parsed)
        return cv_fail(COVEY_ERR_INPUT, "%s:%d: damaged JSON: %s", path, error.line, error.text);
    *value = parsed;
    return COVEY_OK;
}

json_t *cv_json_text(const char *text)
{
    json_t *string = json_string(text);
    char *copy = string ? NULL : strdup(text);
    if (!copy)
        return string;
    for (char *at = copy; *at; at++)
        if ((unsigned char)*at >= 0x80)
            *at = '?';
    string = json_string(copy);
    free(copy);
    return string;
}

/* It is taken of the parsed content, so re-indenting or changing the line ends does no harm. */
static covey_status checksum_of(const json_t *manifest, cv_hex *checksum)
{
    char *text = json_dumps(manifest, JSON_COMPACT | JSON_SORT_KEYS | JSON_REAL_PRECISION(12));
    if (!text)
        return cv_fail(COVEY_ERR_MEMORY, "out of memory for a manifest");
    *checksum = cv_hex_of(cv_hash(text, strlen(text)));
    free(text);
    return COVEY_OK;
}

covey_status cv_manifest_write(const char *path, const char *format, int version,
                               const json_t *body)
{
    json_t *manifest = json_pack("{ss si}", "format", format, "version", version);
    cv_hex checksum;
    covey_status status = COVEY_OK;
    if (json_object_update(manifest, (json_t *)body) != 0)
        status = cv_fail(COVEY_ERR_MEMORY, "%s: cannot build the manifest", path);
    CV_THEN(status, checksum_of(manifest, &checksum));
    if (status == COVEY_OK) {
        bool whole = json_object_set_new(manifest, "checksum", json_string(checksum.text)) == 0;
        status = cv_json_write(path, whole ? json_incref(manifest) : NULL);
    }
    json_decref(manifest);
    return status;
}

static covey_status check_manifest(const char *path, const char *format, int version,
                                   json_t *manifest)
{
    const char *found_format;
    const char *found_checksum;
    int found_version;
    if (json_unpack(manifest, "{ss si ss}", "format", &found_format, "version", &found_version,
                    "checksum", &found_checksum) != 0 ||
        strcmp(found_format, format) != 0)
        return cv_fail(COVEY_ERR_INPUT, "%s: damaged, or not a %s manifest", path, format);
    cv_hex stated;
    cv_hex actual;
    snprintf(stated.text, sizeof stated.text, "%s", found_checksum);
    json_object_del(manifest, "checksum");
    CV_TRY(checksum_of(manifest, &actual));
    if (strcmp(stated.text, actual.text) != 0)
        return cv_fail(COVEY_ERR_INPUT, "%s: damaged: the checksum does not match", path);
    if (found_version > version)
        return cv_fail(COVEY_ERR_MISMATCH,
                       "%s: format version %d, but this Covey reads up to %d; upgrade Covey", path,
                       found_version, version);
    return COVEY_OK;
}

covey_status cv_manifest_read(const char *path, const char *format, int version, json_t **body)
{
    json_t *manifest;
    CV_TRY(cv_json_read(path, &manifest));
    covey_status status = check_manifest(path, format, version, manifest);
    if (status == COVEY_OK)
        *body = manifest;
    else
        json_decref(manifest);
    return status;
}
