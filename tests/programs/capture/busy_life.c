/* Does a little of all that the tracer follows: threads, a large release, a fork and an exec. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile kept;

static void *work(void *unused)
{
    for (int i = 0; i < 5000; i++)
        free(kept = malloc(100));
    kept = memset(malloc(40 << 20), 1, 40 << 20);
    usleep(50000);
    free(kept);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (argc > 1)
        return 0;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
    if (fork() == 0)
        execl(argv[0], argv[0], "child", NULL);
    int status = 1;
    wait(&status);
    return status;
}
