#include "preload/shim/events/warning.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "preload/wire/sys.h"

static uint64_t original;

static uint64_t identify_stderr(void)
{
    struct statx status = {0};
    if (SYS(statx, STDERR_FILENO, "", AT_EMPTY_PATH, STATX_INO, &status) != 0)
        return 0;
    return status.stx_ino ^ (uint64_t)status.stx_dev_major << 52 ^
           (uint64_t)status.stx_dev_minor << 40;
}

void warning_prepare(void)
{
    original = identify_stderr();
}

void warn_user(const char *message)
{
    /* A pipe with no reader would raise SIGPIPE, and a full one would block. */
    struct pollfd state = {.fd = STDERR_FILENO, .events = POLLOUT};
    struct timespec now = {0};
    if (original == 0 || identify_stderr() != original || SYS(ppoll, &state, 1, &now, NULL) != 1 ||
        state.revents != POLLOUT)
        return;
    struct iovec parts[] = {{"fragtrace: ", 11}, {(char *)message, strlen(message)}, {"\n", 1}};
    SYS(writev, STDERR_FILENO, parts, 3);
}
