/* A network's parameters as named matrices and vectors, with their first values. */
#ifndef CV_NN_PIECES_H
#define CV_NN_PIECES_H

#include "nn/shape.h"

#define CV_NO_TYPE (-1)

typedef struct cv_piece {
    char name[64]; /* as in PyG's model of that kind, where it has one */
    size_t rows;
    size_t columns; /* 0 for a vector */
    cv_weights weights;
    bool is_stacked; /* PyG has it with a first dimension of 1 */
    int input_type;  /* whose features and embedding the columns stand for, or CV_NO_TYPE */
    int layer;
    double bound; /* of its first values */
} cv_piece;

typedef CV_VECTOR(cv_piece) cv_pieces;

/* Appends them, layer by layer. */
covey_status cv_pieces_list(const cv_shape *shape, cv_pieces *pieces);

static inline size_t cv_piece_place(const cv_piece *piece, size_t row, size_t column)
{
    return piece->weights.at + row * piece->weights.out_step + column * piece->weights.in_step;
}

/* Draws the first weights into a zeroed vector. */
covey_status cv_shape_initialise(const cv_shape *shape, uint64_t seed, float *parameters);

#endif
