// Two threads on one CPU add to a counter inside a restartable sequence, for 3 s. No update may be
// lost. A thread that is borrowed inside the sequence must resume at its abort address. Attach in
// the first 2 s.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/rseq.h>
#include <unistd.h>

static long counter;
static volatile sig_atomic_t stop;

static inline int try_increment(struct rseq *area)
{
#ifdef __aarch64__
    __asm__ goto(".pushsection __rseq_cs, \"aw\"\n.balign 32\n3: .long 0, 0\n.quad 1f, 2f - 1f, "
                 "4f\n.popsection\n"
                 "adrp x9, 3b\nadd x9, x9, :lo12:3b\nstr x9, [%0, #8]\n"
                 "1: ldr x10, [%1]\nmov w11, #20\n5: subs w11, w11, #1\nb.ne 5b\nadd x10, x10, #1\n"
                 "str x10, [%1]\n2: b 6f\n.inst 0xd428bc00\n4: b %l[aborted]\n6:\n"
                 :
                 : "r"(area), "r"(&counter)
                 : "x9", "x10", "x11", "memory", "cc"
                 : aborted);
#else
    __asm__ goto(
        ".pushsection __rseq_cs, \"aw\"\n.balign 32\n3: .long 0, 0\n.quad 1f, 2f - 1f, "
        "4f\n.popsection\n"
        "leaq 3b(%%rip), %%rax\nmovq %%rax, 8(%0)\n"
        "1: movq (%1), %%rdx\nmovl $20, %%ecx\n5: decl %%ecx\njnz 5b\nincq %%rdx\nmovq %%rdx, "
        "(%1)\n2:\n"
        ".pushsection __rseq_failure, \"ax\"\n.byte 0x0f, 0xb9, 0x3d\n.long 0x53053053\n"
        "4: jmp %l[aborted]\n.popsection\n"
        :
        : "r"(area), "r"(&counter)
        : "rax", "rcx", "rdx", "memory", "cc"
        : aborted);
#endif
    return 1;
aborted:
    return 0;
}

static void *count(void *total)
{
    struct rseq *area = (void *)((char *)__builtin_thread_pointer() + __rseq_offset);
    long done = 0;
    while (!stop)
        done += try_increment(area);
    *(long *)total = done;
    return NULL;
}

static void on_alarm(int number)
{
    stop = number;
}

int main(void)
{
    long first, second;
    pthread_t thread;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    signal(SIGALRM, on_alarm);
    alarm(3);
    pthread_create(&thread, NULL, count, &second);
    count(&first);
    pthread_join(thread, NULL);
    if (first + second != counter)
        return printf("%ld updates were lost\n", first + second - counter), 1;
    puts("ok");
    return 0;
}
