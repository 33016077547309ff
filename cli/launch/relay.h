/* Carries what a worker prints from its keeper to the launcher, in whole lines. mpirun would mix
 * the halves of different workers' lines, and drop what it holds when it is ended. */
#ifndef CV_CLI_LAUNCH_RELAY_H
#define CV_CLI_LAUNCH_RELAY_H

#include "launch/channel.h"

/* The index of each in the arrays here and in output.h. */
enum {
    STREAM_OUT,
    STREAM_ERR,
    STREAMS
};

/* What a child process prints into. An end is -1 where there is none. */
typedef struct pipes {
    int read_ends[STREAMS];
    int write_ends[STREAMS];
} pipes;

static const pipes no_pipes = {.read_ends = {-1, -1}, .write_ends = {-1, -1}};

/* A terminal may be had in place of a pipe, where the system has one to spare. */
covey_status pipes_open(pipes *self, int stream, bool wants_terminal);
/* After the fork: the first is for the child, and the second for its parent. */
void pipes_attach(const pipes *self);
void pipes_detach(pipes *self);
/* Returns 0 if nothing is waiting. It closes a stream that has ended. */
size_t pipes_read(pipes *self, int stream, char *block, size_t room);

/* Unless it is opened, it does nothing, and the worker has the keeper's own streams. */
typedef struct relay {
    channel *launcher;
    pipes pipes;
    cv_bytes unsent[STREAMS]; /* an unfinished line, already encoded */
    double unsent_since[STREAMS];
    double heard_at;
    bool is_paused; /* the launcher's reader has fallen behind */
} relay;

covey_status relay_open(relay *self, channel *launcher);
/* It may shorten `milliseconds`, the time for which the poll is to wait. */
covey_status relay_want(const relay *self, poll_list *wanted, int *milliseconds);
void relay_serve(relay *self);
/* Sends all that the worker has printed, and closes the streams. */
void relay_close(relay *self);

/* For the launcher: turns such a message's text back into the bytes, and returns their count. */
size_t relay_decode(char *text);

#endif
