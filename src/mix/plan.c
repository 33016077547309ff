/* The schedule's members are hosts, each represented by its lowest rank. Without `by_host`, every
 * worker counts as a host. */
#include "mix/plan.h"

#include "mix/schedule.h"

typedef struct planner {
    int rank;
    int workers;
    bool sum;
    covey_dtype dtype;
    cv_span window;
    cv_mix_plan *plan;
    cv_schedule schedule;
    int hosts;
    int *host_of; /* by rank */
    int *leaders;
    int own;
    double *sizes; /* by host */
    /* How many workers each host's vector stands for at this point of the cycle. Weighing by these
     * makes the cycle end in the mean over workers when hosts differ in size. */
    double *masses[2];
    cv_phase **end; /* of the list being made */
} planner;

static covey_status find_hosts(planner *self, const covey_group *group, bool by_host)
{
    size_t workers = (size_t)self->workers;
    cv_arena *arena = &self->plan->arena;
    CV_TRY(CV_ARENA_NEW(arena, self->host_of, workers));
    CV_TRY(CV_ARENA_NEW(arena, self->leaders, workers));
    CV_TRY(CV_ARENA_NEW(arena, self->sizes, 3 * workers));
    self->masses[0] = self->sizes + workers;
    self->masses[1] = self->sizes + 2 * workers;
    for (int rank = 0; rank < self->workers; rank++) {
        int host = by_host ? cv_group_member(group, rank)->host_number : rank;
        if (self->sizes[host]++ == 0)
            self->leaders[self->hosts++] = rank;
        self->host_of[rank] = host;
    }
    self->own = self->host_of[self->rank];
    memcpy(self->masses[0], self->sizes, workers * sizeof *self->sizes);
    return COVEY_OK;
}

static covey_status add_phase(planner *self, cv_phase_kind kind, int size, cv_phase **result)
{
    cv_phase *phase;
    CV_TRY(CV_ARENA_NEW(&self->plan->arena, phase, 1));
    CV_TRY(CV_ARENA_NEW(&self->plan->arena, phase->ranks, (size_t)size));
    CV_TRY(CV_ARENA_NEW(&self->plan->arena, phase->weights, (size_t)size));
    phase->kind = kind;
    phase->window = self->window;
    *self->end = phase;
    self->end = &phase->next;
    *result = phase;
    return COVEY_OK;
}

static void add_member(const planner *self, int rank, double weight, cv_phase *phase)
{
    if (rank == self->rank)
        phase->own = phase->size;
    phase->ranks[phase->size] = rank;
    phase->weights[phase->size++] = weight;
    phase->divisor += weight;
}

/* With only one host, its workers all get the result in the first phase, and need no second. */
static covey_status add_host_phase(planner *self, cv_phase_kind kind)
{
    int size = (int)self->sizes[self->own];
    cv_phase *phase;
    if (size == 1 || (self->hosts == 1 && kind == CV_PHASE_SPREAD))
        return COVEY_OK;
    CV_TRY(add_phase(self, self->hosts == 1 ? CV_PHASE_MEET : kind, size, &phase));
    for (int rank = 0; rank < self->workers; rank++)
        if (self->host_of[rank] == self->own)
            add_member(self, rank, 1, phase);
    return COVEY_OK;
}

static double weight_in(cv_meeting meeting, int member, int other)
{
    return other == member ? meeting.own_weight : meeting.other_weight;
}

static covey_status add_meeting(planner *self, cv_phase_kind kind, cv_meeting meeting)
{
    cv_phase *phase;
    if (meeting.size == 1 || self->leaders[self->own] != self->rank)
        return COVEY_OK;
    CV_TRY(add_phase(self, kind, meeting.size, &phase));
    for (int i = 0, host = meeting.first; i < meeting.size; i++, host += meeting.stride)
        add_member(self, self->leaders[host],
                   weight_in(meeting, self->own, host) * self->masses[0][host] /
                       self->masses[0][meeting.first],
                   phase);
    return COVEY_OK;
}

static void mix_masses(planner *self, int round)
{
    if (self->hosts == self->workers)
        return;
    for (int host = 0; host < self->hosts; host++) {
        cv_meeting meeting = cv_schedule_meeting(&self->schedule, round, host);
        double sum = 0;
        for (int i = 0, other = meeting.first; i < meeting.size; i++, other += meeting.stride)
            sum += weight_in(meeting, host, other) * self->masses[0][other];
        self->masses[1][host] =
            sum / (meeting.own_weight + (meeting.size - 1) * meeting.other_weight);
    }
    memcpy(self->masses[0], self->masses[1], (size_t)self->hosts * sizeof(double));
}

