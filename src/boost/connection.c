#include "boost/connection.h"

#include "boost/library.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <jansson.h>
#include <net/if.h>
#include <netdb.h>

#define ARGUMENT_BYTES 1024

static _Thread_local struct {
    const covey_group *group;
    void *tracker; /* on worker 0 */
    bool is_broken;
} present;

static bool is_loopback(const struct sockaddr *address)
{
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == 127;
}

/* The address that the host's name stands for if an interface has it, and else the first
 * interface's. */
static void find_address(const char *host, char *text)
{
    struct addrinfo *named = NULL;
    struct ifaddrs *interfaces = NULL;
    struct in_addr best = {htonl(INADDR_LOOPBACK)};
    bool found = false;
    if (getaddrinfo(host, NULL, &(struct addrinfo){.ai_family = AF_INET}, &named) != 0)
        named = NULL;
    if (getifaddrs(&interfaces) != 0)
        interfaces = NULL;
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next) {
        if (!at->ifa_addr || at->ifa_addr->sa_family != AF_INET || !(at->ifa_flags & IFF_UP) ||
            is_loopback(at->ifa_addr))
            continue;
        struct in_addr address = ((const struct sockaddr_in *)at->ifa_addr)->sin_addr;
        if (!found || (named && ((const struct sockaddr_in *)named->ai_addr)->sin_addr.s_addr ==
                                    address.s_addr))
            best = address;
        found = true;
    }
    inet_ntop(AF_INET, &best, text, INET_ADDRSTRLEN);
    if (named)
        freeaddrinfo(named);
    if (interfaces)
        freeifaddrs(interfaces);
}

static covey_status call_with(json_t *config, int (*call)(const char *config))
{
    char *text = config ? json_dumps(config, JSON_COMPACT) : NULL;
    json_decref(config);
    if (!text)
        return cv_fail(COVEY_ERR_ARGUMENT, "cannot build the settings of XGBoost's tracker");
    covey_status status = cv_xgboost_check(call(text));
    free(text);
    return status;
}

static int create_tracker(const char *config)
{
    return cv_xgb.XGTrackerCreate(config, &present.tracker);
}

static int seconds_allowed(const covey_group *group)
{
    return (int)CV_MIN(cv_group_timeout(group) + 1, 1e6);
}

static covey_status start_tracker(const covey_group *group, char *arguments)
{
    char address[INET_ADDRSTRLEN] = "127.0.0.1";
    const char *chosen = getenv(CV_ENV_TRACKER);
    if (cv_group_membership(group)->hosts > 1 && !chosen)
        find_address(cv_group_member(group, 0)->host, address);
    /* Sorting by task keeps the workers in rank order. */
    CV_TRY(call_with(json_pack("{ss si ss si si si}", "dmlc_communicator", "rabit", "n_workers",
                               covey_group_workers(group), "host", chosen ? chosen : address,
                               "port", 0, "sortby", 1, "timeout", seconds_allowed(group)),
                     create_tracker));
    const char *text;
    CV_TRY(CV_XGB(XGTrackerRun(present.tracker, "{}")));
    CV_TRY(CV_XGB(XGTrackerWorkerArgs(present.tracker, &text)));
    snprintf(arguments, ARGUMENT_BYTES, "%s", text);
    return COVEY_OK;
}

covey_status cv_connection_open(covey_group *group)
{
    if (present.group == group && !present.is_broken)
        return COVEY_OK;
    CV_TRY(cv_connection_close(NULL));
    int rank = covey_group_rank(group);
    if (covey_group_workers(group) == 1)
        return COVEY_OK;
    char arguments[ARGUMENT_BYTES] = "";
    char task[16];
    CV_TRY(cv_group_share_failure(group, rank == 0 ? start_tracker(group, arguments) : COVEY_OK));
    CV_TRY(covey_group_broadcast(group, 0, sizeof arguments, arguments));
    snprintf(task, sizeof task, "%08d", rank);
    json_t *config = json_loads(arguments, 0, NULL);
    json_object_update_new(config,
                           json_pack("{ss ss si}", "dmlc_communicator", "rabit", "dmlc_task_id",
                                     task, "dmlc_timeout", seconds_allowed(group)));
    covey_status status = call_with(config, cv_xgb.XGCommunicatorInit);
    present.group = group;
    present.is_broken = status != COVEY_OK;
    return status;
}

covey_status cv_connection_close(const covey_group *group)
{
    if (!present.group || (group && present.group != group))
        return COVEY_OK;
    if (present.is_broken || cv_group_failure(present.group) != COVEY_OK) {
        present.is_broken = true;
        return cv_fail(COVEY_ERR_RESTART, "XGBoost's connection to the other workers has failed");
    }
    covey_status status = CV_XGB(XGCommunicatorFinalize());
    if (present.tracker) {
        CV_THEN(status, CV_XGB(XGTrackerWaitFor(present.tracker, "{\"timeout\":60}")));
        CV_THEN(status, CV_XGB(XGTrackerFree(present.tracker)));
    }
    present.is_broken = status != COVEY_OK;
    if (status == COVEY_OK)
        memset(&present, 0, sizeof present);
    return status;
}

void cv_connection_break(void)
{
    present.is_broken |= present.group != NULL;
}
