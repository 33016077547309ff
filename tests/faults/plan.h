/* Faults by plan. This library is preloaded into a command and into all that it starts. It counts
 * the points that each process passes, and causes a fault at those which the plan names.
 *
 * FAULT_PLAN is a list of ACTION:WHO:KIND:N, with blanks between them:
 *   ACTION  "kill" or "term" sends the process SIGKILL or SIGTERM, and "fail" fails the operation.
 *   WHO     "launcher", or the rank that a worker was started with.
 *   KIND    "message" is before a message is sent. "agreement" and "agreed" are before and after an
 *           agreement; each commit is one. "regroup" is before the survivors form a group. "file"
 *           is before a file operation, and "append" before one that adds to a log.
 *   N       counts from 1, and goes on across restarts, so a fault happens once.
 *
 * In the folder FAULT_TRACE, the file WHO.KIND gets a line for each point, and the file "fired" one
 * for each fault. tests/cli/planned.py sets all of this up. */
#ifndef CV_TESTS_FAULTS_PLAN_H
#define CV_TESTS_FAULTS_PLAN_H

#include <stdbool.h>

#define EXPORTED __attribute__((visibility("default")))

typedef enum point_kind {
    POINT_MESSAGE,
    POINT_AGREEMENT,
    POINT_AGREED,
    POINT_REGROUP,
    POINT_FILE,
    POINT_APPEND,
    POINT_KINDS
} point_kind;

typedef enum fault_action {
    FAULT_NONE,
    FAULT_FAIL,
    FAULT_KILL,
    FAULT_TERM
} fault_action;

/* Counts a point, and returns what the plan has for it. Any thread may call it. */
fault_action plan_count(point_kind kind, const char *operation, const char *object);
/* Sends the action's signal, if it has one. Returns whether the operation is to fail. */
bool plan_act(fault_action action);

#endif
