/* Decides who is in the torch engine's group, generation by generation.
 *
 * 1. A loss, or a member's word that the group has failed, halts the generation.
 * 2. Each member answers with its standing. An agreement may have ended on some of them only, so
 * all are told the furthest standing. That makes an agreement succeed on all survivors or on none.
 * 3. Once all members are ready, they and any ready outsiders get their places in the next one. */
#ifndef CV_CLI_LAUNCH_ROSTER_H
#define CV_CLI_LAUNCH_ROSTER_H

#include "launch/seats.h"

/* Starts zeroed but for the first. */
typedef struct roster {
    seats *all;
    uint64_t generation; /* 0 before the first */
    uint64_t admitted;
    bool is_halted;
    bool is_settled; /* the outcome has been sent */
    bool has_loss;
    uint64_t agreements; /* the furthest standing so far */
    uint64_t flags;
    double short_since; /* when the members began to wait for more, or 0 */
} roster;

void roster_take_standing(roster *self, seat *from, const char *text);
void roster_halt(roster *self);

/* Goes through steps 2 and 3, as far as that is possible. A group has at least `least` workers.
 * Returns whether outsiders are waiting for the present generation to end. */
bool roster_follow(roster *self, int64_t least, bool admits_outsiders);

bool roster_has_ready_member(const roster *self);
/* In a halted generation: a member that keeps the others waiting, or NULL if none or all do. */
seat *roster_find_straggler(const roster *self);
/* A new member of a generation whose workers could not connect though all of them lived. */
seat *roster_find_unreachable(const roster *self);

#endif
