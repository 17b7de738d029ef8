// One blocking write of 1 MiB to a pipe, and one recv(MSG_WAITALL). The program has no signal
// handler, so untraced each returns the whole count. Run `inspect PID --heap` or `attach PID`
// within its first 2 s, or record it with --holders and give it a mark.
// expect-exit: 0
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { SIZE = 1 << 20 };
static char buffer[SIZE];
static int pipe_ends[2], sockets[2];
static ssize_t written, received;

static void *writer(void *unused)
{
    written = write(pipe_ends[1], buffer, SIZE);
    close(pipe_ends[1]);
    return unused;
}
static void *receiver(void *unused)
{
    char message[100];
    received = recv(sockets[0], message, 100, MSG_WAITALL);
    return unused;
}

int main(void)
{
    pthread_t a, b;
    static char sink[SIZE];
    if (pipe(pipe_ends) || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) ||
        write(sockets[1], buffer, 40) != 40)
        return 2;
    pthread_create(&a, NULL, writer, NULL);
    pthread_create(&b, NULL, receiver, NULL);
    sleep(2);
    while (read(pipe_ends[0], sink, SIZE) > 0) {
    }
    if (write(sockets[1], buffer, 60) != 60)
        return 2;
    pthread_join(a, NULL);
    pthread_join(b, NULL);
    if (written != SIZE || received != 100) {
        printf("write gave %zd of %d, recv gave %zd of 100\n", written, SIZE, received);
        return 1;
    }
    puts("ok");
    return 0;
}
