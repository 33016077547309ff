/* `covey predict`, for each kind of model. */
#ifndef CV_CLI_PREDICTION_H
#define CV_CLI_PREDICTION_H

#include "answers.h"

#include "io/io.h"
#include "train/train.h"

typedef struct prediction {
    const char *data;
    const char *pairs;
    bool embeddings;
    const char *id_column;
    cv_reading reading;
    answers out;
} prediction;

/* Nothing is printed unless all of it can be. */
covey_status predict_gnn(prediction *request, cv_safetensors *file);
covey_status predict_boost(prediction *request, const char *path);
covey_status predict_linear(prediction *request, const cv_safetensors *file);

#endif
