/* `covey predict`, for each kind of model. */
#ifndef CV_CLI_PREDICT_PREDICTION_H
#define CV_CLI_PREDICT_PREDICTION_H

#include "predict/answers.h"

#include "io/io.h"
#include "train/train.h"

typedef struct prediction {
    const char *data;
    const char *pairs;
    int64_t top;
    bool hidden;
    bool embeddings;
    int64_t workers;
    const char *id_column;
    cv_reading reading;
    answers out;
} prediction;

/* Nothing is printed unless all of it can be. The first is collective. */
covey_status predict_gnn(prediction *request, covey_group *group, cv_safetensors *file);
covey_status predict_boost(prediction *request, const char *path);
covey_status predict_linear(prediction *request, const cv_safetensors *file);

/* Starts `request->workers` workers, which read the command's words. Returns the exit code. */
int predict_on_workers(const prediction *request, char **words);

#endif
