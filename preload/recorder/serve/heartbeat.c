#include "preload/recorder/serve/heartbeat.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "common/base/error.h"
#include "common/system/clock.h"

enum {
    LEAST_WORK_NS = 100000, /* well above what reading the two clocks adds */
    BLOCKED_SECONDS_TO_QUIT = 3,
};

static GMutex lock;
static GQueue pages = G_QUEUE_INIT;

void heartbeat_add(struct image_page *page)
{
    g_mutex_lock(&lock);
    g_queue_push_head(&pages, page);
    g_mutex_unlock(&lock);
}

void heartbeat_remove(struct image_page *page)
{
    g_mutex_lock(&lock);
    g_queue_remove(&pages, page);
    g_mutex_unlock(&lock);
}

static void beat(void)
{
    g_mutex_lock(&lock);
    for (const GList *next = pages.head; next != NULL; next = next->next)
        atomic_fetch_add(&((struct image_page *)next->data)->heartbeat, 1);
    g_mutex_unlock(&lock);
}

/* The signals that stop a recorder are blocked and never taken, so they stay pending. */
static bool is_told_to_stop(void)
{
    sigset_t pending;
    sigpending(&pending);
    return !sigisemptyset(&pending);
}

static void *watch(void *path)
{
    int64_t worked_ns = 0;
    for (unsigned blocked = 0; blocked < BLOCKED_SECONDS_TO_QUIT;) {
        sleep(1);
        int64_t before_ns = worked_ns, own_ns = cpu_time_ns(CLOCK_THREAD_CPUTIME_ID);
        worked_ns = cpu_time_ns(CLOCK_PROCESS_CPUTIME_ID) - own_ns;
        bool working = worked_ns - before_ns >= LEAST_WORK_NS;
        if (working)
            beat();
        blocked = working || !is_told_to_stop() ? 0 : blocked + 1;
    }
    print_message("%s takes no more data, so the trace is cut short; check its reader or its disk",
                  (const char *)path);
    _exit(1);
}

bool heartbeat_start(const char *path)
{
    pthread_t thread;
    return (errno = pthread_create(&thread, NULL, watch, (void *)path)) == 0;
}
