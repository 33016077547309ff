#include "launch/network.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/random.h>
#include <unistd.h>

#define SOCKET_KIND (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)
#define BACKLOG 4096
#define MOST_ADDRESSES 64
/* Less than the launcher waits for a start, so that the keeper's message gets there in time. */
#define CALL_SECONDS 8.0

covey_status random_name(char *name)
{
    uint64_t bits[2];
    if (getrandom(bits, sizeof bits, 0) != sizeof bits)
        return cv_fail_errno(COVEY_ERR_IO, "cannot get random bytes");
    snprintf(name, RANDOM_NAME_BYTES, "covey-%s%s", cv_hex_of(bits[0]).text,
             cv_hex_of(bits[1]).text);
    return COVEY_OK;
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static covey_status listen_at(int fd, const void *address, socklen_t length, int *result)
{
    if (fd >= 0 && bind(fd, address, length) == 0 && listen(fd, BACKLOG) == 0) {
        *result = fd;
        return COVEY_OK;
    }
    cv_set_system_error("cannot open a socket for the workers' messages");
    cv_close(&fd);
    return COVEY_ERR_IO;
}

covey_status listen_locally(char *name, int *fd)
{
    struct sockaddr_un address;
    CV_TRY(random_name(name));
    socklen_t length = cv_local_address(name, &address);
    return listen_at(socket(AF_UNIX, SOCKET_KIND, 0), &address, length, fd);
}

/* Those by which another host might reach this one, each followed by a blank. */
static void list_own_addresses(char *list, size_t room)
{
    struct ifaddrs *interfaces = NULL;
    list[0] = '\0';
    if (getifaddrs(&interfaces) != 0)
        return;
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next) {
        char text[NI_MAXHOST];
        size_t used = strlen(list);
        int family = at->ifa_addr ? at->ifa_addr->sa_family : AF_UNSPEC;
        if ((family != AF_INET && family != AF_INET6) || !(at->ifa_flags & IFF_UP) ||
            (at->ifa_flags & IFF_LOOPBACK))
            continue;
        socklen_t length =
            family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
        /* An address that names its interface means nothing on another host. */
        if (getnameinfo(at->ifa_addr, length, text, sizeof text, NULL, 0, NI_NUMERICHOST) == 0 &&
            !strchr(text, '%') && used + strlen(text) + 1 < room)
            snprintf(list + used, room - used, "%s ", text);
    }
    freeifaddrs(interfaces);
}

covey_status listen_on_network(contact *own, int *fd)
{
    struct sockaddr_storage address = {.ss_family = AF_INET6};
    socklen_t length = sizeof address;
    list_own_addresses(own->addresses, sizeof own->addresses);
    if (!strchr(own->addresses, ':'))
        address.ss_family = AF_INET;
    int opened = socket(address.ss_family, SOCKET_KIND, 0);
    if (address.ss_family == AF_INET6)
        set_option(opened, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    CV_TRY(listen_at(opened, &address, length, fd));
    if (getsockname(*fd, (struct sockaddr *)&address, &length) != 0 ||
        getnameinfo((struct sockaddr *)&address, length, NULL, 0, own->port, sizeof own->port,
                    NI_NUMERICSERV) != 0)
        return cv_fail_errno(COVEY_ERR_IO, "cannot find the port for the workers' messages");
    return COVEY_OK;
}

int accept_caller(int listener)
{
    errno = EAGAIN;
    return listener < 0 ? -1 : accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
}

/* Takes over `fd`. The messages after the welcome stay in the channel. */
static bool is_welcomed(int fd, const char *hello, channel *opened)
{
    cv_message_kind kind;
    char *text;
    *opened = (channel){.fd = fd};
    channel_send(opened, CV_MESSAGE_HELLO, hello);
    if (channel_await(opened, &kind, &text) && kind == CV_MESSAGE_WELCOME)
        return true;
    channel_close(opened);
    return false;
}

/* This call blocks, since a launcher with a long queue of callers would otherwise refuse it. */
static bool call_locally(const char *name, const char *hello, channel *opened)
{
    struct sockaddr_un address;
    socklen_t length = cv_local_address(name, &address);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, length) == 0)
        return is_welcomed(fd, hello, opened);
    cv_close(&fd);
    return false;
}

static int start_call(const char *address, const char *port, int patience)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                             .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    if (getaddrinfo(address, port, &hints, &found) != 0)
        return -1;
    int fd = socket(found->ai_family, SOCKET_KIND, 0);
    if (fd >= 0 && connect(fd, found->ai_addr, found->ai_addrlen) != 0 && errno != EINPROGRESS)
        cv_close(&fd);
    freeaddrinfo(found);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, CV_MIN(CV_MAX(patience / 4, 1), 30));
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, CV_MIN(CV_MAX(patience / 4, 1), 30));
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, CV_MIN(CV_MAX(patience / 30, 3), 127));
    return fd;
}

