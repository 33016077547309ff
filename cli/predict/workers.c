/* A prediction on several workers. Worker 0 writes a file that appears only when it is whole, so a
 * restart after a lost worker repeats no row. */
#include "predict/prediction.h"

#include "console.h"
#include "launch/children.h"
#include "launch/launcher.h"

static covey_status print_file(const char *path)
{
    cv_mapping file = {0};
    CV_TRY(cv_mapping_open(path, &file));
    fwrite(file.data, 1, file.bytes, stdout);
    cv_mapping_close(&file);
    return COVEY_OK;
}

/* A worker's first word is the file to write. */
static int launch_workers(const prediction *request, char **words, const char *folder,
                          const char *out)
{
    char program[CV_PATH_MAX];
    size_t count = 0;
    while (words[count])
        count++;
    launch_options options = {
        .command = "predict", .workers = request->workers, .timeout = 300, .run_folder = folder};
    covey_status status = own_program(program);
    CV_THEN(status, CV_NEW(options.program, count + 4));
    if (status != COVEY_OK)
        return conclude(status);
    memcpy(options.program, (const char *[]){program, "predict-worker", out}, 3 * sizeof *words);
    memcpy(options.program + 3, words, count * sizeof *words);
    int code = launch_run(&options);
    free(options.program);
    return code;
}

int predict_on_workers(const prediction *request, char **words)
{
    char folder[CV_PATH_MAX];
    char path[CV_PATH_MAX];
    bool prints = !request->out.path || strcmp(request->out.path, "-") == 0;
    /* Other hosts are likelier to share the working folder than the temporary one. */
    host_list hosts = {0};
    covey_status status = hosts_read_allocation(&hosts);
    const char *parent = hosts.count ? "." : request->reading.scratch_folder;
    hosts_free(&hosts);
    CV_THEN(status, cv_path(folder, "%s/covey-answers-XXXXXX", parent));
    if (status == COVEY_OK && !mkdtemp(folder))
        status = cv_fail_errno(COVEY_ERR_IO, "%s: cannot create the folder", folder);
    CV_THEN(status, cv_path(path, "%s/answers.csv", folder));
    if (status != COVEY_OK)
        return conclude(status);
    int code = launch_workers(request, words, folder, prints ? path : request->out.path);
    if (code == EXIT_DONE && prints)
        code = conclude(print_file(path));
    cv_folder_remove(folder);
    return code;
}
