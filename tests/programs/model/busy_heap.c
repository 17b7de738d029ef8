/* busy_heap THREADS: allocates and frees without a pause, and checks each block, until its input
 * ends. With 0 the only thread does that, and so takes no locks. */
#include <poll.h>
#include <pthread.h>

#include "scenarios/scenario.h"

enum { SLOTS = 2000 };

static void *churn(void *seed)
{
    unsigned state = (unsigned)(size_t)seed;
    size_t *slots[SLOTS] = {0};
    while (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) == 0) {
        for (size_t i = 0; i < SLOTS; i++) {
            size_t slot = rand_r(&state) % SLOTS;
            require(slots[slot] == NULL || *slots[slot] == slot, "a block changed");
            free(slots[slot]);
            slots[slot] = malloc(8 + rand_r(&state) % (i % 8 == 0 ? 8000 : 200));
            *slots[slot] = slot;
        }
    }
    return NULL;
}

int main(int argc, char **argv)
{
    require(argc == 2, "usage");
    for (size_t i = 0; i < (size_t)atoi(argv[1]); i++)
        require(pthread_create(&(pthread_t){0}, NULL, churn, (void *)(i + 1)) == 0,
                "pthread_create");
    checkpoint("idle");
    churn(NULL);
    return 0;
}
