#include "nn/layer.h"

#include <string.h>

extern const cv_layer_kind cv_sage_layer;
extern const cv_layer_kind cv_gcn_layer;
extern const cv_layer_kind cv_gat_layer;
extern const cv_layer_kind cv_lightgcn_layer;

const cv_layer_kind *const cv_layer_kinds[] = {&cv_sage_layer, &cv_gcn_layer, &cv_gat_layer,
                                               &cv_lightgcn_layer, NULL};

const cv_layer_kind *cv_layer_kind_named(const char *name)
{
    const cv_layer_kind *const *kind = cv_layer_kinds;
    while (*kind && strcmp((*kind)->name, name) != 0)
        kind++;
    return *kind;
}
