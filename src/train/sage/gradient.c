#include "train/sage/pass.h"

covey_status cv_sage_list_readers(const cv_sage_pass *pass, cv_sage_space *space, int l)
{
    const int64_t *offsets = pass->edges->offsets;
    const int32_t *neighbors = pass->edges->neighbors;
    size_t rows = rows_of(pass, l - 1);
    size_t nodes = rows_of(pass, l);
    CV_TRY(CV_RESERVE(space->layers[l].reader_starts, rows + 2));
    CV_TRY(CV_RESERVE(space->layers[l].readers, nodes + (size_t)offsets[nodes]));
    uint32_t *starts = space->layers[l].reader_starts.data;
    uint32_t *readers = space->layers[l].readers.data;
    starts[0] = 0;
    starts[1] = 0;
    for (size_t i = 0; i < rows; i++)
        starts[i + 2] = i < nodes;
    for (int64_t e = 0; e < offsets[nodes]; e++)
        starts[(size_t)neighbors[e] + 2]++;
    for (size_t i = 0; i < rows; i++)
        starts[i + 2] += starts[i + 1];
    for (uint32_t i = 0; i < nodes; i++) {
        readers[starts[i + 1]++] = 2 * i;
        for (int64_t e = offsets[i]; e < offsets[i + 1]; e++)
            readers[starts[neighbors[e] + 1]++] = 2 * i + 1;
    }
    return COVEY_OK;
}

covey_status cv_sage_gradient(const cv_sage_pass *pass, cv_sage_space *space, float *gradient,
                              double *loss)
{
    CV_TRY(cv_sage_forward(pass, space));
    CV_TRY(cv_sage_loss(pass, space, loss));
    return cv_sage_backward(pass, space, gradient);
}

void cv_sage_space_free(cv_sage_space *space)
{
    for (int l = 0; l < COVEY_MAX_HOPS; l++) {
        free(space->layers[l].inputs.data);
        free(space->layers[l].masks.data);
        free(space->layers[l].reader_starts.data);
        free(space->layers[l].readers.data);
        free(space->layers[l].turned_weights.data);
    }
    void *vectors[] = {space->sums[0].data,      space->sums[1].data,         space->outputs.data,
                       space->messages.data,     space->turned_gradient.data, space->tile.data,
                       space->narrow_tile.data,  space->pair_gradients.data,  space->rows.data,
                       space->skipper.masks.data};
    for (size_t i = 0; i < CV_COUNT(vectors); i++)
        free(vectors[i]);
}
