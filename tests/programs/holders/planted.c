/* Each lose_ function loses blocks in one way, and each keep_ function keeps one in an odd place.
 * With an argument it also keeps those that Valgrind does not see. */
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define CASE static __attribute__((noinline, noclone))
#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

struct node {
    struct node *next;
    char rest[40];
};

void *plain, *twice_a, *twice_b, **roomy;
char *inside;
uintptr_t tagged;
struct {
    struct node *head, *tail;
} queue;
__thread void *own;
static sem_t ready;
static ucontext_t in_main, in_coroutine;

CASE void lose_list(void)
{
    struct node *head = NULL;
    for (int i = 0; i < 100; i++) {
        struct node *node = calloc(1, sizeof *node);
        node->next = head;
        head = node;
    }
    USE(head);
}

CASE void lose_cycle(void)
{
    struct node *nodes[2];
    for (volatile int i = 0; i < 2; i++)
        nodes[i] = calloc(1, sizeof **nodes);
    nodes[0]->next = nodes[1];
    nodes[1]->next = nodes[0];
    USE(nodes[0]);
}

CASE void lose_with_owner(void)
{
    void **owner = malloc(3000);
    owner[300] = calloc(1, 301);
    USE(owner);
    free(owner);
}

CASE void lose_large(void)
{
    USE(calloc(1, 160 << 10)); /* mapped, yet seldom hit by a random 32-bit word */
}

CASE void *lose_on_ended_stack(void *unused)
{
    void *volatile block = calloc(1, 303);
    (void)block;
    return unused;
}

/* Its last word is where the allocator's header for the rest of the heap begins. */
CASE void lose_last(void)
{
    USE(calloc(1, 5000));
}

CASE void keep_in_globals(void)
{
    plain = calloc(1, 401);
    inside = (char *)calloc(1, 402) + 100;
    twice_a = twice_b = calloc(1, 403);
}

CASE void keep_in_queue(void)
{
    for (int i = 0; i < 50; i++) {
        struct node *node = calloc(1, sizeof *node);
        *(queue.tail != NULL ? &queue.tail->next : &queue.head) = node;
        queue.tail = node;
    }
}

CASE void keep_in_mapping(int flags, int protection)
{
    void **page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
    *page = calloc(1, 404);
    mprotect(page, 4096, protection);
}

CASE void *keep_on_stack(void *unused)
{
    void *volatile block = calloc(1, 405);
    own = calloc(1, 406);
    sem_post(&ready);
    pause();
    free(block);
    return unused;
}

CASE void keep_in_coroutine(void)
{
    void *volatile block = calloc(1, 407);
    swapcontext(&in_coroutine, &in_main);
    free(block);
}

CASE void keep_oddly(void)
{
    getcontext(&in_coroutine);
    in_coroutine.uc_stack.ss_size = 1 << 16;
    in_coroutine.uc_stack.ss_sp =
        mmap(NULL, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    makecontext(&in_coroutine, keep_in_coroutine, 0);
    swapcontext(&in_main, &in_coroutine);

    *(void **)sbrk(4096) = calloc(1, 408);
    tagged = (uintptr_t)calloc(1, 409) | (sizeof tagged == 8 ? (uintptr_t)(0xabcdULL << 48) : 1);
    roomy = calloc(1, 33);
    roomy[malloc_usable_size(roomy) / sizeof *roomy - 1] = calloc(1, 410);
    keep_in_mapping(MAP_PRIVATE, PROT_NONE);
}

int main(int argc, char **argv)
{
    (void)argv;
    pthread_t thread;
    pthread_create(&thread, NULL, keep_on_stack, NULL);
    sem_wait(&ready);
    own = calloc(1, 400);
    keep_in_globals();
    keep_in_queue();
    keep_in_mapping(MAP_PRIVATE, PROT_READ);
    keep_in_mapping(MAP_SHARED, PROT_READ | PROT_WRITE);
    if (argc > 1)
        keep_oddly();

    pthread_create(&thread, NULL, lose_on_ended_stack, NULL);
    pthread_join(thread, NULL);
    lose_list();
    lose_cycle();
    lose_large();
    lose_with_owner();
    lose_last();
}
