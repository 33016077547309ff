#include "ingest/parts.h"

#include <ctype.h>
#include <glob.h>
#include <sys/stat.h>

#define MOST_DEPTH 16
#define WILDCARDS "*?["

typedef struct listing {
    cv_parts *parts;
    const char *folder;
    int depth;
} listing;

static covey_status add_path(cv_parts *parts, const char *path, int depth);

static covey_status add_name(void *context, const char *name)
{
    const listing *self = context;
    char path[CV_PATH_MAX];
    bool has_slash = self->folder[strlen(self->folder) - 1] == '/';
    CV_TRY(cv_path(path, "%s%s%s", self->folder, has_slash ? "" : "/", name));
    return add_path(self->parts, path, self->depth + 1);
}

/* Depth 0 is what the user named. Beside the parts, Spark leaves files such as _SUCCESS. */
static covey_status add_path(cv_parts *parts, const char *path, int depth)
{
    struct stat info;
    const char *name = basename(path);
    if (depth && (strcmp(name, "_temporary") == 0 || strcmp(name, "_delta_log") == 0))
        return cv_fail(COVEY_ERR_INPUT, "%s: %s", path,
                       name[1] == 't' ? "the job that writes this folder has not finished"
                                      : "a Delta table keeps old rows too; export it as Parquet");
    if (depth && (name[0] == '.' || (name[0] == '_' && !strchr(name, '='))))
        return COVEY_OK;
    if (stat(path, &info) != 0)
        return cv_fail_errno(COVEY_ERR_INPUT, "%s", path);
    if (S_ISDIR(info.st_mode) && depth > 1 && (!strchr(name, '=') || depth > MOST_DEPTH))
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: among part files, a folder must be named like year=2024, and be at "
                       "most %d deep",
                       path, MOST_DEPTH);
    if (S_ISDIR(info.st_mode))
        return cv_folder_list(path, add_name, &(listing){parts, path, CV_MAX(depth, 1)});
    const char *copy;
    CV_TRY(CV_ARENA_COPY(&parts->arena, copy, path));
    return info.st_size ? CV_PUSH(parts->paths, copy) : COVEY_OK;
}

static covey_status add_matches(const char *pattern, cv_parts *parts)
{
    glob_t found = {0};
    covey_status status = COVEY_OK;
    glob(pattern, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        CV_THEN(status, add_path(parts, found.gl_pathv[i], 1));
    globfree(&found);
    const char *slash = memrchr(pattern, '/', strcspn(pattern, WILDCARDS));
    parts->root_length = slash ? (size_t)(slash - pattern) : 0;
    return status;
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

covey_status cv_parts_list(const char *path, cv_parts *parts)
{
    struct stat info;
    bool exists = stat(path, &info) == 0;
    parts->root_length = strlen(path);
    if (strcmp(path, "-") == 0 || (exists ? !S_ISDIR(info.st_mode) : !strpbrk(path, WILDCARDS)))
        return CV_PUSH(parts->paths, path);
    CV_TRY(exists ? add_path(parts, path, 0) : add_matches(path, parts));
    if (!parts->paths.count)
        return cv_fail(COVEY_ERR_INPUT, "%s: %s", path,
                       exists ? "the folder has no file with data"
                              : "no file with data has this name or matches this pattern");
    qsort(parts->paths.data, parts->paths.count, sizeof *parts->paths.data, by_name);
    for (size_t i = 0, most = 0; i < parts->paths.count; i++) {
        if (stat(parts->paths.data[i], &info) == 0 && (size_t)info.st_size > most) {
            most = (size_t)info.st_size;
            parts->largest = i;
        }
    }
    return COVEY_OK;
}

void cv_parts_free(cv_parts *parts)
{
    free(parts->paths.data);
    cv_arena_free(&parts->arena);
}

/* Spark writes a character such as "/" as %2F. */
static const char *unescape(char *text)
{
    char *to = text;
    for (const char *at = text; *at; at++) {
        bool is_code =
            *at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        *to++ = (char)(is_code ? strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at);
        at += is_code ? 2 : 0;
    }
    *to = '\0';
    return strcmp(text, "__HIVE_DEFAULT_PARTITION__") == 0 ? "" : text;
}

covey_status cv_parts_keys(cv_parts *parts, size_t part, cv_pointers *texts)
{
    char *rest;
    const char *path = parts->paths.data[part];
    CV_TRY(CV_ARENA_COPY(&parts->arena, rest, path + strnlen(path, parts->root_length)));
    for (char *value = strsep(&rest, "/"); rest; value = strsep(&rest, "/")) {
        char *key = strsep(&value, "=");
        if (!value)
            continue;
        CV_TRY(CV_PUSH(*texts, unescape(key)));
        CV_TRY(CV_PUSH(*texts, unescape(value)));
    }
    return COVEY_OK;
}
