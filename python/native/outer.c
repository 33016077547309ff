/* The outer optimiser of local steps; see src/mix/outer.h. The package needs only one note. */
#include "glue.h"

#include "base/base.h"
#include "mix/mix.h"

covey_status covey_py_outer_create(covey_group *group, const covey_mixer_options *mixing,
                                   int64_t period, void *model, void *velocity, cv_outer **outer)
{
    cv_outer_options options = {
        .mixing = *mixing, .period = period, .model = model, .velocity = velocity};
    return cv_outer_create(group, &options, outer);
}

void covey_py_outer_destroy(cv_outer *outer)
{
    cv_outer_destroy(outer);
}

covey_status covey_py_outer_reset(cv_outer *outer, void *weights)
{
    return cv_outer_reset(outer, weights);
}

covey_status covey_py_outer_send(cv_outer *outer, int64_t steps, double note, void *weights)
{
    return cv_outer_send(outer, steps, (double[CV_OUTER_NOTES]){note}, weights);
}

covey_status covey_py_outer_wait(cv_outer *outer)
{
    return cv_outer_wait(outer);
}

covey_status covey_py_outer_receive(cv_outer *outer, double *note)
{
    double notes[CV_OUTER_NOTES];
    CV_TRY(cv_outer_receive(outer, notes));
    *note = notes[0];
    return COVEY_OK;
}
