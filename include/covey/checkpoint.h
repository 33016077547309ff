/* The checkpoint store: a folder of the last few saved states, written in the background.
 *
 * A checkpoint is a step number and named byte strings, so any number of workers can load it. No
 * call here is collective. */
#ifndef COVEY_CHECKPOINT_H
#define COVEY_CHECKPOINT_H

#include <covey/status.h>

typedef struct covey_store covey_store;

/* Something a checkpoint is only valid for, such as a learning rate or a checksum of the data.
 * Together the settings are the checkpoint's fingerprint. */
typedef struct covey_setting {
    const char *name;
    const char *value;
} covey_setting;

typedef struct covey_item {
    const char *name;
    void *data;
    size_t bytes;
} covey_item;

typedef struct covey_store_options {
    size_t size;
    const covey_setting *settings; /* copied; names and values are UTF-8 */
    size_t setting_count;
    int keep; /* how many checkpoints stay, at least 1 */
    /* Optional: told of each failed write, and of each damaged checkpoint that a load passes. */
    covey_warn_fn *warn;
    /* Optional: called on the background thread once a checkpoint is durable. */
    void (*saved)(void *context, int64_t step);
    void *context;
} covey_store_options;

#define COVEY_STORE_OPTIONS_INIT                                                                   \
    {                                                                                              \
        sizeof(covey_store_options), NULL, 0, 3, NULL, NULL, NULL                                  \
    }

/* Touches no file; the first save creates the folder. `options` may be NULL. */
COVEY_API covey_status covey_store_open(const char *folder, const covey_store_options *options,
                                        covey_store **store);
/* Lets the write under way end, and drops one that has not begun. */
COVEY_API void covey_store_close(covey_store *store);

/* Copies the items and returns. If the disk falls behind, a checkpoint whose write has not begun
 * gives way to the newer one. */
COVEY_API covey_status covey_store_save(covey_store *store, int64_t step, const covey_item *items,
                                        size_t count);

/* Waits for every save so far. Fails with the last write's error, or with COVEY_ERR_IO once
 * `seconds` have passed. Earlier checkpoints are unharmed either way. */
COVEY_API covey_status covey_store_wait(covey_store *store, double seconds);

/* Fills the items from the newest sound checkpoint and sets `step`, or sets it to -1 and leaves the
 * items alone if there is none. Fails with COVEY_ERR_MISMATCH, naming what differs, if that
 * checkpoint has other settings, lacks an item or holds it in another size. */
COVEY_API covey_status covey_store_load(covey_store *store, const covey_item *items, size_t count,
                                        int64_t *step);

#endif
