#include "preload/recorder/stop/sleep.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/system/clock.h"
#include "preload/recorder/stop/thread.h"

enum { STAT_CPU = 39 };

/* Times are in milliseconds. */
static double scheduler_figure(const GString *text, const char *key)
{
    const char *line = text != NULL ? strstr(text->str, key) : NULL;
    const char *colon = line != NULL ? strchr(line, ':') : NULL;
    return colon != NULL ? g_ascii_strtod(colon + 1, NULL) : 0;
}

static int64_t last_ran_us(const GString *text)
{
    return (int64_t)(scheduler_figure(text, "\nse.exec_start") * 1000);
}

static uint64_t switches_in(const GString *text)
{
    return (uint64_t)scheduler_figure(text, "\nnr_switches");
}

/* Asking for a thread's CPU time brings its figures up to date. */
static int64_t measure_offset_us(size_t cpu)
{
    cpu_set_t before, only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    if (sched_getaffinity(0, sizeof before, &before) != 0 ||
        sched_setaffinity(0, sizeof only, &only) != 0)
        return 0;
    cpu_time_ns(CLOCK_THREAD_CPUTIME_ID);
    g_autoptr(GString) own = thread_file((pid_t)syscall(SYS_gettid), "sched");
    int64_t offset_us = g_get_monotonic_time() - last_ran_us(own);
    sched_setaffinity(0, sizeof before, &before);
    return last_ran_us(own) != 0 ? offset_us : 0;
}

/* Its state is read after its figures: had it run then, it would be one switch further. */
struct sleep sleep_observe(pid_t id, struct cpu_clocks *clocks)
{
    g_autoptr(GString) figures = thread_file(id, "sched");
    g_autoptr(GString) status = thread_file(id, "status");
    uint64_t cpu = proc_stat_field(id, STAT_CPU);
    if (last_ran_us(figures) == 0 || status == NULL || !strstr(status->str, "\nState:\tS") ||
        cpu >= CPU_SETSIZE)
        return (struct sleep){0};
    int64_t *offset_us = &clocks->offset_us[cpu];
    if (*offset_us == 0)
        *offset_us = measure_offset_us(cpu);
    return (struct sleep){*offset_us != 0 ? last_ran_us(figures) + *offset_us : 0,
                          switches_in(figures)};
}

/* The stop itself is one switch. */
int64_t sleep_length_us(pid_t id, struct sleep sleep)
{
    g_autoptr(GString) figures = sleep.since_us != 0 ? thread_file(id, "sched") : NULL;
    return figures != NULL && switches_in(figures) == sleep.switches + 1
               ? MAX(0, g_get_monotonic_time() - sleep.since_us)
               : 0;
}
