/* Reading a child's memory and stopping its threads. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/system/memory.h"
#include "preload/recorder/stop/stop.h"

enum { PAGES = 200, SIGNALS = 300 };

static struct shared {
    atomic_ulong turns, signals, waiter;
} * shared;
static int wake[2];

static void test_reading(void)
{
    size_t page = page_bytes();
    uint8_t *area =
        mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(area + page, 7, 100 * page);
    memset(area + 150 * page, 7, page);
    mprotect(area + 50 * page, page, PROT_NONE);
    struct proc self;
    proc_open(&self, getpid());
    struct span all = {(uintptr_t)area, (uintptr_t)area + PAGES * page};
    g_autoptr(GArray) ranges = g_array_new(FALSE, FALSE, sizeof all);
    g_autoptr(Memory) live = memory_live(self.mem, self.pagemap, 8);
    g_autoptr(Memory) copy = memory_prepare_copy(live, ranges);
    g_array_append_val(ranges, all);
    g_assert_true(memory_copy(copy, live, ranges, getpid()));
    struct memory *both[] = {live, copy};
    for (size_t i = 0; i < G_N_ELEMENTS(both); i++) {
        struct memory_piece piece;
        size_t sevens = 0;
        for (struct span rest = {all.start + page + 8, all.end};
             memory_next(both[i], &rest, &piece);)
            for (size_t at = 0; at < piece.end - piece.start; at++)
                sevens += piece.bytes[at] == 7;
        g_assert_cmpuint(sevens, ==, 101 * page - 8);
        uint8_t edge[2];
        g_assert_false(memory_read(both[i], all.start + page - 1, edge, 2));
        g_assert_true(edge[0] == 0 && edge[1] == 7);
        g_assert_cmphex(memory_word(both[i], all.start + 2 * page - 4), ==, 0x0707070707070707);
        g_assert_cmphex(memory_word(both[i], UINT64_MAX - 3), ==, 0);
    }
    unsigned char resident[PAGES];
    mincore(area, PAGES * page, resident);
    g_assert_cmpint((resident[0] | resident[101] | resident[PAGES - 1]) & 1, ==, 0);
    proc_close(&self);
}

static void test_fork_after_a_stop(void)
{
    size_t size = PAGES * page_bytes();
    uint8_t *area = mmap(NULL, 3 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(area + size, size, PROT_READ | PROT_WRITE);
    memset(area + size, 7, size);
    struct span all = {(uintptr_t)area + size, (uintptr_t)area + 2 * size};
    struct proc self;
    proc_open(&self, getpid());
    g_autoptr(Map) before = map_read(self.smaps);
    g_autoptr(GArray) ranges = g_array_new(FALSE, FALSE, sizeof all);
    g_array_append_val(ranges, all);
    g_autoptr(Memory) memory = memory_stopped(&self, 8, before, ranges, getpid());
    memory_resumed(memory);
    pid_t child = fork();
    if (child == 0)
        _exit(pause());
    for (uint64_t at = all.start; at < all.end; at += page_bytes())
        g_assert_cmphex(memory_word(memory, at), ==, 0x0707070707070707);
    g_autoptr(Map) after = map_read(self.smaps);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    g_assert_cmpuint(map_find(after, all.start)->bytes[REGION_PSS], ==, size / 2);
    proc_close(&self);
}

static size_t pages_read, absent_pages_read;

/* Stands in for libc's. */
ssize_t pread(int fd, void *buffer, size_t size, off_t offset)
{
    for (uintptr_t at = (uintptr_t)buffer & -page_bytes(); at < (uintptr_t)buffer + size;
         at += page_bytes()) {
        unsigned char is_resident = 0;
        mincore((void *)at, 1, &is_resident);
        pages_read++;
        absent_pages_read += !(is_resident & 1);
    }
    return syscall(SYS_pread64, fd, buffer, size, offset);
}