/* Every host may have an address such as that of Docker's bridge, which then leads to itself. */
static size_t start_calls(const contact *launcher, int patience, struct pollfd *calls)
{
    char own[sizeof launcher->addresses + 1] = " ";
    char theirs[sizeof launcher->addresses];
    char *rest;
    size_t count = 0;
    list_own_addresses(own + 1, sizeof own - 1);
    memcpy(theirs, launcher->addresses, sizeof theirs);
    for (const char *address = strtok_r(theirs, " ", &rest); address && count < MOST_ADDRESSES;
         address = strtok_r(NULL, " ", &rest)) {
        char word[NI_MAXHOST + 2];
        snprintf(word, sizeof word, " %s ", address);
        int fd = strstr(own, word) ? -1 : start_call(address, launcher->port, patience);
        if (fd >= 0)
            calls[count++] = (struct pollfd){.fd = fd, .events = POLLOUT};
    }
    return count;
}

/* All addresses are tried at once, since one on another network may never answer. */
static bool call_by_network(const contact *launcher, const char *hello, int patience,
                            channel *opened)
{
    struct pollfd calls[MOST_ADDRESSES];
    size_t count = start_calls(launcher, patience, calls);
    bool is_open = false;
    for (double began = cv_now(); !is_open && count && cv_now() - began < CALL_SECONDS;) {
        poll(calls, count, 100);
        for (size_t i = count; !is_open && i-- > 0;) {
            if (!calls[i].revents)
                continue;
            is_open = is_welcomed(calls[i].fd, hello, opened);
            calls[i] = calls[--count];
        }
    }
    for (size_t i = 0; i < count; i++)
        close(calls[i].fd);
    return is_open;
}

covey_status call_launcher(const contact *launcher, const greeting *own, int patience,
                           channel *opened)
{
    char hello[RANDOM_NAME_BYTES + sizeof *own + 32];
    snprintf(hello, sizeof hello, "%s %d %d -%s %s", launcher->secret, own->rank, own->free_port,
             own->fence, own->host);
    if (call_locally(launcher->local_name, hello, opened))
        return COVEY_OK;
    if (!launcher->port[0])
        return cv_fail(COVEY_ERR_IO, "cannot reach the launcher, which expects its workers on its "
                                     "own host; name other hosts with --hostfile");
    if (call_by_network(launcher, hello, patience, opened))
        return COVEY_OK;
    return cv_fail(COVEY_ERR_IO,
                   "cannot reach the launcher at %.300son TCP port %s; let the hosts reach each "
                   "other on any port, as MPI also needs",
                   launcher->addresses, launcher->port);
}

bool read_greeting(const contact *own, const char *text, greeting *found)
{
    size_t length = strlen(own->secret);
    char *at = (char *)text + length;
    if (strncmp(text, own->secret, length) != 0)
        return false;
    found->rank = (int)strtol(at, &at, 10);
    found->free_port = (int)strtol(at, &at, 10);
    at += strspn(at, " -");
    /* Without a fence, this leaves the host's name alone. */
    length = at[-1] == '-' ? strcspn(at, " /") : 0;
    snprintf(found->fence, sizeof found->fence, "%.*s", (int)length, at);
    snprintf(found->host, sizeof found->host, "%s", at + length + (at[length] == ' '));
    return true;
}

/* Keep-alive covers a connection with nothing to send. TCP_USER_TIMEOUT would cover the rest, but
 * also ends one whose launcher is merely suspended, and so reads nothing. */
bool is_cut_off(const channel *launcher, int patience)
{
    struct tcp_info state;
    return getsockopt(launcher->fd, IPPROTO_TCP, TCP_INFO, &state, &(socklen_t){sizeof state}) ==
               0 &&
           (state.tcpi_retransmits > 1 || state.tcpi_probes > 1) &&
           state.tcpi_last_ack_recv / 1000 >= (uint32_t)patience;
}

int find_free_port(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    int fd = socket(AF_INET, SOCKET_KIND, 0);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) == 0)
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    cv_close(&fd);
    return ntohs(address.sin_port);
}

bool is_own_address(const char *text)
{
    char own[sizeof(contact){0}.addresses] = " 127.0.0.1 ::1 ";
    char word[NI_MAXHOST + 2];
    list_own_addresses(own + strlen(own), sizeof own - strlen(own));
    snprintf(word, sizeof word, " %s ", text);
    return strstr(own, word) != NULL;
}

bool is_on_network(const channel *keeper)
{
    int family = AF_UNIX;
    getsockopt(keeper->fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    return family != AF_UNIX;
}

void find_address(const channel *target, const channel *viewer, char *text)
{
    static const char mapped[] = "::ffff:";
    struct sockaddr_storage address;
    struct sockaddr *any = (struct sockaddr *)&address;
    socklen_t length = sizeof address;
    char found[ADDRESS_BYTES] = "127.0.0.1";
    if (is_on_network(target) ? getpeername(target->fd, any, &length) == 0
                              : is_on_network(viewer) && getsockname(viewer->fd, any, &length) == 0)
        getnameinfo(any, length, found, sizeof found, NULL, 0, NI_NUMERICHOST);
    bool is_mapped = strncmp(found, mapped, strlen(mapped)) == 0;
    snprintf(text, ADDRESS_BYTES, "%s", found + (is_mapped ? strlen(mapped) : 0));
}
