/* A thread in each kind of blocking call. It has no signal handler, so each call must give its
 * whole count, the right bytes, and no timeout before its time. Any other result aborts.
 *
 * It prints "ready". Each line of input lets every transfer move a few more bytes, and is answered
 * with the names of the timed calls that have yet to time out. The end of input completes the rest.
 *
 *   blocked_calls [NAME]     with NAME, only that call, on the only thread that can be borrowed
 */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <termios.h>
#include <unistd.h>

enum { LARGE = 4 << 20, SMALL = 250, STEP = 5000, MESSAGES = 3, TIMEOUT_MS = 1500 };

enum channel { NONE, PIPE, UNIX, PACKETS, TCP, LISTENER, TERMINAL };

struct call {
    const char *name;
    long (*make)(struct call *);
    enum channel channel;
    long bytes;   /* that it moves: LARGE if it sends, else SMALL; 0 if it is timed */
    long timeout; /* its result then; -1 is with EAGAIN */
    int own, peer;
    long moved; /* by the peer */
    char received[SMALL];
    atomic_bool expired;
    pthread_t thread;
};

static char pattern[LARGE];
static atomic_bool ending;
static const struct timespec timeout = {TIMEOUT_MS / 1000, TIMEOUT_MS % 1000 * 1000000};

#define PARTS(bytes, size) \
    ((struct iovec[]){{bytes, 7}, \
                      {(bytes) + 7, (size) / 2 - 7}, \
                      {bytes, 0}, \
                      {(bytes) + (size) / 2, (size) / 2}})
#define MESSAGE(bytes, size) (&(struct msghdr){.msg_iov = PARTS(bytes, size), .msg_iovlen = 4})
#define CALL(name, expression) \
    static long make_##name(struct call *call) \
    { \
        int fd = call->own; \
        (void)fd; \
        return expression; \
    }

static int pattern_file(void)
{
    int file = memfd_create("pattern", 0);
    assert(pwrite(file, pattern, LARGE, 0) == LARGE);
    return file;
}

static long receive_messages(struct call *call)
{
    struct iovec parts[MESSAGES];
    struct mmsghdr messages[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        parts[i] = (struct iovec){call->received + i, 1};
        messages[i].msg_hdr = (struct msghdr){.msg_iov = &parts[i], .msg_iovlen = 1};
    }
    return recvmmsg(call->own, messages, MESSAGES, 0, NULL);
}

static long wait_for_signal(void)
{
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGUSR2);
    return sigtimedwait(&awaited, NULL, &timeout);
}

static long wait_for_futex(void)
{
    int word = 0;
    return syscall(SYS_futex, &word, 0, 0, &timeout) == -1 && errno == ETIMEDOUT;
}

/* Outside libc, a caller may count on every register that the kernel keeps. */
static long wait_for_events_inline(int poller)
{
    struct epoll_event event;
#ifdef __x86_64__
    register long milliseconds __asm__("r10") = TIMEOUT_MS;
    long result = SYS_epoll_wait, count = 1;
    __asm__ volatile("syscall"
                     : "+a"(result), "+r"(milliseconds), "+d"(count)
                     : "D"(poller), "S"(&event)
                     : "rcx", "r11", "memory");
    assert(milliseconds == TIMEOUT_MS && count == 1);
    return result;
#elif defined __aarch64__
    register long result __asm__("x0") = poller, count __asm__("x2") = 1;
    register struct epoll_event *place __asm__("x1") = &event;
    register long milliseconds __asm__("x3") = TIMEOUT_MS, mask __asm__("x4") = 0;
    register long number __asm__("x8") = SYS_epoll_pwait, scratch __asm__("x9") = 9;
    __asm__ volatile("svc #0"
                     : "+r"(result), "+r"(milliseconds), "+r"(count), "+r"(scratch)
                     : "r"(place), "r"(mask), "r"(number)
                     : "memory");
    assert(milliseconds == TIMEOUT_MS && count == 1 && scratch == 9);
    return result;
#else
    return epoll_wait(poller, &event, 1, TIMEOUT_MS);
#endif
}

