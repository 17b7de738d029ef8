#include "common/trace/control.h"

#include <errno.h>
#include <sys/time.h>
#include <unistd.h>

/* Returns 0 or an errno. */
static int exchange(int fd, const char *session, const struct control_request *request,
                    struct control_reply *reply)
{
    struct sockaddr_un address;
    socklen_t length = control_address(&address, session);
    if (connect(fd, (struct sockaddr *)&address, length) != 0 ||
        send(fd, request, sizeof *request, MSG_NOSIGNAL) < 0)
        return errno;

    *reply = (struct control_reply){0};
    ssize_t received = TEMP_FAILURE_RETRY(recv(fd, reply, sizeof *reply, 0));
    if (received < 0)
        return errno;
    return (size_t)received < sizeof reply->status ? ECONNRESET : 0;
}

int control_call(const char *session, struct control_request *request, struct control_reply *reply,
                 int timeout_ms)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    struct timeval timeout = {.tv_sec = timeout_ms / 1000, .tv_usec = timeout_ms % 1000 * 1000};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);

    request->version = CONTROL_VERSION;
    int result = exchange(fd, session, request, reply);
    close(fd);
    if (result == EAGAIN)
        return ETIMEDOUT;
    return result == EPIPE ? ECONNRESET : result;
}
