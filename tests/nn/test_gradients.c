/* Holds the gradients of every kind of layer and every task against finite differences. */
#include "nn/plain.h"

/* A random direction moves all of a piece's values, so none can be wrong unseen. */
static void check_piece(const network *self, double *values, const float *gradient,
                        const cv_piece *piece)
{
    size_t columns = CV_MAX(piece->columns, 1);
    double losses[2];
    double expected = 0;
    double size = 0;
    for (int side = 0; side < 3; side++) {
        uint64_t random = 1;
        for (size_t i = 0; i < piece->rows * columns; i++) {
            size_t at = cv_piece_place(piece, i / columns, i % columns);
            double direction = next_float(&random);
            values[at] += direction * (side == 1 ? -2e-7 : 1e-7);
            expected += side ? 0 : direction * gradient[at];
            size += side ? 0 : fabs(direction * gradient[at]);
        }
        if (side < 2)
            losses[side] = plain_loss(self, values);
    }
    assert_near(expected, self->passes[0].loss_scale * (losses[0] - losses[1]) / 2e-7,
                1e-5 * (3 + size));
}

static void check_variant(const cv_layer_kind *kind, variant chosen)
{
    network self;
    cv_pieces pieces = {0};
    float *gradient;
    double *values;
    network_open(&self, kind, chosen, 2);
    network_sample(&self, 3);
    network_run(&self, self.shape.is_fused ? &cv_nn_reference : &cv_nn_composed_cpu, 0, 1,
                &gradient);
    size_t count = self.shape.parameters;
    assert_ok(CV_ARENA_NEW(&self.arena, values, count + 1 + embedding_values(&self, 0)));
    assert_ok(cv_pieces_list(&self.shape, &pieces));
    for (size_t i = 0; i < count; i++)
        values[i] = self.given.parameters[i];
    size_t at = count + 1;
    for (int type = 0; type < self.shape.node_types; type++) {
        cv_piece embeddings = {.rows = cv_pass_rows(self.passes, &self.shape, type, CV_INPUTS) *
                                       self.shape.inputs[type].embedding,
                               .weights = {at, 1}};
        assert_ok(CV_PUSH(pieces, embeddings));
        for (size_t i = 0; i < embeddings.rows; i++)
            values[at++] = self.passes[0].nodes[type].embeddings[i];
    }
    assert_near(gradient[count] / plain_loss(&self, values), 1, 1e-6);
    for (size_t i = 0; i < pieces.count; i++)
        check_piece(&self, values, gradient, &pieces.data[i]);
    free(pieces.data);
    network_close(&self);
}

static const variant variants[] = {
    {.depth = 1, .features = 7, .hidden = 9, .heads = 2},
    {.depth = 3, .features = 5, .embedding = 6, .hidden = 9, .heads = 3, .dropout = 0.25},
    {.is_weighted = true, .depth = 2, .features = 3, .hidden = 4, .heads = 1},
    {.task = &cv_quantity_task, .depth = 2, .features = 3, .hidden = 4, .heads = 2},
    {.task = &cv_label_set_task,
     .is_weighted = true,
     .depth = 1,
     .features = 3,
     .hidden = 4,
     .heads = 2},
    {.task = &cv_link_task, .depth = 2, .embedding = 4, .hidden = 6, .heads = 2, .dropout = 0.25},
    {.task = &cv_ranking_task, .depth = 2, .features = 2, .hidden = 4, .heads = 2}};

static void check_kind(const cv_layer_kind *kind)
{
    for (size_t i = 0; i < 2 * CV_COUNT(variants); i++) {
        variant chosen = variants[i / 2];
        chosen.is_typed = i % 2;
        if (kind->matrices || (chosen.task && chosen.task->learns_edges))
            check_variant(kind, chosen);
    }
}

static void gradients_agree_with_finite_differences(void **state)
{
    for (const cv_layer_kind *const *kind = cv_layer_kinds; *kind; kind++)
        check_kind(*kind);
    for (size_t k = 0; kind_number(k); k++)
        if (!kind_number(k)->name)
            check_variant(kind_number(k), variants[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(gradients_agree_with_finite_differences)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
