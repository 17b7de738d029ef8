/* A master with workers. Each worker starts with blocks of its own. The master obeys lines, and
 * answers each with its workers' pids:
 *   leak     each worker leaks 1,000 blocks of KIB KiB, and the master none
 *   replace  the first worker is killed, and another takes its place
 * usage: prefork WORKERS [KIB] */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_WORKERS = 1000, BLOCKS = 1000, OLD_BYTES = 2000 };

static struct worker {
    pid_t pid;
    int fd;
} workers[MAX_WORKERS];
static size_t leaked_bytes;
void *volatile latest;

__attribute__((noinline)) static void leak_in_worker(size_t bytes)
{
    for (int i = 0; i < BLOCKS; i++)
        latest = memset(malloc(bytes), 1, bytes);
}

static _Noreturn void work(int fd)
{
    char byte = 0;
    dup2(fd, STDIN_FILENO);
    closefrom(STDERR_FILENO + 1);
    leak_in_worker(OLD_BYTES);
    while (write(STDIN_FILENO, &byte, 1) == 1 && read(STDIN_FILENO, &byte, 1) == 1)
        leak_in_worker(leaked_bytes);
    _exit(0);
}

static void await(const struct worker *worker)
{
    char byte;
    if (read(worker->fd, &byte, 1) != 1)
        exit(1);
}

static void start(struct worker *worker)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        exit(1);
    *worker = (struct worker){fork(), ends[0]};
    if (worker->pid == 0)
        work(ends[1]);
    close(ends[1]);
    await(worker);
}

static void stop(const struct worker *worker)
{
    close(worker->fd);
    waitpid(worker->pid, NULL, 0);
}

int main(int argc, char **argv)
{
    int count = atoi(argv[1]);
    leaked_bytes = (size_t)(argc > 2 ? atoi(argv[2]) : 1) << 10;
    for (int i = 0; i < count; i++)
        start(&workers[i]);
    setlinebuf(stdout);
    puts("ready");
    for (char line[32]; fgets(line, sizeof line, stdin) != NULL; puts("")) {
        if (strcmp(line, "replace\n") == 0) {
            kill(workers[0].pid, SIGKILL);
            stop(&workers[0]);
            start(&workers[0]);
        }
        for (int i = 0; i < count; i++) {
            if (strcmp(line, "leak\n") == 0 && write(workers[i].fd, "", 1) == 1)
                await(&workers[i]);
            printf("%d ", workers[i].pid);
        }
    }
    for (int i = 0; i < count; i++)
        stop(&workers[i]);
    return 0;
}
