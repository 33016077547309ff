#include "ingest/source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#define BLOCK_BYTES ((size_t)1 << 17)

typedef struct cv_zstd {
    ZSTD_DStream *stream;
    ZSTD_inBuffer in;
    bool is_in_frame;
    char block[BLOCK_BYTES];
} cv_zstd;

/* zlib passes on as it is whatever is not gzip. */
static covey_status read_file(cv_source *source, void *data, size_t bytes, size_t *got)
{
    *got = gzfread(data, 1, bytes, source->file);
    int code = Z_OK;
    if (*got < bytes)
        gzerror(source->file, &code);
    if (code == Z_ERRNO)
        return cv_fail_errno(COVEY_ERR_INPUT, "%s: cannot read", source->path);
    if (code != Z_OK)
        return cv_fail(COVEY_ERR_INPUT, "%s: the gzip data is %s; copy the file again",
                       source->path, code == Z_BUF_ERROR ? "truncated" : "damaged");
    return COVEY_OK;
}

static covey_status read_zstd(cv_source *source, void *data, size_t bytes, size_t *got)
{
    cv_zstd *zstd = source->zstd;
    ZSTD_outBuffer out = {.dst = data, .size = bytes};
    while (out.pos < bytes) {
        if (zstd->in.pos == zstd->in.size) {
            CV_TRY(read_file(source, zstd->block, BLOCK_BYTES, &zstd->in.size));
            zstd->in.pos = 0;
        }
        if (zstd->in.size == 0 && !zstd->is_in_frame)
            break;
        size_t before = out.pos;
        size_t left = ZSTD_decompressStream(zstd->stream, &out, &zstd->in);
        if (ZSTD_isError(left) || (zstd->in.size == 0 && out.pos == before))
            return cv_fail(COVEY_ERR_INPUT, "%s: cannot unpack the zstd data: %s", source->path,
                           ZSTD_isError(left) ? ZSTD_getErrorName(left) : "it is truncated");
        zstd->is_in_frame = left > 0;
    }
    *got = out.pos;
    return COVEY_OK;
}

static covey_status begin_zstd(cv_source *source)
{
    CV_TRY(CV_NEW(source->zstd, 1));
    cv_zstd *zstd = source->zstd;
    zstd->in = (ZSTD_inBuffer){memcpy(zstd->block, source->start, source->peeked), source->peeked};
    zstd->stream = ZSTD_createDStream();
    memset(source->start, 0, sizeof source->start);
    return zstd->stream ? read_zstd(source, source->start, sizeof source->start, &source->peeked)
                        : cv_fail(COVEY_ERR_MEMORY, "out of memory");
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
        {0, "\x89HDF", "an HDF5 file; save it as Parquet, CSV or .npy"},
        {0, "ARROW1", "an Arrow or Feather file; save it as Parquet"},
        {4, "1AY&SY", "compressed with bzip2; unpack it, or use gzip or zstd"},
        {0, "\xfd\x37zXZ", "compressed with xz; unpack it, or use gzip or zstd"},
    };
    for (size_t i = 0; i < CV_COUNT(foreign); i++)
        if (memcmp(source->start + foreign[i].at, foreign[i].magic, strlen(foreign[i].magic)) == 0)
            return cv_fail(COVEY_ERR_INPUT, "%s: the file is %s", source->path, foreign[i].advice);
    return COVEY_OK;
}

covey_status cv_source_open(const char *path, cv_source *source)
{
    static bool has_read_input;
    bool is_input = strcmp(path, "-") == 0;
    if (is_input && has_read_input)
        return cv_fail(COVEY_ERR_ARGUMENT, "- is standard input, which can be read only once");
    has_read_input |= is_input;
    source->path = is_input ? "standard input" : path;
    source->fd = is_input ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    source->file = source->fd < 0 ? NULL : gzdopen(source->fd, "rb");
    if (!source->file)
        return cv_fail_errno(COVEY_ERR_INPUT, "%s", source->path);
    gzbuffer(source->file, BLOCK_BYTES / 2);
    CV_TRY(read_file(source, source->start, sizeof source->start, &source->peeked));
    uint32_t magic;
    memcpy(&magic, source->start, sizeof magic);
    if (magic == ZSTD_MAGICNUMBER || magic == ZSTD_MAGIC_SKIPPABLE_START)
        CV_TRY(begin_zstd(source));
    return check_kind(source);
}

void cv_source_close(cv_source *source)
{
    gzclose(source->file);
    if (source->zstd)
        ZSTD_freeDStream(source->zstd->stream);
    free(source->zstd);
    cv_scratch_destroy(source->copy);
    *source = (cv_source){0};
}

covey_status cv_source_read(cv_source *source, void *data, size_t bytes, size_t *got)
{
    size_t early = CV_MIN(bytes, source->peeked - source->served);
    memcpy(data, source->start + source->served, early);
    source->served += early;
    size_t late = 0;
    CV_TRY(
        (source->zstd ? read_zstd : read_file)(source, (char *)data + early, bytes - early, &late));
    *got = early + late;
    return COVEY_OK;
}

covey_status cv_source_whole(cv_source *source, const char *folder, int *fd)
{
    struct stat info;
    char block[BLOCK_BYTES / 2];
    *fd = source->fd;
    if (!source->zstd && gzdirect(source->file) && fstat(*fd, &info) == 0 && S_ISREG(info.st_mode))
        return COVEY_OK;
    CV_TRY(cv_scratch_create(folder, &source->copy));
    for (size_t got = 1; got;) {
        CV_TRY(cv_source_read(source, block, sizeof block, &got));
        CV_TRY(cv_scratch_append(source->copy, block, got));
    }
    *fd = cv_scratch_fd(source->copy);
    return cv_scratch_flush(source->copy);
}
