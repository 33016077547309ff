/* Files: whole reads and writes, durable replacement, mappings and folders. */
#ifndef CV_BASE_FILE_H
#define CV_BASE_FILE_H

#include "base/memory.h"

#define CV_PATH_MAX 4096

/* Formats into a buffer of CV_PATH_MAX bytes. */
covey_status cv_path(char *path, const char *format, ...) CV_PRINTF(2, 3);
/* The folder that holds `path`, into a buffer of CV_PATH_MAX bytes. */
covey_status cv_path_parent(const char *path, char *parent);
bool cv_path_exists(const char *path);

/* For reading. COVEY_ERR_INPUT if the file is missing. */
covey_status cv_file_open(const char *path, int *fd);

/* Closes it unless it is -1, and sets it to that. */
void cv_close(int *fd);

/* `path` only names the file in errors. */
covey_status cv_write_at(int fd, const char *path, const void *data, size_t bytes, uint64_t offset);
covey_status cv_read_at(int fd, const char *path, void *data, size_t bytes, uint64_t offset);
/* The cv_hash of a whole file. */
covey_status cv_file_checksum(int fd, const char *path, uint64_t *checksum);

/* Adds all of the bytes to a file's end, or none. Errors call the file `shown`. */
covey_status cv_file_append(const char *path, const char *shown, const void *data, size_t bytes);

/* A file that appears under its name whole and synced, or not at all. */
typedef struct cv_new_file {
    int fd;
    uint64_t bytes;
    char path[CV_PATH_MAX];
    char temporary[CV_PATH_MAX];
} cv_new_file;

#define CV_TEMPORARY_MARK ".partial-"

covey_status cv_new_file_open(cv_new_file *file, const char *path);
covey_status cv_new_file_write(cv_new_file *file, const void *data, size_t bytes);
/* Publishes the file if `status` is COVEY_OK, and discards it otherwise. */
covey_status cv_new_file_close(cv_new_file *file, covey_status status);
covey_status cv_file_replace(const char *path, const void *data, size_t bytes);

/* Lets a later folder follow the work on files. Any thread may call the two functions. */
typedef struct cv_file_observer {
    void (*progress)(void); /* after each block that is written or summed, and each sync */
    covey_status (*written)(const cv_new_file *file); /* before the file gets its name */
} cv_file_observer;

/* There is one observer. It must be set before any other thread starts. */
void cv_file_observe(cv_file_observer observer);

/* A read-only view of a whole regular file. It starts zeroed. */
typedef struct cv_mapping {
    const char *data;
    size_t bytes;
} cv_mapping;

/* COVEY_ERR_INPUT if the file is missing or not a regular one, COVEY_ERR_IO if it is unreadable. */
covey_status cv_mapping_open(const char *path, cv_mapping *mapping);
covey_status cv_mapping_open_fd(int fd, const char *path, cv_mapping *mapping);
/* Frees the pages' memory; they are read from the file again when they are next used. */
void cv_mapping_release(const cv_mapping *mapping);
void cv_mapping_close(cv_mapping *mapping);

/* Creates a folder and its missing parents. */
covey_status cv_folder_create(const char *path);
/* How many folders at the end of `path` do not exist. It is 0 where ".." follows a missing one,
 * since the path may then lead back to a folder that does. */
int cv_folders_missing(const char *path);
/* Removes the last `count` folders of `path`, as far as they are empty. */
void cv_folders_undo(const char *path, int count);
covey_status cv_folder_sync(const char *path);
/* NFS remembers which names were missing in a folder. This makes it look again, since another host
 * may have made them meanwhile. */
void cv_folder_refresh(const char *path);
/* Removes a folder and all it holds, as far as it can, and never follows links. */
void cv_folder_remove(const char *path);
/* Calls `visit` with each name in the folder until one call fails. */
covey_status cv_folder_list(const char *path,
                            covey_status (*visit)(void *context, const char *name), void *context);

#endif
