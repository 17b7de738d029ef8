/* stalls MIB [BYTES]: fills a heap of that size with small blocks, of mixed sizes unless one is
 * given. Prints the seconds that one copy of it takes, from process to process and into memory that
 * is already resident. Then, for each line of input, it prints the longest time for which it has
 * not run since the line before. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <poll.h>
#include <sys/uio.h>
#include <time.h>

#include "scenarios/scenario.h"

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double copying_seconds(void *heap, size_t size)
{
    void *room = mmap(NULL, size, PROT_READ | PROT_WRITE, ANONYMOUS | MAP_POPULATE, -1, 0);
    double began = seconds();
    for (size_t done = 0; done < size;) { /* a call moves less than 2 GiB */
        ssize_t moved =
            process_vm_readv(getpid(), &(struct iovec){(char *)room + done, size - done}, 1,
                             &(struct iovec){(char *)heap + done, size - done}, 1, 0);
        require(moved > 0, "process_vm_readv");
        done += (size_t)moved;
    }
    double taken = seconds() - began;
    munmap(room, size);
    return taken;
}

int main(int argc, char **argv)
{
    require(argc >= 2, "usage");
    size_t size = (size_t)atoi(argv[1]) * MIB;
    char *heap = malloc(100), *last = heap;
    for (size_t i = 0; last < heap + size; i++) {
        char *previous = last;
        last = memset(malloc(argc > 2 ? (size_t)atoi(argv[2]) : 200 + i % 7 * 100), 1, 200);
        if (argc == 2 && i % 3 == 1)
            free(previous);
    }
    dprintf(STDOUT_FILENO, "%f\n", copying_seconds(heap, size));
    for (double longest = 0, before = seconds();;) {
        int asked = poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 1);
        double now = seconds();
        longest = now - before > longest ? now - before : longest;
        before = now;
        if (asked > 0 && read(STDIN_FILENO, &(char){0}, 1) <= 0)
            return 0;
        if (asked > 0) {
            dprintf(STDOUT_FILENO, "%f\n", longest);
            longest = 0;
        }
    }
}
