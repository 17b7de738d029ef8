/* passing SEED MARKS: threads hand boxes of blocks to each other, resize them and shift their
 * contents, while the main thread sets marks. Only lose_one() loses anything. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "fragtrace.h"

enum { THREADS = 4, SLOTS = 8, MOST_ITEMS = 48 };

struct box {
    size_t count;
    void *items[];
};

static struct box *_Atomic slots[SLOTS];
static atomic_bool done;

static __attribute__((noinline)) void lose_one(void)
{
    void *volatile block = calloc(1, 77); // NOLINT(clang-analyzer-deadcode.DeadStores)
    block = NULL;
    (void)block;
}

static void discard(struct box *box)
{
    for (size_t i = 0; box != NULL && i < box->count; i++)
        free(box->items[i]);
    free(box);
}

/* The sizes reach from thread caches to blocks that are mappings of their own. */
static struct box *change(struct box *box, unsigned *seed)
{
    size_t count = box != NULL ? box->count : 0, wanted = rand_r(seed) % MOST_ITEMS + 1;
    for (; box != NULL && count > wanted; count--)
        free(box->items[count - 1]);
    size_t spare = rand_r(seed) % 16 == 0 ? rand_r(seed) % (1 << 20) : rand_r(seed) % 2000;
    box = realloc(box, sizeof *box + wanted * sizeof(void *) + spare);
    for (; count < wanted; count++)
        box->items[count] = malloc(rand_r(seed) % 200 + 1);
    box->count = count;
    for (int turn = 0; turn < 8; turn++) {
        void *first = box->items[0]; // NOLINT(clang-analyzer-core.uninitialized.Assign)
        memmove(box->items, box->items + 1, (count - 1) * sizeof(void *));
        box->items[count - 1] = first;
    }
    return box;
}

static void *change_once(void *box)
{
    return change(box, &(unsigned){1});
}

static void *work(void *number)
{
    unsigned seed = (unsigned)(size_t)number;
    struct box *box = NULL;
    while (!done) {
        box = atomic_exchange(&slots[rand_r(&seed) % SLOTS], change(box, &seed));
        pthread_t helper;
        if (rand_r(&seed) % 500 == 0 && pthread_create(&helper, NULL, change_once, box) == 0)
            pthread_join(helper, (void **)&box);
    }
    discard(box);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];
    if (argc != 3)
        return 2;
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, (void *)(atoi(argv[1]) * THREADS + i));
    for (int marks = atoi(argv[2]); marks > 0; marks--) {
        lose_one();
        fragtrace_mark("round");
    }
    done = 1;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}
