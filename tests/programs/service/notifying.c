/* A server as systemd expects one. It takes its socket by activation, says when it is ready, feeds
 * the watchdog, and obeys one letter from each client. It exits with 3 if the variables are meant
 * for another process, and with 4 if SIGTERM comes twice. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { LISTENER = 3, BLOCK_BYTES = 4 << 20 };

static volatile sig_atomic_t reloads, stops;
void *volatile latest;

static void count(int number)
{
    if (number == SIGHUP)
        reloads++;
    else
        stops++;
}

static void notify(const char *text)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *path = getenv("NOTIFY_SOCKET");
    if (path == NULL)
        return;
    strncpy(address.sun_path, path, sizeof address.sun_path - 1);
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    sendto(fd, text, strlen(text), 0, (struct sockaddr *)&address, sizeof address);
    close(fd);
}

static int is_for_another(const char *variable)
{
    const char *value = getenv(variable);
    return value != NULL && atoi(value) != getpid();
}

__attribute__((noinline)) static void leak_until_killed(void)
{
    for (;; usleep(50000)) {
        latest = memset(malloc(BLOCK_BYTES), 1, BLOCK_BYTES);
        notify("WATCHDOG=1");
    }
}

static void obey(int client)
{
    char letter = 0;
    if (read(client, &letter, 1) == 1)
        dprintf(client, "%d %d\n", getpid(), reloads);
    close(client);
    if (letter == 'w' && fork() == 0) { /* a worker that does not notice the server's end */
        signal(SIGTERM, SIG_DFL);
        letter = 'h';
    }
    while (letter == 'h')
        pause();
    if (letter == 'c')
        raise(SIGSEGV);
    if (letter == 'g')
        leak_until_killed();
}

int main(void)
{
    if (getenv("LISTEN_PID") == NULL || is_for_another("LISTEN_PID") ||
        is_for_another("WATCHDOG_PID"))
        return 3;
    signal(SIGHUP, count);
    signal(SIGTERM, count);
    notify("READY=1");
    while (stops == 0) {
        notify("WATCHDOG=1");
        if (poll(&(struct pollfd){LISTENER, POLLIN, 0}, 1, 100) > 0)
            obey(accept(LISTENER, NULL, NULL));
    }
    notify("STOPPING=1");
    sleep(1);
    return stops == 1 ? 0 : 4;
}
