/* One worker's part in a mixer's rounds and in its whole cycle, each as a list of phases. */
#ifndef CV_MIX_PLAN_H
#define CV_MIX_PLAN_H

#include "group/group.h"

#include <covey/mixer.h>

typedef enum cv_phase_kind {
    CV_PHASE_MEET,    /* every member gets the result */
    CV_PHASE_COLLECT, /* the first member gets it */
    CV_PHASE_SPREAD,  /* the first member's vector replaces the others' */
    CV_PHASE_SCATTER, /* each member gets the result for its share of the window */
    CV_PHASE_GATHER   /* each member gives the others its share of the window */
} cv_phase_kind;

/* The result is the members' vectors, times their weights, added in order and then divided. */
typedef struct cv_phase {
    cv_phase_kind kind;
    int size;
    int own; /* this worker's place among the members */
    int *ranks;
    double *weights;
    double divisor;
    cv_span window; /* the part of the vector that the members share out */
    struct cv_phase *next;
} cv_phase;

typedef struct cv_mix_round {
    cv_phase *phases; /* NULL where the worker sits it out */
    double scale;     /* of the result */
} cv_mix_round;

/* Starts zeroed, and ends with cv_arena_free(&plan.arena). */
typedef struct cv_mix_plan {
    int round_count;
    cv_mix_round *rounds;
    cv_phase *cycle; /* a whole reduction, which ignores the weights */
    /* The same sums in the same order, but each round works on a smaller part of the vector, and
     * the parts are then gathered. That takes twice the rounds, and sends under twice the vector.
     */
    cv_phase *scattered_cycle;
    cv_arena arena;
} cv_mix_plan;

/* A member's share of a phase's window. */
cv_span cv_phase_share(const cv_phase *phase, covey_dtype dtype, int member);

/* Local: for the group as it is now. */
covey_status cv_mix_plan_make(const covey_group *group, const covey_mixer_options *options,
                              cv_mix_plan *plan);

#endif
