// A list that was given `free` as its destructor at start-up, as GLib's and Redis's containers
// are. Nothing leaks: at most one block is live. Attach for a few seconds, then read the report.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct queue {
    void (*destroy)(void *);
    void *items[4096];
};

__attribute__((noinline)) void *make_message(size_t size)
{
    return memset(malloc(size), 1, size);
}

int main(void)
{
    struct queue *volatile queue = calloc(1, sizeof *queue);
    queue->destroy = free;
    for (int round = 0; round < 60; round++) {
        int count = round == 20 ? 4096 : 0;
        for (int i = 0; i < count; i++)
            queue->items[i] = make_message(20000);
        void *volatile pin = count ? malloc(30000) : NULL;
        (void)pin;
        for (int i = 0; i < count; i++)
            queue->destroy(queue->items[i]);
        usleep(50000);
    }
    puts("ok");
    return 0;
}
