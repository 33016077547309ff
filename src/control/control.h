/* What a worker and its launcher tell each other. A worker talks to its keeper, on the same host,
 * which passes the messages on. Without a launcher there is no keeper, and these calls do nothing.
 * Any thread may make them. */
#ifndef CV_CONTROL_CONTROL_H
#define CV_CONTROL_CONTROL_H

#include "base/base.h"

#include <sys/socket.h>
#include <sys/un.h>

/* The name of the keeper's socket. */
#define CV_ENV_KEEPER "COVEY_KEEPER"
/* For a trainer: the name of the file that is its result. */
#define CV_ENV_MODEL "COVEY_MODEL_FILE"

/* For workers that are started beside a running group, to take over from it: what their `recover`
 * event is to call that. */
#define CV_ENV_SUCCESSOR "COVEY_SUCCESSOR"

#define CV_EXIT_STOPPED 75

/* A message is one of these bytes, a text that may be empty, and a zero byte. */
typedef enum cv_message_kind {
    /* From a worker to the launcher. */
    CV_MESSAGE_PROGRESS = 'p',
    CV_MESSAGE_EVENT = 'e',    /* a line for the run's log */
    CV_MESSAGE_ERROR = 'x',    /* why the worker is about to fail */
    CV_MESSAGE_RESTART = 'r',  /* it has given up on its group */
    CV_MESSAGE_DECLINED = 'd', /* the step could not be saved, so there is no resize */
    CV_MESSAGE_MODEL = 'm',    /* the checksum of the model that it has written */
    CV_MESSAGE_JOINING = 'j',  /* it is starting its transport */
    CV_MESSAGE_JOINED = 'J',
    CV_MESSAGE_READY = 'y',  /* it waits for its turn; on the torch engine, with its store's port */
    CV_MESSAGE_CLOSED = 'c', /* a newcomer could not start from the program's present place */
    CV_MESSAGE_FIXED = 'f',  /* the program cannot go on in any other group */
    /* On the torch engine: the generation, the count of its agreements that the worker has ended,
     * the flags of the last, and 1 if the group has failed or 0 if the worker is just exiting. */
    CV_MESSAGE_STANDING = 'o',

    /* From the launcher to a worker of the torch engine; cli/launch/roster.h has their order. */
    CV_MESSAGE_HALT = 'h',    /* this generation has ended */
    CV_MESSAGE_OUTCOME = 'O', /* the first three words of the furthest standing */
    /* The next generation, the worker's rank, the worker count, the worker's address, and the
     * address, port and prefix of the store where they meet. */
    CV_MESSAGE_ROSTER = 'T',

    /* From a worker to its keeper, which cannot see how the child of a wrapper script ends. */
    CV_MESSAGE_BUSY = 'b', /* if it vanishes from now on, it was killed */
    CV_MESSAGE_IDLE = 'i',
    CV_MESSAGE_EXITING = 'q', /* with this code */

    /* From a keeper to the launcher. */
    CV_MESSAGE_HELLO = 'H',     /* the secret from the orders, a blank, and a `greeting` as words */
    CV_MESSAGE_NOTICE = 'N',    /* the keeper has had SIGTERM, so its worker should leave */
    CV_MESSAGE_OWN_FAULT = 'F', /* the kill that it reports next did not come from outside */
    CV_MESSAGE_EXITED = 'E',    /* the worker's exit code */
    CV_MESSAGE_KILLED = 'K',    /* the signal that killed it, or 0 if that is not known */
    CV_MESSAGE_VANISHED = 'v',  /* never sent; it stands for a keeper that is gone without a word */
    CV_MESSAGE_OUT = '1',       /* what the worker has printed on each stream */
    CV_MESSAGE_ERR = '2',

    /* From the launcher to a keeper. */
    CV_MESSAGE_WELCOME = 'W',
    CV_MESSAGE_VARIABLE = 'V', /* of the worker's environment */
    CV_MESSAGE_DEFAULT = 'D',  /* one that the host's own value replaces */
    CV_MESSAGE_START = 'S',    /* that was the last of them */
    CV_MESSAGE_PAUSE = 'P',    /* send no output until further notice */
    CV_MESSAGE_RESUME = 'G',
    CV_MESSAGE_KILL = 'k',    /* the worker, to try the recovery out */
    CV_MESSAGE_REQUEST = 'R', /* for the worker: a cv_run_request, which replaces the one before */
} cv_message_kind;

typedef enum cv_run_request {
    CV_REQUEST_NONE = '0',
    CV_REQUEST_STOP = 's',    /* save a checkpoint and exit */
    CV_REQUEST_RESIZE = 'z',  /* the same, but only if the checkpoint can be saved */
    CV_REQUEST_GIVE_UP = 'g', /* wait for nobody, save the latest commit, and exit */
    CV_REQUEST_ADMIT = 'a',   /* form the group anew after the next commit, for newcomers */
    CV_REQUEST_WAIT = 'w',    /* the group before this one is still training */
    CV_REQUEST_LEAVE = 'l',   /* for one worker; it holds for good, and replaces no other */
} cv_run_request;

/* The address of a socket that only this host can reach, and that leaves no file behind. */
socklen_t cv_local_address(const char *name, struct sockaddr_un *address);

bool cv_control_has_launcher(void);
/* Returns whether it was sent. If not, the launcher's watchdog will notice the silence. */
bool cv_control_send(cv_message_kind kind, const char *text);

/* Cheap enough to call in any loop, since most calls send nothing. */
void cv_control_report_progress(void);
void cv_control_ask_restart(void);
void cv_control_set_busy(bool is_busy);

/* The launcher's latest request. It never waits. */
cv_run_request cv_control_request(void);
void cv_control_decline_resize(void);
/* Waits for as long as the request is CV_REQUEST_WAIT. The launcher ends a wait that is in vain. */
void cv_control_await_turn(void);

/* Has this worker leave its group at the next commit. A signal's handler may call it. */
void cv_control_want_to_leave(void);
bool cv_control_is_leaving(void);

#endif
