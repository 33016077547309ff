#include "io/safetensors.h"

#include "io/manifest.h"

#define METADATA "__metadata__"

static size_t bytes_of(const cv_tensor *tensor)
{
    return tensor->rows * CV_MAX(tensor->columns, 1) * sizeof(float);
}

/* Starts the checksum with the header, which has no "checksum" yet. */
static covey_status hash_header(const json_t *header, cv_hasher *hash)
{
    char *text = json_dumps(header, JSON_COMPACT | JSON_SORT_KEYS);
    if (!text)
        return cv_fail(COVEY_ERR_MEMORY, "out of memory for a model's header");
    cv_hasher_begin(hash);
    cv_hasher_add(hash, text, strlen(text));
    free(text);
    return COVEY_OK;
}

static covey_status fill_header(json_t *header, const cv_tensor *tensors, size_t count)
{
    json_int_t at = 0;
    int failed = 0;
    for (size_t i = 0; i < count; i++) {
        json_int_t rows = (json_int_t)tensors[i].rows;
        json_int_t columns = (json_int_t)tensors[i].columns;
        json_int_t end = at + (json_int_t)bytes_of(&tensors[i]);
        json_t *shape = columns ? json_pack("[II]", rows, columns) : json_pack("[I]", rows);
        if (tensors[i].is_stacked)
            failed |= json_array_insert_new(shape, 0, json_integer(1));
        failed |= json_object_set_new(
            header, tensors[i].name,
            json_pack("{ss so s[II]}", "dtype", "F32", "shape", shape, "data_offsets", at, end));
        at = end;
    }
    return failed ? cv_fail(COVEY_ERR_MEMORY, "out of memory for a model's header") : COVEY_OK;
}

covey_status cv_safetensors_write_header(const json_t *header, cv_new_file *file)
{
    char *text = header ? json_dumps(header, JSON_COMPACT) : NULL;
    if (!text)
        return cv_fail(COVEY_ERR_MEMORY, "out of memory for a model's header");
    size_t length = strlen(text);
    uint64_t padded = (length + 7) / 8 * 8;
    file->bytes = 0;
    covey_status status = cv_new_file_write(file, &padded, sizeof padded);
    CV_THEN(status, cv_new_file_write(file, text, length));
    CV_THEN(status, cv_new_file_write(file, "       ", padded - length));
    free(text);
    return status;
}

/* The checksum so far has the length of the final one, so the end can write the header again. */
static covey_status write_header(cv_safetensors_writer *writer)
{
    json_t *checksum = json_string(cv_hex_of(cv_hasher_value(&writer->hash)).text);
    bool whole =
        json_object_set_new(json_object_get(writer->header, METADATA), "checksum", checksum) == 0;
    return cv_safetensors_write_header(whole ? writer->header : NULL, &writer->file);
}

covey_status cv_safetensors_begin(cv_safetensors_writer *writer, const char *path,
                                  const json_t *metadata, const cv_tensor *tensors, size_t count)
{
    CV_TRY(cv_new_file_open(&writer->file, path));
    writer->header = json_pack("{so}", METADATA, json_deep_copy(metadata));
    covey_status status = fill_header(writer->header, tensors, count);
    CV_THEN(status, hash_header(writer->header, &writer->hash));
    CV_THEN(status, write_header(writer));
    for (size_t i = 0; i < count && tensors[i].values; i++)
        CV_THEN(status, cv_safetensors_append(writer, tensors[i].values, bytes_of(&tensors[i])));
    return status == COVEY_OK ? COVEY_OK : cv_safetensors_end(writer, status);
}

covey_status cv_safetensors_append(cv_safetensors_writer *writer, const void *values, size_t bytes)
{
    cv_hasher_add(&writer->hash, values, bytes);
    return cv_new_file_write(&writer->file, values, bytes);
}

covey_status cv_safetensors_end(cv_safetensors_writer *writer, covey_status status)
{
    CV_THEN(status, write_header(writer));
    json_decref(writer->header);
    return cv_new_file_close(&writer->file, status);
}

covey_status cv_safetensors_write(const char *path, const json_t *metadata,
                                  const cv_tensor *tensors, size_t count)
{
    cv_safetensors_writer writer;
    CV_TRY(cv_safetensors_begin(&writer, path, metadata, tensors, count));
    return cv_safetensors_end(&writer, COVEY_OK);
}