/* clang-format off */
CALL(write, write(fd, pattern, LARGE))
CALL(writev, writev(fd, PARTS(pattern, LARGE), 4))
CALL(send, send(fd, pattern, LARGE, 0))
CALL(sendmsg, sendmsg(fd, MESSAGE(pattern, LARGE), 0))
CALL(sendfile, sendfile(fd, pattern_file(), NULL, LARGE))
CALL(read, read(fd, call->received, SMALL))
CALL(recv, recv(fd, call->received, SMALL, MSG_WAITALL))
CALL(peek, recv(fd, call->received, SMALL, MSG_WAITALL | MSG_PEEK))
CALL(accept, accept(fd, NULL, NULL))
CALL(recvmsg, recvmsg(fd, MESSAGE(call->received, SMALL), MSG_WAITALL))
CALL(recvmmsg, receive_messages(call))
CALL(epoll, epoll_wait(fd, &(struct epoll_event){0}, 1, TIMEOUT_MS))
CALL(inline_epoll, wait_for_events_inline(fd))
CALL(poll, poll(NULL, 0, TIMEOUT_MS))
CALL(select, select(0, NULL, NULL, NULL, &(struct timeval){TIMEOUT_MS / 1000, TIMEOUT_MS % 1000 * 1000}))
CALL(sleep, nanosleep(&timeout, NULL))
CALL(signal, wait_for_signal())
CALL(futex, wait_for_futex())

static struct call calls[] = {
    {.name = "pipe-write", .make = make_write, .channel = PIPE, .bytes = LARGE},
    {.name = "pipe-writev", .make = make_writev, .channel = PIPE, .bytes = LARGE},
    {.name = "socket-write", .make = make_write, .channel = UNIX, .bytes = LARGE},
    {.name = "socket-writev", .make = make_writev, .channel = UNIX, .bytes = LARGE},
    {.name = "send", .make = make_send, .channel = UNIX, .bytes = LARGE},
    {.name = "sendmsg", .make = make_sendmsg, .channel = UNIX, .bytes = LARGE},
    {.name = "sendfile", .make = make_sendfile, .channel = UNIX, .bytes = LARGE},
    {.name = "terminal-write", .make = make_write, .channel = TERMINAL, .bytes = LARGE},
    {.name = "terminal-read", .make = make_read, .channel = TERMINAL, .bytes = SMALL / 5},
    {.name = "socket-read", .make = make_read, .channel = UNIX, .bytes = SMALL},
    {.name = "recv", .make = make_recv, .channel = UNIX, .bytes = SMALL},
    {.name = "recvmsg", .make = make_recvmsg, .channel = UNIX, .bytes = SMALL},
    {.name = "recvmmsg", .make = make_recvmmsg, .channel = PACKETS, .bytes = MESSAGES},
    {.name = "tcp-send", .make = make_send, .channel = TCP, .bytes = LARGE},
    {.name = "tcp-recv", .make = make_recv, .channel = TCP, .bytes = SMALL},
    {.name = "tcp-peek", .make = make_peek, .channel = TCP, .bytes = SMALL},
    {.name = "timed-accept", .make = make_accept, .channel = LISTENER, .timeout = -1},
    {.name = "timed-recv", .make = make_recv, .channel = UNIX, .timeout = -1},
    {.name = "timed-terminal", .make = make_read, .channel = TERMINAL},
    {.name = "epoll", .make = make_epoll},
    {.name = "inline-epoll", .make = make_inline_epoll},
    {.name = "poll", .make = make_poll},
    {.name = "select", .make = make_select},
    {.name = "sleep", .make = make_sleep},
    {.name = "signal", .make = make_signal, .timeout = -1},
    {.name = "futex", .make = make_futex, .timeout = 1},
};
/* clang-format on */

static struct call *first = calls, *end = calls + sizeof calls / sizeof *calls;

static void open_terminal(struct call *call)
{
    struct termios settings;
    call->peer = posix_openpt(O_RDWR | O_NOCTTY);
    assert(call->peer >= 0 && unlockpt(call->peer) == 0);
    call->own = open(ptsname(call->peer), O_RDWR | O_NOCTTY);
    tcgetattr(call->own, &settings);
    cfmakeraw(&settings);
    settings.c_cc[VMIN] = (cc_t)call->bytes;
    settings.c_cc[VTIME] = call->bytes == 0 ? TIMEOUT_MS / 100 : 0;
    assert(tcsetattr(call->own, TCSANOW, &settings) == 0);
}

