#include "prediction.h"

#include "console.h"

covey_status prediction_read_rows(const prediction *request, const cv_schema *schema, cv_rows *rows)
{
    const char *folder = getenv("TMPDIR");
    cv_read_options options = {
        .header = request->header, .scratch_folder = folder ? folder : "/tmp", .note = say_note};
    if (request->pairs || request->embeddings)
        return cv_fail(COVEY_ERR_ARGUMENT, "--pairs and --embeddings are for models of graphs");
    CV_TRY(cv_rows_create(options.scratch_folder, NULL, rows));
    return cv_read_other_file(request->data, &options, schema, false, rows);
}