static void test_no_fault_inside_a_read(void)
{
    size_t size = PAGES * page_bytes();
    g_autofree uint8_t *area = memset(g_malloc(size), 7, size);
    struct span rest = {(uintptr_t)area, (uintptr_t)area + size};
    struct proc self;
    proc_open(&self, getpid());
    pages_read = absent_pages_read = 0;
    g_autoptr(Memory) live = memory_live(self.mem, self.pagemap, 8);
    for (uint64_t at = rest.start; at < rest.end; at += page_bytes())
        g_assert_cmphex(memory_word(live, at), ==, 0x0707070707070707);
    for (struct memory_piece piece; memory_next(live, &rest, &piece);)
        g_assert_cmpuint(piece.bytes[0], ==, 7);
    g_assert_cmpuint(pages_read, >=, 2 * PAGES);
    g_assert_cmpuint(absent_pages_read, ==, 0);
    proc_close(&self);
}

static void count_signal(int number G_GNUC_UNUSED)
{
    shared->signals++;
}

static void *turn(void *signals)
{
    pthread_sigmask(SIG_UNBLOCK, signals, NULL);
    for (;; usleep(100))
        shared->turns++;
    return NULL;
}

/* Exits with 0 if its one epoll_wait ends with the event. */
static pid_t start_child(void)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    g_assert_cmpint(pipe(wake), ==, 0);
    pid_t child = fork();
    if (child == 0) {
        sigset_t signals;
        sigemptyset(&signals);
        sigaddset(&signals, SIGRTMIN);
        sigprocmask(SIG_BLOCK, &signals, NULL);
        signal(SIGRTMIN, count_signal);
        struct epoll_event event = {.events = EPOLLIN};
        int poller = epoll_create1(0);
        epoll_ctl(poller, EPOLL_CTL_ADD, wake[0], &event);
        shared->waiter = pthread_self();
        pthread_create(&(pthread_t){0}, NULL, turn, &signals);
        _exit(epoll_wait(poller, &event, 1, 60000) != 1);
    }
    while (shared->turns == 0)
        usleep(1000);
    return child;
}

static void end_child(pid_t child)
{
    int status = -1;
    g_assert_cmpint(write(wake[1], "", 1), ==, 1);
    waitpid(child, &status, 0);
    g_assert_cmpint(status, ==, 0);
}

static bool check_stopped(GArray *threads, G_GNUC_UNUSED void *context,
                          G_GNUC_UNUSED GError **error)
{
    unsigned long turns = shared->turns;
    usleep(300);
    g_assert_cmpuint(shared->turns, ==, turns);
    g_assert_cmpuint(threads->len, ==, 2);
    g_assert_cmphex(g_array_index(threads, struct thread_registers, 0).thread_pointer, ==,
                    shared->waiter);
    return true;
}

static void test_stopping(void)
{
    pid_t child = start_child();
    for (int i = 0; i < SIGNALS; i++) {
        sigqueue(child, SIGRTMIN, (union sigval){0});
        g_assert_true(while_stopped(child, check_stopped, NULL, NULL));
    }
    for (int i = 0; i < 10000 && shared->signals < SIGNALS; i++)
        usleep(1000);
    g_assert_cmpuint(shared->signals, ==, SIGNALS);
    end_child(child);
}

static void test_another_tracer(void)
{
    pid_t child = start_child();
    g_autoptr(GError) error = NULL;
    g_assert_cmpint(ptrace(PTRACE_SEIZE, child, 0L, 0L), ==, 0);
    g_assert_false(while_stopped(child, check_stopped, NULL, &error));
    g_assert_nonnull(strstr(error->message, "is tracing it"));
    end_child(child);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/memory/reading", test_reading);
    g_test_add_func("/memory/no-fault-inside-a-read", test_no_fault_inside_a_read);
    g_test_add_func("/memory/fork-after-a-stop", test_fork_after_a_stop);
    g_test_add_func("/stop/resuming", test_stopping);
    g_test_add_func("/stop/another-tracer", test_another_tracer);
    return g_test_run();
}
