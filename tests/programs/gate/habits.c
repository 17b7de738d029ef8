/* One bad habit for each kind of check. Usage: habits [HABIT...], where a habit is
 *   map     maps 3 MiB and releases only 1
 *   grow    grows by 4,000 bytes at each of eight marks, and frees it all before the end
 *   shapes  holds a cache that fills, a buffer that is released, a late one-off and a seesaw
 *   creep   grows for as many seconds as the next word says, without marks
 *   spike   holds 16 MiB for a moment
 *   fail    asks for more than there is
 *   thread  starts and joins a thread
 *   print   writes through stdio
 *   exit    ends with status 7 */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>

#include "scenarios/scenario.h"

enum { MARKS = 8 };

static void *volatile held[4096], *volatile sink;
static int held_count;

NOINLINE static void keep_mapping(void)
{
    char *start = mmap(NULL, 3 * MIB, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
    require(start != MAP_FAILED && munmap(start, MIB) == 0, "mmap");
}

NOINLINE static void add_session(void)
{
    held[held_count++] = malloc(4000);
}

NOINLINE static void fill_cache(void)
{
    held[held_count++] = malloc(5000);
}

NOINLINE static void late_one_off(void)
{
    held[held_count++] = malloc(6000);
}

NOINLINE static void early_buffer(void *volatile *slot, int round)
{
    if (round == 0)
        *slot = malloc(7000);
    if (round == 3)
        free(*slot);
}

NOINLINE static void seesaw(void *volatile *slot, int round)
{
    free(*slot);
    *slot = malloc(round % 2 ? 9000 + round : 6000);
}

NOINLINE static void run_rounds(int shapes)
{
    static void *volatile buffer, *volatile swing;
    static volatile int round;
    for (round = 0; round < MARKS; round++) {
        add_session();
        if (shapes && round < 5)
            fill_cache();
        if (shapes && round == MARKS - 1)
            late_one_off();
        if (shapes) {
            early_buffer(&buffer, round);
            seesaw(&swing, round);
        }
        fragtrace_mark("round");
    }
    while (held_count > 0)
        free(held[--held_count]);
}

NOINLINE static void creep(int seconds)
{
    for (int i = 0; i < seconds * 50; i++) {
        add_session();
        usleep(20000);
    }
}

NOINLINE static void spike(void)
{
    free(sink = memset(malloc(16 * MIB), 1, 16 * MIB));
}

NOINLINE static void ask_too_much(void)
{
    sink = malloc(PTRDIFF_MAX / 2);
}

static void *do_nothing(void *argument)
{
    return argument;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        const char *habit = argv[i];
        pthread_t thread;
        if (strcmp(habit, "map") == 0)
            keep_mapping();
        if (strcmp(habit, "grow") == 0 || strcmp(habit, "shapes") == 0)
            run_rounds(strcmp(habit, "shapes") == 0);
        if (strcmp(habit, "creep") == 0)
            creep(atoi(argv[++i]));
        if (strcmp(habit, "spike") == 0)
            spike();
        if (strcmp(habit, "fail") == 0)
            ask_too_much();
        if (strcmp(habit, "thread") == 0 && pthread_create(&thread, NULL, do_nothing, NULL) == 0)
            pthread_join(thread, NULL);
        if (strcmp(habit, "print") == 0)
            printf("printed by %s\n", argv[0]);
        if (strcmp(habit, "exit") == 0)
            return 7;
    }
    return 0;
}
