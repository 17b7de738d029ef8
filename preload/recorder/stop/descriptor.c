#include "preload/recorder/stop/descriptor.h"

#include <fcntl.h>
#include <linux/major.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <termios.h>
#include <unistd.h>

#include "common/system/call_numbers.h"
#include "preload/recorder/stop/thread.h"

enum { US_PER_TERMINAL_TICK = 100000 };

static int copy_of(pid_t pid, int number)
{
    int process = (int)syscall(SYS_pidfd_open, pid, 0);
    if (process < 0)
        return -1;
    int copy = (int)syscall(SYS_pidfd_getfd, process, number, 0);
    close(process);
    return copy;
}

static int socket_option(int socket, int name)
{
    int value = 0;
    getsockopt(socket, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

static void describe_socket(struct descriptor *descriptor, int socket, bool sending)
{
    struct timeval timeout = {0};
    getsockopt(socket, SOL_SOCKET, sending ? SO_SNDTIMEO : SO_RCVTIMEO, &timeout,
               &(socklen_t){sizeof timeout});
    descriptor->timeout_us = MIN(timeout.tv_sec, INT32_MAX) * G_USEC_PER_SEC + timeout.tv_usec;
    descriptor->is_stream = socket_option(socket, SO_TYPE) == SOCK_STREAM;
    descriptor->passes_rights = socket_option(socket, SO_DOMAIN) == AF_UNIX;
    if (descriptor->is_stream)
        descriptor->least_bytes = (uint64_t)socket_option(socket, SO_RCVLOWAT);
}

/* A Unix socket's name says its type from Linux 5.15. */
static void describe_socket_by_name(struct descriptor *descriptor, const char *path)
{
    char name[32] = "";
    getxattr(path, "system.sockprotoname", name, sizeof name - 1);
    descriptor->passes_rights = strcmp(name, "UNIX-STREAM") == 0;
    descriptor->is_stream = descriptor->passes_rights || g_str_has_prefix(name, "TCP");
}

/* /dev/zero, /dev/full, /dev/random and /dev/urandom. */
static bool is_endless(const struct statx *device)
{
    enum { MINORS = 1 << 5 | 1 << 7 | 1 << 8 | 1 << 9 };
    return device->stx_rdev_major == MEM_MAJOR && device->stx_rdev_minor < 16 &&
           (MINORS >> device->stx_rdev_minor & 1);
}

/* /dev/ptmx answers with the settings of its other side, which its own reads do not follow. */
static bool may_be_terminal(const struct statx *device)
{
    enum { PTMX_MINOR = 2 };
    return device->stx_rdev_major != TTYAUX_MAJOR || device->stx_rdev_minor != PTMX_MINOR;
}

static void describe_terminal(struct descriptor *descriptor, int terminal)
{
    struct termios settings;
    if (tcgetattr(terminal, &settings) != 0 || (settings.c_lflag & ICANON))
        return;
    descriptor->least_bytes = settings.c_cc[VMIN];
    descriptor->timeout_us = (int64_t)settings.c_cc[VTIME] * US_PER_TERMINAL_TICK;
}

static bool blocks(pid_t id, int number)
{
    g_autofree char *name = g_strdup_printf("fdinfo/%d", number);
    g_autoptr(GString) text = thread_file(id, name);
    const char *flags = text != NULL ? strstr(text->str, "flags:") : NULL;
    return flags != NULL && !(strtoul(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK);
}

struct descriptor descriptor_of(pid_t pid, pid_t id, int number, bool sending)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", id, number);
    struct statx file;
    if (!blocks(id, number) || statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &file) != 0)
        return (struct descriptor){0};
    struct descriptor descriptor = {.type = file.stx_mode & S_IFMT, .least_bytes = 1};
    bool is_device = descriptor.type == S_IFCHR;
    if (is_device && is_endless(&file))
        descriptor.least_bytes = UINT64_MAX;
    bool has_settings =
        descriptor.type == S_IFSOCK || (is_device && !sending && may_be_terminal(&file));
    int copy = has_settings ? copy_of(pid, number) : -1;
    if (copy < 0 && descriptor.type == S_IFSOCK)
        describe_socket_by_name(&descriptor, path);
    if (copy < 0)
        return descriptor;
    if (is_device)
        describe_terminal(&descriptor, copy);
    else
        describe_socket(&descriptor, copy, sending);
    close(copy);
    return descriptor;
}

void descriptor_clear_error(pid_t pid, int number)
{
    int copy = copy_of(pid, number);
    if (copy >= 0) {
        socket_option(copy, SO_ERROR);
        close(copy);
    }
}
