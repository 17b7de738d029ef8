/* Threads allocate, resize and free at random, through slots that they all share, so blocks change
 * hands all the time. At each pause it prints its own table of what is live.
 * Usage: shadow SEED */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 4, SLOTS = 500, PAUSES = 3, STEPS = 20000 };

static struct slot {
    atomic_flag taken;
    void *block;
    size_t size;
} slots[SLOTS];
static pthread_barrier_t barrier;

static NOINLINE void shadowed(struct slot *slot, unsigned *seed)
{
    size_t size = 1 + rand_r(seed) % (rand_r(seed) % 50 ? 2000 : 300000);
    int choice = rand_r(seed) % 6;
    if (choice != 0)
        free(slot->block);
    slot->size = size;
    switch (choice) {
    case 0:
        slot->block = realloc(slot->block, size);
        break;
    case 1:
        slot->block = malloc(size);
        break;
    case 2:
        slot->block = calloc(1, size);
        break;
    case 3:
        slot->block = memalign(16 << rand_r(seed) % 6, size);
        break;
    default:
        slot->block = NULL;
    }
}

static void *work(void *given)
{
    unsigned seed = (unsigned)(size_t)given;
    for (int pause = 0; pause < PAUSES; pause++) {
        for (int i = 0; i < STEPS; i++) {
            struct slot *slot = &slots[rand_r(&seed) % SLOTS];
            if (!atomic_flag_test_and_set(&slot->taken)) {
                shadowed(slot, &seed);
                atomic_flag_clear(&slot->taken);
            }
        }
        pthread_barrier_wait(&barrier);
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];
    size_t seed = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
    if (seed % 2)
        mallopt(M_ARENA_MAX, 1);
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, (void *)(seed * THREADS + i));
    for (int pause = 0; pause < PAUSES; pause++) {
        char label[] = {(char)('0' + pause), '\0'};
        pthread_barrier_wait(&barrier);
        fragtrace_mark(label);
        for (struct slot *slot = slots; slot < slots + SLOTS; slot++)
            if (slot->block)
                printf("%d %zu %zu %zu\n", pause, (size_t)slot->block, slot->size,
                       malloc_usable_size(slot->block));
        pthread_barrier_wait(&barrier);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