covey_status cv_safetensors_open(const char *path, cv_safetensors *reader)
{
    reader->path = path;
    CV_TRY(cv_mapping_open(path, &reader->file));
    uint64_t length = UINT64_MAX;
    if (reader->file.bytes >= sizeof length)
        memcpy(&length, reader->file.data, sizeof length);
    if (length > CV_JSON_MAX_BYTES || length > reader->file.bytes - sizeof length)
        return cv_fail(COVEY_ERR_INPUT, "%s: truncated, or not a safetensors file", path);
    const char *text = reader->file.data + sizeof length;
    reader->values =
        (cv_mapping){.data = text + length, .bytes = reader->file.bytes - sizeof length - length};
    reader->header = json_loadb(text, length, 0, NULL);
    reader->metadata = json_object_get(reader->header, METADATA);
    const char *checksum = json_string_value(json_object_get(reader->metadata, "checksum"));
    if (!checksum)
        return cv_fail(COVEY_ERR_INPUT, "%s: damaged, or not written by Covey", path);

    cv_hex stated;
    cv_hasher hash;
    snprintf(stated.text, sizeof stated.text, "%s", checksum);
    json_object_del(reader->metadata, "checksum");
    CV_TRY(hash_header(reader->header, &hash));
    cv_hasher_add(&hash, reader->values.data, reader->values.bytes);
    if (strcmp(stated.text, cv_hex_of(cv_hasher_value(&hash)).text) != 0)
        return cv_fail(COVEY_ERR_INPUT, "%s: damaged or truncated: the checksum does not match",
                       path);
    return COVEY_OK;
}

void cv_safetensors_close(cv_safetensors *reader)
{
    json_decref(reader->header);
    cv_mapping_close(&reader->file);
    *reader = (cv_safetensors){0};
}

const char *cv_safetensors_text(const cv_safetensors *reader, const char *name)
{
    return cv_json_get_text(reader->metadata, name);
}

covey_status cv_safetensors_check_format(const cv_safetensors *reader, const char *format,
                                         const char *version)
{
    const char *found_format = cv_safetensors_text(reader, "covey_format");
    const char *found_version = cv_safetensors_text(reader, "covey_version");
    if (strcmp(found_format, format) == 0 && strcmp(found_version, version) == 0)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_MISMATCH,
                   "%s: a \"%s\" model of version %s, but this Covey reads \"%s\" of version %s; "
                   "upgrade Covey",
                   reader->path, found_format, found_version, format, version);
}

covey_status cv_safetensors_find(const cv_safetensors *reader, cv_tensor *tensor)
{
    const char *dtype;
    json_t *shape;
    json_int_t start;
    json_int_t end;
    if (json_unpack(json_object_get(reader->header, tensor->name), "{ss so s[II]}", "dtype", &dtype,
                    "shape", &shape, "data_offsets", &start, &end) != 0)
        return cv_fail(COVEY_ERR_INPUT, "%s: there is no tensor %s", reader->path, tensor->name);
    size_t first = tensor->is_stacked;
    tensor->rows = (size_t)json_integer_value(json_array_get(shape, first));
    tensor->columns = (size_t)json_integer_value(json_array_get(shape, first + 1));
    if (strcmp(dtype, "F32") != 0 || json_array_size(shape) > first + 2 ||
        tensor->rows > INT32_MAX || tensor->columns > INT32_MAX || start < 0 || end < start ||
        (size_t)end > reader->values.bytes || (size_t)(end - start) != bytes_of(tensor))
        return cv_fail(COVEY_ERR_INPUT, "%s: tensor %s is malformed", reader->path, tensor->name);
    tensor->values = reader->values.data + start;
    return COVEY_OK;
}

covey_status cv_safetensors_expect(const cv_safetensors *reader, cv_tensor *tensor)
{
    cv_tensor wanted = *tensor;
    CV_TRY(cv_safetensors_find(reader, tensor));
    if (tensor->rows != wanted.rows || tensor->columns != wanted.columns)
        return cv_fail(COVEY_ERR_INPUT, "%s: tensor %s has the wrong shape", reader->path,
                       tensor->name);
    return COVEY_OK;
}

void cv_tensor_transpose(const void *from, size_t rows, size_t columns, float *to)
{
    for (size_t r = 0; r < rows; r++)
        for (size_t c = 0; c < columns; c++)
            memcpy(&to[c * rows + r], (const char *)from + (r * columns + c) * sizeof *to,
                   sizeof *to);
}
