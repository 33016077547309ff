/* How a keeper finds its launcher: by a local socket on the same host, and otherwise by TCP. */
#ifndef CV_CLI_LAUNCH_NETWORK_H
#define CV_CLI_LAUNCH_NETWORK_H

#include "launch/channel.h"

#define RANDOM_NAME_BYTES 40
#define ADDRESS_BYTES 64
#define FENCE_BYTES 8

typedef struct contact {
    char local_name[RANDOM_NAME_BYTES];
    char secret[RANDOM_NAME_BYTES]; /* shows that a caller can read the control folder */
    char port[8];                   /* empty for a run on one host */
    char addresses[2048];           /* of the launcher's host, each followed by a blank */
} contact;

/* What a keeper says of itself. */
typedef struct greeting {
    int rank; /* MPI's, or the ticket of a seat of the torch engine, or -1 for a guest */
    int free_port;
    char fence[FENCE_BYTES]; /* on the torch engine: what its own control folder's name adds */
    char host[72];
} greeting;

/* Returns false unless the text of a CV_MESSAGE_HELLO has the secret. */
bool read_greeting(const contact *own, const char *text, greeting *found);

/* A name that nobody can guess, into a buffer of RANDOM_NAME_BYTES. */
covey_status random_name(char *name);

/* These give sockets that do not block. The first makes up the name that it listens under. */
covey_status listen_locally(char *name, int *fd);
covey_status listen_on_network(contact *own, int *fd);
/* Returns -1 if nobody is waiting, or with `errno` set to another cause. */
int accept_caller(int listener);

/* Opens a channel to the launcher, and waits to be welcomed. An idle channel ends when the
 * launcher's host has not answered for `patience` seconds. */
covey_status call_launcher(const contact *launcher, const greeting *own, int patience,
                           channel *opened);
/* Whether a busy channel has had no answer for that long. */
bool is_cut_off(const channel *launcher, int patience);

/* A TCP port that nothing on this host uses just now, or 0. */
int find_free_port(void);
/* Whether the text is an address of this host's. */
bool is_own_address(const char *text);
/* These two are for the launcher's channels. The second gives the address at which the host of
 * `viewer`'s keeper reaches that of `target`'s, in a buffer of ADDRESS_BYTES. */
bool is_on_network(const channel *keeper);
void find_address(const channel *target, const channel *viewer, char *text);

#endif
