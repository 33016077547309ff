#include "io/source.h"

#include <errno.h>
#include <zlib.h>

static covey_status read_file(cv_source *source, void *data, size_t bytes, size_t *got)
{
    *got = gzfread(data, 1, bytes, source->file);
    int code = Z_OK;
    if (*got < bytes)
        gzerror(source->file, &code);
    if (code == Z_ERRNO && errno == EISDIR)
        return cv_fail(COVEY_ERR_INPUT, "%s: is a folder; name a file in it", source->path);
    if (code == Z_ERRNO)
        return cv_fail_errno(COVEY_ERR_INPUT, "%s: cannot read", source->path);
    if (code != Z_OK)
        return cv_fail(COVEY_ERR_INPUT, "%s: the gzip data is %s; copy the file again",
                       source->path, code == Z_BUF_ERROR ? "truncated" : "damaged");
    return COVEY_OK;
}

static covey_status check_kind(const cv_source *source)
{
    static const struct {
        size_t at;
        const char *magic;
        const char *advice;
    } foreign[] = {
        {0, "PK\3\4", "a zip archive, .npz or spreadsheet; unpack it, or save it as CSV"},
        {0, "\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV"},
        {0, "\x1f\x8b", "truncated gzip, or gzipped twice"},
        {0, "%%MatrixMarket",
         "in Matrix Market format; delete its lines up to and including the one of sizes"},
        {0, "PAR1\x15", "a Parquet file; save it as CSV"},
        {0, "\x89HDF", "an HDF5 file; save it as CSV or .npy"},
        {4, "1AY&SY", "compressed with bzip2; unpack it, or use gzip"},
        {0, "\xfd\x37zXZ", "compressed with xz; unpack it, or use gzip"},
        {0, "\x28\xb5\x2f\xfd", "compressed with zstd; unpack it, or use gzip"},
    };
    if (source->peeked == 0)
        return cv_fail(COVEY_ERR_INPUT, "%s: the file is empty", source->path);
    for (size_t i = 0; i < CV_COUNT(foreign); i++)
        if (memcmp(source->start + foreign[i].at, foreign[i].magic, strlen(foreign[i].magic)) == 0)
            return cv_fail(COVEY_ERR_INPUT, "%s: the file is %s", source->path, foreign[i].advice);
    return COVEY_OK;
}

covey_status cv_source_open(const char *path, cv_source *source)
{
    *source = (cv_source){0};
    CV_TRY(cv_path(source->path, "%s", path));
    source->file = gzopen(path, "rbe");
    if (!source->file)
        return cv_fail_errno(COVEY_ERR_INPUT, "%s", path);
    gzbuffer(source->file, 1 << 17);
    covey_status status = read_file(source, source->start, sizeof source->start, &source->peeked);
    CV_THEN(status, check_kind(source));
    if (status != COVEY_OK)
        cv_source_close(source);
    return status;
}

void cv_source_close(cv_source *source)
{
    gzclose(source->file);
}

covey_status cv_source_read(cv_source *source, void *data, size_t bytes, size_t *got)
{
    size_t early = CV_MIN(bytes, source->peeked - source->served);
    memcpy(data, source->start + source->served, early);
    source->served += early;
    size_t late = 0;
    if (early < bytes)
        CV_TRY(read_file(source, (char *)data + early, bytes - early, &late));
    *got = early + late;
    return COVEY_OK;
}
