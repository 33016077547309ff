/* The files of a checkpoint folder; docs/reference/formats.md describes them. */
#ifndef CV_CHECKPOINT_FOLDER_H
#define CV_CHECKPOINT_FOLDER_H

#include "base/base.h"

#include <covey/checkpoint.h>
#include <jansson.h>

/* As an item's size: its data is a cv_bytes, which a load gives the stored size. */
#define CV_ITEM_GROWS SIZE_MAX

typedef enum cv_snapshot_job {
    CV_WRITE_ALL,
    CV_WRITE_DATA,      /* only the data, since the manifest has to wait for pieces */
    CV_WRITE_MANIFEST,  /* only the manifest, for the data that has `checksum` */
    CV_WRITE_IF_MISSING /* unless another worker has saved this step; it prunes nothing */
} cv_snapshot_job;

/* A checkpoint in memory: the items' bytes end to end, and a list of {name, bytes}. */
typedef struct cv_snapshot {
    cv_snapshot_job job;
    int64_t step;
    json_t *items;
    json_t *pieces; /* may be NULL; see store.h */
    cv_bytes data;
    cv_mapping borrowed; /* the last item's bytes, where those were not copied to `data` */
    bool owns_borrowed;  /* the state has no more use for them, so they are freed here */
    cv_hex checksum;     /* set once the data is on disk */
} cv_snapshot;

/* Writes the data, then the manifest that makes it visible, then removes what `keep` outdates.
 * Processes that do so in one folder take turns if they can. It calls `give_back` once it has read
 * the borrowed bytes, before it waits for the disk. */
covey_status cv_checkpoint_write(const char *folder, json_t *settings, cv_snapshot *snapshot,
                                 int keep, void (*give_back)(void *context), void *context);

/* Removes every piece that no manifest lists, as far as it can. No checkpoint may be under way. */
void cv_checkpoint_sweep(const char *folder);

/* The steps that have a manifest, newest first. */
covey_status cv_checkpoint_list(const char *folder, cv_int64s *steps);

/* The settings in the newest manifest that can be read, or NULL. The caller owns them. */
json_t *cv_checkpoint_settings(const char *folder);

/* Deletes the manifests of later steps; the next checkpoint's writer removes their data. */
covey_status cv_checkpoint_discard_after(const char *folder, int64_t step);

/* Fails with COVEY_ERR_MISMATCH, naming what differs between two objects of strings. */
covey_status cv_settings_compare(const char *folder, json_t *stored, json_t *given);

/* COVEY_ERR_INPUT means that this checkpoint is damaged. The items change only on success. */
covey_status cv_checkpoint_read(const char *folder, int64_t step, json_t *settings,
                                const covey_item *items, size_t count, json_t **pieces);

#endif
