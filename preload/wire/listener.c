#include "preload/wire/listener.h"

#include <sys/random.h>

#include "preload/wire/sys.h"
#include "schema/control.h"

int listener_open(char *name)
{
    uint8_t random[12] = {0};
    long result = SYS(getrandom, random, sizeof random, 0);
    if (sys_failed(result))
        return (int)result;
    for (size_t i = 0; i < 2 * sizeof random; i++)
        name[i] = "0123456789abcdef"[random[i / 2] >> (i % 2 * 4) & 15];
    name[2 * sizeof random] = '\0';

    struct sockaddr_un address;
    socklen_t length = control_address(&address, name);
    long fd = SYS(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (sys_failed(fd))
        return (int)fd;
    result = SYS(bind, fd, &address, length);
    if (result == 0)
        result = SYS(listen, fd, SOMAXCONN);
    if (result == 0)
        result = SYS(fcntl, fd, F_DUPFD_CLOEXEC, 3);
    SYS(close, fd);
    return (int)result;
}
