#include "preload/wire/connection.h"

#include <poll.h>
#include <sys/time.h>
#include <unistd.h>

#include "preload/wire/producer.h"
#include "preload/wire/sys.h"

/* Under Yama only an ancestor may open a process's memory, which the recorder is not. So the
 * process opens it, for a recorder of its own user or of root. */
static bool send_with_memory(long fd, const struct join_request *request)
{
    struct ucred peer = {0};
    socklen_t peer_bytes = sizeof peer;
    if (SYS(getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes) != 0 ||
        (peer.uid != 0 && peer.uid != geteuid()))
        return false;
    int memory = (int)SYS(openat, AT_FDCWD, "/proc/self/mem", O_RDONLY | O_CLOEXEC);
    if (memory < 0)
        return false;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof memory)] = {0};
    struct iovec body = {(void *)request, sizeof *request};
    struct msghdr message = {.msg_iov = &body,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = (struct cmsghdr){CMSG_LEN(sizeof memory), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &memory, sizeof memory);
    long sent = SYS(sendmsg, fd, &message, MSG_NOSIGNAL);
    SYS(close, memory);
    return sent == (long)sizeof *request;
}

/* Returns the connection, or -1. */
static int send_request(const char *session, const struct join_request *request)
{
    struct sockaddr_un address;
    socklen_t length = control_address(&address, session);
    struct timeval patience = {.tv_sec = RING_PATIENCE_SECONDS};
    long fd = SYS(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (sys_failed(fd))
        return -1;
    SYS(setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    long result;
    do
        result = SYS(connect, fd, &address, length);
    while (result == -EINTR);
    if (result == 0 && request->kind == JOIN_IMAGE && send_with_memory(fd, request))
        return (int)fd;
    if (result == 0)
        result = SYS(sendto, fd, request, sizeof *request, MSG_NOSIGNAL);
    if (result == (long)sizeof *request)
        return (int)fd;
    SYS(close, fd);
    return -1;
}

static bool await_reply(int fd)
{
    struct pollfd wanted = {.fd = fd, .events = POLLIN};
    struct timespec left = {.tv_sec = RING_PATIENCE_SECONDS};
    long result;
    do
        result = SYS(ppoll, &wanted, 1, &left, NULL);
    while (result == -EINTR);
    return result == 1;
}

static enum join_result receive_reply(int fd, struct join_reply *reply, int fds[2])
{
    alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))] = {0};
    struct join_reply received = {0};
    struct iovec body = {&received, sizeof received};
    struct msghdr message = {.msg_iov = &body,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    if (!await_reply(fd) || SYS(recvmsg, fd, &message, MSG_CMSG_CLOEXEC) != (long)sizeof received)
        return JOIN_UNREACHABLE;
    if (received.status == CONTROL_DENIED)
        return JOIN_DENIED;

    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    size_t count = header != NULL ? (header->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
    if (count > 0)
        memcpy(fds, CMSG_DATA(header), count * sizeof(int));
    if (count == 1)
        SYS(close, fds[0]);
    if (count != 2)
        return JOIN_UNREACHABLE;
    *reply = received;
    return JOINED;
}

enum join_result connection_join(const char *session, const struct join_request *request,
                                 struct join_reply *reply, int fds[2])
{
    int fd = send_request(session, request);
    if (fd < 0)
        return JOIN_UNREACHABLE;
    enum join_result result = receive_reply(fd, reply, fds);
    SYS(close, fd);
    return result;
}

void connection_ask_plan(const char *session, struct linked_plan *plan)
{
    int fd = send_request(session,
                          &(struct join_request){.version = CONTROL_VERSION, .kind = JOIN_LINKED});
    if (fd < 0)
        return;
    if (await_reply(fd) && SYS(recvfrom, fd, NULL, 0, MSG_PEEK | MSG_TRUNC) == (long)sizeof *plan)
        SYS(recvfrom, fd, plan, sizeof *plan, 0);
    SYS(close, fd);
}

bool connection_notify(const char *session, const struct join_request *request)
{
    int fd = send_request(session, request);
    if (fd >= 0)
        SYS(close, fd);
    return fd >= 0;
}
