/* A thread faults, or with an argument aborts, once the first thread sleeps inside _exit, which it
 * never does untraced. */
#include "scenarios/scenario.h"
#include <pthread.h>
#include <stdatomic.h>

static atomic_int watching, exiting;
static int *volatile destroyed;

static int first_thread_sleeps(int fd)
{
    char text[256] = "";
    require(pread(fd, text, sizeof text - 1, 0) > 0, "/proc/self/stat");
    return strstr(text, ") S ") != NULL;
}

static void *linger(void *aborts)
{
    int fd = open("/proc/self/stat", O_RDONLY);
    watching = 1;
    while (!exiting || !first_thread_sleeps(fd))
        continue;
    if (aborts != NULL)
        abort();
    *destroyed = 1;
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    require(pthread_create(&thread, NULL, linger, argv[argc > 1 ? 1 : argc]) == 0, "a thread");
    for (int i = 0; i < 2000; i++) /* a long map makes a long snapshot */
        require(mmap(NULL, 1, i % 2 ? PROT_READ : PROT_NONE, ANONYMOUS, -1, 0) != MAP_FAILED,
                "mmap");
    while (!watching)
        continue;
    exiting = 1;
    _exit(3);
}
