/* The checkpoint reader: a manifest, its data, and the pieces of a table and of a booster. */
#include "support.h"

#include "base/hash.h"
#include "io/manifest.h"

#define FOLDER "run/checkpoints"
#define MANIFEST FOLDER "/step-000000000001.json"
#define FORMAT "covey-checkpoint"
#define FILES 4

static covey_status take_step(covey_sampler *sampler, covey_table *table, covey_booster *booster,
                              const covey_matrix *matrix)
{
    int64_t ids[4];
    size_t count;
    CV_TRY(covey_sampler_share(sampler, 4, 0, 1, ids, &count));
    covey_sampler_advance(sampler, 4);
    CV_TRY(covey_table_update(table, (covey_ids){COVEY_INT64, count, ids}, (const float[8]){1, 2},
                              0.1));
    return covey_booster_next_steps(booster, matrix, &(covey_evaluation){"train", matrix}, 1, 2);
}

static covey_status do_nothing(covey_state *state, void *context)
{
    return COVEY_OK;
}

/* Resumes, and takes a step. Returns the step that it resumed from, or -1. */
static int64_t run(bool saves)
{
    static const float values[] = {0, 1, 2, 3};
    covey_group *group = fuzz_group();
    covey_state_options options = COVEY_STATE_OPTIONS_INIT;
    covey_table_options shape = COVEY_TABLE_OPTIONS_INIT;
    covey_rows rows = {sizeof rows, 4, 1, .values = values, .labels = values};
    covey_state *state;
    covey_sampler *sampler;
    covey_table *table;
    covey_booster *booster;
    covey_matrix *matrix;
    options.run_folder = "run";
    shape.rows = 9;
    shape.width = 2;
    fuzz_require(covey_state_create(group, &options, &state));
    fuzz_require(covey_sampler_create(9, 0, true, &sampler));
    fuzz_require(covey_table_create(group, &shape, &table));
    fuzz_require(covey_booster_create(group, NULL, &booster));
    fuzz_require(covey_matrix_create(group, &rows, &matrix));
    fuzz_require(covey_state_add_sampler(state, "sampler", sampler));
    fuzz_require(covey_state_add_table(state, "table", table));
    fuzz_require(covey_state_add_booster(state, "booster", booster));
    int64_t step = fuzz_accepts(covey_state_sync(state)) ? covey_state_step(state) : -1;
    if (step >= 0 && fuzz_accepts(take_step(sampler, table, booster, matrix)))
        fuzz_accepts(covey_booster_model(booster, &(const char *){0}, &(size_t){0}));
    if (saves) {
        fuzz_require(covey_state_commit(state, 0));
        fuzz_require(covey_state_run(state, do_nothing, NULL));
    }
    covey_state_destroy(state);
    covey_booster_destroy(booster);
    covey_matrix_destroy(matrix);
    covey_table_destroy(table);
    covey_sampler_destroy(sampler);
    return step;
}

/* The strings that hold the files' checksums: the data's, and then the pieces'. */
static void find_checksums(json_t *manifest, json_t **found)
{
    if (json_unpack(manifest, "{so s{s{s[{s[o]}]} s{s[{s[o]}{s[o]}]}}}", "data", &found[0],
                    "pieces", "table", "layers", "files", &found[1], "booster", "layers", "files",
                    &found[2], "files", &found[3]) != 0)
        abort();
}

static void name_file(size_t file, const json_t *checksum, char *path)
{
    fuzz_require(cv_path(path, FOLDER "/%s-000000000001-%s.data", file ? "piece" : "step",
                         json_string_value(checksum)));
}

static json_t *sound;
static cv_bytes contents[FILES];

static void make_sound(void)
{
    json_t *checksums[FILES];
    char path[CV_PATH_MAX];
    run(true);
    fuzz_require(cv_manifest_read(MANIFEST, FORMAT, 1, &sound));
    find_checksums(sound, checksums);
    for (size_t i = 0; i < FILES; i++) {
        cv_mapping file;
        name_file(i, checksums[i], path);
        fuzz_require(cv_mapping_open(path, &file));
        fuzz_require(cv_bytes_append(&contents[i], file.data, file.bytes));
        cv_mapping_close(&file);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_t *checksums[FILES];
    char path[CV_PATH_MAX];
    fuzz_edit edit;
    if (!sound)
        make_sound();
    json_t *manifest = json_deep_copy(sound);
    find_checksums(manifest, checksums);
    cv_folder_remove("run");
    fuzz_require(cv_folder_create(FOLDER));
    for (size_t i = 0; i < FILES; i++) {
        cv_bytes copy = {0};
        const uint8_t *rest = data;
        fuzz_require(cv_bytes_append(&copy, contents[i].data, contents[i].count));
        for (size_t left = size; fuzz_next_edit(&rest, &left, &edit);)
            if (edit.kind >> 5 == i)
                fuzz_edit_bytes(&copy, edit);
        json_string_set(checksums[i], cv_hex_of(cv_hash(copy.data, copy.count)).text);
        name_file(i, checksums[i], path);
        fuzz_write(path, copy.data, copy.count);
        free(copy.data);
    }
    bool is_edited = false;
    for (; fuzz_next_edit(&data, &size, &edit); is_edited = true)
        if (edit.kind >> 5 >= FILES)
            fuzz_edit_json(manifest, edit);
    fuzz_require(cv_manifest_write(MANIFEST, FORMAT, 1, manifest));
    json_decref(manifest);
    if (run(false) != 1 && !is_edited)
        abort();
    return 0;
}
