/* suite [WORD...]: three tests with a mark after each. It keeps a large table and loses one known
 * block. The words add faults to the second test, or change what must not matter. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "fragtrace.h"

#define STEP static __attribute__((noinline))
#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

void *table, *kept;
static char **words;

static int given(const char *word)
{
    for (char **at = words; *at != NULL; at++) {
        if (strcmp(*at, word) == 0)
            return 1;
    }
    return 0;
}

STEP void known_leak(void)
{
    for (int count = 1 + given("more"); count > 0; count--)
        USE(malloc(given("longer") ? 40 : 32));
}

STEP void new_string(size_t size)
{
    USE(calloc(1, size));
}

STEP void new_aligned(void)
{
    void *block;
    USE(posix_memalign(&block, 64, 96));
    block = NULL;
    USE(&block);
}

STEP void keep_more(void)
{
    kept = malloc(4000);
}

static void *idle(void *unused)
{
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    words = argv + (argc > 0);
    table = malloc(900000);
    if (given("thread") && pthread_create(&thread, NULL, idle, NULL) == 0)
        pthread_join(thread, NULL);
    known_leak();
    fragtrace_mark("test_parse");
    if (given("string") || given("empty"))
        new_string(given("empty") ? 0 : 48);
    if (given("aligned"))
        new_aligned();
    if (given("keep"))
        keep_more();
    fragtrace_mark("test_strings");
    fragtrace_mark("test_dump");
}