static int open_listener(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    assert(bind(listener, (void *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
    return listener;
}

static void open_connection(int ends[2])
{
    struct sockaddr_in address;
    int listener = open_listener(), room = 64 << 10;
    getsockname(listener, (void *)&address, &(socklen_t){sizeof address});
    ends[1] = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
    assert(connect(ends[1], (void *)&address, sizeof address) == 0);
    ends[0] = accept(listener, NULL, NULL);
}

static void open_channel(struct call *call)
{
    int ends[2] = {-1, -1}, least = SMALL;
    struct timeval limit = {timeout.tv_sec, timeout.tv_nsec / 1000};
    if (call->channel == PIPE)
        assert(pipe(ends) == 0);
    else if (call->channel == TCP)
        open_connection(ends);
    else if (call->channel == LISTENER)
        ends[1] = open_listener();
    else if (call->channel == NONE)
        ends[1] = epoll_create1(0);
    else if (call->channel != TERMINAL)
        assert(!socketpair(AF_UNIX, call->channel == UNIX ? SOCK_STREAM : SOCK_DGRAM, 0, ends));
    call->peer = ends[0];
    call->own = ends[1];
    if (call->channel == TERMINAL)
        open_terminal(call);
    else if (call->bytes == 0)
        setsockopt(call->own, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    else if (call->make == make_read)
        setsockopt(call->own, SOL_SOCKET, SO_RCVLOWAT, &least, sizeof least);
}

static long now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void expect(const struct call *call, bool holds, const char *what, long figure)
{
    if (!holds) {
        fprintf(stderr, "%s: %s %ld, errno %d\n", call->name, what, figure, errno);
        abort();
    }
}

/* Sockets and terminals count time in ticks. */
static void *block(void *pointer)
{
    struct call *call = pointer;
    while (call->bytes == 0 && !ending) {
        long began_ms = now_ms(), result = call->make(call), took_ms = now_ms() - began_ms;
        expect(call, result == call->timeout && (result >= 0 || errno == EAGAIN), "gave", result);
        expect(call, took_ms >= TIMEOUT_MS - 20, "timed out after", took_ms);
        call->expired = true;
    }
    long result = call->bytes > 0 ? call->make(call) : 0;
    expect(call, result == call->bytes, "gave", result);
    expect(call, result == LARGE || !memcmp(call->received, pattern, result), "mixed up", result);
    return NULL;
}

/* Moves bytes at the far end, but leaves the call `kept` short of its count. */
static void move(struct call *call, long most, long kept)
{
    static char bytes[STEP];
    for (long target = call->moved + most;
         call->moved < target && call->moved < call->bytes - kept;) {
        long count = call->bytes == LARGE ? read(call->peer, bytes, STEP)
                                          : write(call->peer, pattern + call->moved, 1);
        expect(call, count > 0, "ended at", call->moved);
        expect(call, call->bytes != LARGE || !memcmp(bytes, pattern + call->moved, count),
               "sent other bytes at", call->moved);
        call->moved += count;
    }
}

static void *obey(void *unused)
{
    puts("ready");
    for (char line[32]; fgets(line, sizeof line, stdin) != NULL; puts("")) {
        for (struct call *call = first; call < end; call++) {
            move(call, call->bytes == LARGE ? STEP : 1, call->bytes == LARGE ? LARGE / 2 : 1);
            if (call->bytes == 0 && !call->expired)
                printf("%s ", call->name);
        }
    }
    ending = true;
    for (struct call *call = first; call < end; call++)
        move(call, LARGE, 0);
    for (struct call *call = first; call < end && end - first > 1; call++)
        if (call->bytes > 0)
            pthread_join(call->thread, NULL);
    return unused;
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (unsigned i = 0; i < LARGE; i++)
        pattern[i] = (char)(i * 2654435761U >> 13);
    while (argc > 1 && strcmp(first->name, argv[1]) != 0)
        first++;
    end = argc > 1 ? first + 1 : end;
    for (struct call *call = first; call < end; call++)
        open_channel(call);
    if (argc == 1) {
        for (struct call *call = first; call < end; call++)
            pthread_create(&call->thread, NULL, block, call);
        obey(NULL);
        return 0;
    }
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 32 << 10);
    pthread_create(&thread, &small, obey, NULL);
    block(first);
    return pthread_join(thread, NULL);
}
