/* Leaks from stacks that are hard to unwind. Each leak_* function is called by the one whose name
 * ends the same way. */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <alloca.h>
#include <signal.h>
#include <stdint.h>
#include <ucontext.h>

static void *volatile sink;
static ucontext_t outside, inside;

static NOINLINE void leak_in_coroutine(void)
{
    sink = malloc(101);
}
static NOINLINE void body_of_coroutine(void)
{
    leak_in_coroutine();
}

static NOINLINE void leak_in_handler(void)
{
    sink = malloc(102);
}
static NOINLINE void on_signal(int number)
{
    (void)number, leak_in_handler();
}
static NOINLINE void interrupted_by_handler(void)
{
    raise(SIGUSR1);
}

static NOINLINE void leak_when_deep(void)
{
    sink = malloc(103);
}
static NOINLINE void recurse(int depth)
{
    depth > 0 ? recurse(depth - 1) : leak_when_deep();
}

static NOINLINE void leak_when_realigned(void)
{
    sink = malloc(104);
}
static NOINLINE void frame_realigned(size_t size)
{
    _Alignas(64) char aligned[64];
    sink = aligned;
    sink = alloca(size);
    leak_when_realigned();
}

/* Both routes put the leaking frame at the same address, with stale return addresses above it. */
static NOINLINE void leak_under_alloca(void)
{
    sink = malloc(105);
}
static NOINLINE void pad_down_to(uintptr_t floor)
{
    sink = alloca((uintptr_t)__builtin_frame_address(0) - floor);
    leak_under_alloca();
}
static NOINLINE void indirect_alloca(uintptr_t floor)
{
    char untouched[256];
    sink = untouched;
    pad_down_to(floor);
}

/* Has no unwind information, and calls with the frame pointer that it is given. */
void call_with_garbage(void (*function)(void), uintptr_t frame_pointer);
#ifdef __x86_64__
__asm__(".text\ncall_with_garbage: push %rbp\n mov %rsi, %rbp\n call *%rdi\n pop %rbp\n ret\n");
#elif defined __aarch64__
__asm__(".text\ncall_with_garbage: stp x29, x30, [sp, #-16]!\n mov x29, x1\n blr x0\n"
        " ldp x29, x30, [sp], #16\n ret\n");
#else
__asm__(".text\ncall_with_garbage: push %ebp\n sub $8, %esp\n mov 20(%esp), %ebp\n"
        " call *16(%esp)\n add $8, %esp\n pop %ebp\n ret\n");
#endif
static NOINLINE void leak_over_garbage(void)
{
    sink = malloc(106);
}

static void try_garbage(void)
{
    uintptr_t loop[2] = {(uintptr_t)loop, 12345}, noise[64];
    char *guard = mmap(NULL, 4096, PROT_NONE, ANONYMOUS, -1, 0);
    for (int i = 0; i < 64; i++)
        noise[i] = (uintptr_t)rand() * 2654435761U;
    uintptr_t values[] = {0,
                          1,
                          4096,
                          -8,
                          (uintptr_t)guard,
                          (uintptr_t)loop,
                          (uintptr_t)noise,
                          (uintptr_t)loop + (100 << 20)};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++)
        call_with_garbage(leak_over_garbage, values[i]);
}

int main(void)
{
    getcontext(&inside);
    inside.uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    inside.uc_link = &outside;
    makecontext(&inside, body_of_coroutine, 0);
    swapcontext(&outside, &inside);

    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    interrupted_by_handler();

    recurse(300);
    recurse(2000);
    frame_realigned(100);
    uintptr_t floor = (uintptr_t)__builtin_frame_address(0) - 8192;
    for (volatile int i = 0; i < 3; i++) {
        pad_down_to(floor);
        indirect_alloca(floor);
    }
    try_garbage();
    return 0;
}
