/* The pace of `trim --every`, against made-up processes that are looked at each second. */
#include "preload/recorder/launch/trim_pace.h"

#include "common/base/units.h"

enum { SECONDS = 600 };

struct subject {
    int64_t cpu_ns, freed_bytes; /* in each second */
    int64_t look_ns, stop_ns;    /* what each costs */
    struct trim_pace pace;
    struct vitals now;
    unsigned looks, trims;
};

static void live(struct subject *subject, int seconds)
{
    subject->pace.interval_ns = NS_PER_SECOND;
    subject->pace.least_bytes = MIB;
    while (seconds-- > 0) {
        subject->now.time_ns += NS_PER_SECOND;
        subject->now.cpu_ns += subject->cpu_ns;
        subject->now.resident_bytes += subject->freed_bytes;
        if (!pace_tick(&subject->pace, subject->now))
            continue;
        subject->looks++;
        pace_looked(&subject->pace, subject->look_ns);
        int64_t returned = subject->now.resident_bytes;
        if (returned < MIB)
            continue;
        subject->trims++;
        subject->now.resident_bytes = 0;
        subject->now.cpu_ns += subject->stop_ns + 1;
        pace_trimmed(&subject->pace, subject->now, returned, subject->stop_ns);
    }
}

static void test_sleeping(void)
{
    struct subject subject = {.now = {.cpu_ns = 1, .resident_bytes = GIB}};
    live(&subject, SECONDS);
    g_assert_cmpuint(subject.trims, ==, 1);
    g_assert_cmpuint(subject.looks, <=, 2);
}

static void test_memory_that_comes_back(void)
{
    struct subject subject = {.cpu_ns = NS_PER_SECOND};
    for (int i = 0; i < SECONDS; i++) {
        subject.now.resident_bytes = GIB;
        live(&subject, 1);
    }
    g_assert_cmpuint(subject.trims, <, 20);
    subject.cpu_ns = 0;
    subject.now.resident_bytes = GIB;
    live(&subject, 1);
    g_assert_cmpint(subject.now.resident_bytes, ==, 0);
}

static void test_shares_of_a_busy_process(void)
{
    struct subject stopped = {NS_PER_SECOND, 2 * MIB, .stop_ns = NS_PER_SECOND / 2};
    struct subject looked_at = {NS_PER_SECOND, .look_ns = NS_PER_SECOND / 2};
    live(&stopped, SECONDS);
    live(&looked_at, SECONDS);
    g_assert_cmpuint(stopped.trims, ==, SECONDS / 50);
    g_assert_cmpuint(looked_at.looks, ==, SECONDS / 10);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/pace/sleeping", test_sleeping);
    g_test_add_func("/pace/memory-that-comes-back", test_memory_that_comes_back);
    g_test_add_func("/pace/shares-of-a-busy-process", test_shares_of_a_busy_process);
    return g_test_run();
}
