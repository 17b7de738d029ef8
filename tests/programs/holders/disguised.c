/* Holds blocks only through pointers that are not plain words of its memory, and loses one. */
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <time.h>

#define APART __attribute__((noinline))

struct __attribute__((packed)) node {
    char kind;
    struct node *next;
};

struct node *volatile packed_list;
volatile struct {
    uint64_t flags : 5, address : 59;
} bit_field;
volatile uint64_t counted, compact, tagged_small;
char *volatile six_bytes;
void *volatile dropped;

static APART uintptr_t block_of(size_t size)
{
    return (uintptr_t)calloc(1, size);
}

static APART void pack(void)
{
    for (int i = 0; i < 100; i++) {
        struct node *node = malloc(sizeof *node);
        *node = (struct node){'n', packed_list};
        packed_list = node;
    }
    if (sizeof(void *) == 4)
        return;
    bit_field.flags = 21;
    bit_field.address = block_of(501);
    counted = (uint64_t)block_of(502) << 16 | 0xabcd;
    compact = block_of(503) >> 4;
    tagged_small = block_of(2) | 7;
    uintptr_t address = block_of(504);
    six_bytes = malloc(7);
    memcpy(six_bytes + 1, &address, 6);
}

static APART void give_to_kernel(void)
{
    struct epoll_event event = {EPOLLIN, {.ptr = (void *)block_of(505)}};
    struct sigevent notice = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    notice.sigev_value.sival_ptr = (void *)block_of(506);
    timer_t timer;
    if (epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, eventfd(0, 0), &event) != 0 ||
        timer_create(CLOCK_MONOTONIC, &notice, &timer) != 0)
        abort();
}

static APART void lose_one(void)
{
    dropped = malloc(77);
    dropped = NULL;
}

static APART void clear_stack(void)
{
    char used[16384];
    explicit_bzero(used, sizeof used);
}

int main(void)
{
    pack();
    give_to_kernel();
    lose_one();
    clear_stack();
    return 0;
}
