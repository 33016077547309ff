/* Messages between some of the workers, which never hold the group up for long. */
#include "glue.h"

#include "control/control.h"
#include "group/group.h"

#include <sched.h>

covey_status covey_py_messages_start(covey_group *group, int tag, size_t sends, size_t count,
                                     const int64_t *messages, void **batch)
{
    for (size_t i = 0; i < count; i++) {
        const int64_t *message = messages + 3 * i;
        void *data;
        memcpy(&data, &message[1], sizeof data);
        if (i < sends)
            cv_group_send(group, (int)message[0], data, (size_t)message[2]);
        else
            cv_group_receive(group, (int)message[0], data, (size_t)message[2]);
    }
    cv_transfer transfer = {.is_loose = true};
    covey_status status = cv_group_start(group, tag, &transfer);
    *batch = transfer.is_open ? transfer.batch : NULL;
    return status;
}

covey_status covey_py_messages_wait(covey_group *group, double seconds, void **batch)
{
    cv_transfer transfer = {.batch = *batch, .is_open = *batch != NULL, .is_loose = true};
    double began = cv_now();
    covey_status status = cv_group_test(group, &transfer);
    while (status == COVEY_OK && transfer.is_open && cv_now() - began < seconds) {
        sched_yield();
        status = cv_group_test(group, &transfer);
    }
    *batch = transfer.is_open ? transfer.batch : NULL;
    return status;
}

double covey_py_group_timeout(const covey_group *group)
{
    return cv_group_timeout(group);
}

bool covey_py_should_give_up(void)
{
    return cv_control_request() == CV_REQUEST_GIVE_UP;
}

covey_status covey_py_group_fail(covey_group *group, covey_status status)
{
    CV_TRY(cv_group_check(group));
    return cv_group_note(group, status);
}
