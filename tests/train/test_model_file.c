#include "nn/network.h"
#include "train/gnn/file.h"

static void assert_refused(const cv_layer_kind *kind, const cv_task *task, const char *message)
{
    network self;
    network_open(&self, kind,
                 (variant){.task = &cv_link_task, .depth = 2, .features = 3, .hidden = 4}, 1);
    cv_gnn_weights weights = {
        .task = task, .shape = &self.shape, .parameters = self.given.parameters};
    cv_safetensors file = {0};
    cv_gnn_model model = {0};
    assert_ok(cv_gnn_save(scratch_path("model.safetensors"), self.graph, &weights));
    assert_ok(cv_safetensors_open(scratch_path("model.safetensors"), &file));
    assert_fails(cv_gnn_load(&file, &model), COVEY_ERR_MISMATCH, message);
    cv_gnn_model_free(&model);
    network_close(&self);
}

static void a_kind_or_a_task_of_a_later_release_is_named(void **state)
{
    cv_layer_kind kind = *cv_layer_kinds[0];
    cv_task task = cv_link_task;
    kind.name = task.name = "later";
    assert_refused(&kind, &cv_link_task, "the model's format \"covey-later\"; upgrade Covey");
    assert_refused(cv_layer_kinds[0], &task, "the model's task \"later\"; upgrade Covey");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kind_or_a_task_of_a_later_release_is_named)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
