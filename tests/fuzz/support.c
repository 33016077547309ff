#include "support.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define EDIT_BYTES 12

void fuzz_require(covey_status status)
{
    if (status == COVEY_OK)
        return;
    fprintf(stderr, "%s\n", covey_last_error());
    abort();
}

bool fuzz_accepts(covey_status status)
{
    if (status != COVEY_OK && !covey_last_error()[0])
        abort();
    cv_set_error("%s", "");
    return status == COVEY_OK;
}

void fuzz_write(const char *path, const void *data, size_t bytes)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    fuzz_require(cv_write_at(fd, path, data, bytes, 0));
    close(fd);
}

covey_group *fuzz_group(void)
{
    static covey_group *group;
    covey_group_options options = COVEY_GROUP_OPTIONS_INIT;
    options.threads = 1;
    if (!group)
        fuzz_require(covey_group_create(&options, &group));
    return group;
}

bool fuzz_next_edit(const uint8_t **data, size_t *size, fuzz_edit *edit)
{
    if (*size < EDIT_BYTES)
        return false;
    *edit = (fuzz_edit){(uint16_t)((*data)[0] | (*data)[1] << 8), (*data)[2], (*data)[3] % 64};
    memcpy(&edit->value, *data + 4, sizeof edit->value);
    *data += EDIT_BYTES;
    *size -= EDIT_BYTES;
    return true;
}

typedef struct slot {
    json_t *parent;
    const char *key; /* NULL in an array */
    size_t index;
    json_t *value;
} slot;

typedef CV_VECTOR(slot) slot_list;

static void list_children(json_t *parent, slot_list *slots)
{
    const char *key;
    json_t *value;
    json_object_foreach(parent, key, value)
    {
        fuzz_require(CV_PUSH(*slots, ((slot){parent, key, 0, value})));
    }
    for (size_t i = 0; i < json_array_size(parent); i++)
        fuzz_require(CV_PUSH(*slots, ((slot){parent, NULL, i, json_array_get(parent, i)})));
}

/* NULL removes the value. */
static json_t *replacement(const slot *at, const slot *other, fuzz_edit edit)
{
    int64_t number = edit.value >> edit.shift;
    const char *text = json_string_value(at->value);
    switch (edit.kind % 8) {
    case 0:
        return NULL;
    case 1:
        return json_deep_copy(other->value);
    case 2:
        return json_boolean(!json_is_true(at->value));
    case 3:
        return text ? json_stringn(text, (uint64_t)number % (strlen(text) + 1)) : json_array();
    case 4:
        return json_sprintf("%" PRId64, number);
    case 5:
        return json_integer(json_integer_value(at->value) % (INT64_MAX / 2) + number % 3);
    default:
        return json_integer(number);
    }
}

void fuzz_edit_json(json_t *root, fuzz_edit edit)
{
    slot_list slots = {0};
    list_children(root, &slots);
    for (size_t i = 0; i < slots.count; i++)
        list_children(slots.data[i].value, &slots);
    if (slots.count) {
        slot at = slots.data[edit.place % slots.count];
        json_t *value = replacement(&at, &slots.data[(uint64_t)edit.value % slots.count], edit);
        if (at.key)
            value ? json_object_set_new(at.parent, at.key, value)
                  : json_object_del(at.parent, at.key);
        else if (value && edit.kind & 8)
            json_array_insert_new(at.parent, at.index, value);
        else
            value ? json_array_set_new(at.parent, at.index, value)
                  : json_array_remove(at.parent, at.index);
    }
    free(slots.data);
}

void fuzz_edit_bytes(cv_bytes *bytes, fuzz_edit edit)
{
    int64_t number = edit.value >> edit.shift;
    if (bytes->count == 0)
        return;
    size_t at = edit.place % bytes->count;
    if (edit.kind % 4 == 0)
        bytes->count = at;
    else
        memcpy(bytes->data + at, &number, CV_MIN(bytes->count - at, edit.kind % 4 == 1 ? 1 : 8));
}
