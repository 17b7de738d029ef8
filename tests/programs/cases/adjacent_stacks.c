// A thread on a stack of the caller's runs a coroutine on the mapping just below it, unmaps the
// coroutine's stack, and allocates again. Readable memory next to a stack is not part of that
// stack.
// expect-exit: 0
// expect-leak: leak_in_coroutine 10 1
// expect-leak: leak_afterwards 20 1
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_BYTES = 1 << 20 };

static ucontext_t caller, coroutine;
static void *volatile sink;

__attribute__((noinline)) void leak_in_coroutine(void)
{
    sink = malloc(10);
}
__attribute__((noinline)) void leak_afterwards(void)
{
    sink = malloc(20);
}

static void *work(void *stack)
{
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, leak_in_coroutine, 0);
    swapcontext(&caller, &coroutine);
    munmap(stack, STACK_BYTES);
    leak_afterwards();
    return NULL;
}

int main(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    char *both =
        mmap(NULL, 2 * STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, both + STACK_BYTES, STACK_BYTES);
    if (pthread_create(&thread, &attributes, work, both) != 0 || pthread_join(thread, NULL) != 0)
        return 1;
    puts("ok");
    return 0;
}
