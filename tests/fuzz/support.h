/* What the fuzz targets share. Each runs in a working folder of its own, which run.sh fills. */
#ifndef CV_TESTS_FUZZ_SUPPORT_H
#define CV_TESTS_FUZZ_SUPPORT_H

#include "base/file.h"

#include <covey/covey.h>
#include <jansson.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Ends the process unless the status is COVEY_OK. */
void fuzz_require(covey_status status);
/* A failure must say why. Returns whether there was none. */
bool fuzz_accepts(covey_status status);
void fuzz_write(const char *path, const void *data, size_t bytes);
covey_group *fuzz_group(void);

/* Stored files carry checksums, which random bytes would never pass. So their targets take the
 * input as edits to a sound file, and then give that a new checksum. */
typedef struct fuzz_edit {
    uint16_t place;
    uint8_t kind;
    uint8_t shift;
    int64_t value;
} fuzz_edit;

/* Takes the next edit off the input. */
bool fuzz_next_edit(const uint8_t **data, size_t *size, fuzz_edit *edit);
/* Changes, removes or repeats one of the values inside `root`. */
void fuzz_edit_json(json_t *root, fuzz_edit edit);
/* Overwrites some of them, or cuts them short. */
void fuzz_edit_bytes(cv_bytes *bytes, fuzz_edit edit);

#endif