/* For a sum, the rounds of a plain butterfly leave out their division, which keeps whole numbers
 * exact. Any other cycle takes the mean, and multiplies it at its end. */
static covey_status plan_round(planner *self, int number, int vectors, cv_mix_round *round)
{
    self->end = &round->phases;
    CV_TRY(add_host_phase(self, CV_PHASE_COLLECT));
    CV_TRY(
        add_meeting(self, CV_PHASE_MEET, cv_schedule_meeting(&self->schedule, number, self->own)));
    CV_TRY(add_host_phase(self, CV_PHASE_SPREAD));
    mix_masses(self, number);
    bool adds_up = self->schedule.block_count == 1 && self->hosts == self->workers;
    if (self->sum && adds_up && round->phases)
        round->phases->divisor = 1;
    round->scale = 1;
    if (self->sum && number + 1 == self->schedule.rounds)
        round->scale = (double)vectors * (adds_up ? 1 : self->workers);
    return COVEY_OK;
}

cv_span cv_phase_share(const cv_phase *phase, covey_dtype dtype, int member)
{
    size_t item_bytes = cv_dtype_bytes(dtype);
    cv_span share =
        cv_share_span(phase->window.bytes / item_bytes, item_bytes, member, phase->size);
    share.start += phase->window.start;
    return share;
}

static covey_status add_butterfly(planner *self, const cv_block *block, bool scatters)
{
    cv_span windows[CV_MAX_RADICES];
    for (int round = 0; round < block->rounds; round++) {
        cv_phase **added = self->end;
        windows[round] = self->window;
        CV_TRY(add_meeting(self, scatters ? CV_PHASE_SCATTER : CV_PHASE_MEET,
                           cv_block_meeting(block, round, self->own)));
        if (scatters && *added)
            self->window = cv_phase_share(*added, self->dtype, (*added)->own);
    }
    for (int round = block->rounds - 1; scatters && round >= 0; round--) {
        self->window = windows[round];
        CV_TRY(add_meeting(self, CV_PHASE_GATHER, cv_block_meeting(block, round, self->own)));
    }
    return COVEY_OK;
}

/* The members past the first block hand their vectors to it, and get the result back. */
static covey_status plan_cycle(planner *self, bool scatters, cv_phase **phases)
{
    const cv_block *block = &self->schedule.blocks[0];
    int partner = self->own % block->size;
    cv_meeting fold = {.first = partner,
                       .stride = block->size,
                       .size = partner + block->size < self->hosts ? 2 : 1,
                       .own_weight = 1,
                       .other_weight = 1};
    self->end = phases;
    CV_TRY(add_host_phase(self, CV_PHASE_COLLECT));
    CV_TRY(add_meeting(self, CV_PHASE_COLLECT, fold));
    if (self->own < block->size)
        CV_TRY(add_butterfly(self, block, scatters));
    CV_TRY(add_meeting(self, CV_PHASE_SPREAD, fold));
    return add_host_phase(self, CV_PHASE_SPREAD);
}

covey_status cv_mix_plan_make(const covey_group *group, const covey_mixer_options *options,
                              cv_mix_plan *plan)
{
    planner self = {.rank = covey_group_rank(group),
                    .workers = covey_group_workers(group),
                    .sum = options->sum,
                    .dtype = options->dtype,
                    .window = {.bytes = options->count * cv_dtype_bytes(options->dtype)},
                    .plan = plan};
    cv_arena_free(&plan->arena);
    *plan = (cv_mix_plan){0};
    CV_TRY(find_hosts(&self, group, options->by_host));
    CV_TRY(cv_schedule_make(self.hosts, options->group_size ? options->group_size : self.hosts,
                            &self.schedule));
    CV_TRY(CV_ARENA_NEW(&plan->arena, plan->rounds, (size_t)self.schedule.rounds));
    for (int round = 0; round < self.schedule.rounds; round++)
        CV_TRY(plan_round(&self, round, options->vectors, &plan->rounds[round]));
    CV_TRY(plan_cycle(&self, false, &plan->cycle));
    CV_TRY(plan_cycle(&self, true, &plan->scattered_cycle));
    plan->round_count = self.schedule.rounds;
    return COVEY_OK;
}
