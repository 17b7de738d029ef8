#include "common/system/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel fills one page with entries until it has as much as was asked for. An entry that does
 * not fit is made again for the next read, and one of smaps costs a walk of its page tables. So
 * this leaves room for a whole entry. */
enum { READ_BYTES = 3000 };

uint64_t page_bytes(void)
{
    return (uint64_t)getpagesize();
}

void *faulted_in(void *buffer, size_t size)
{
    size_t page = page_bytes();
    for (size_t at = 0; at < size; at += page - (((uintptr_t)buffer + at) & (page - 1)))
        ((volatile uint8_t *)buffer)[at] = 0;
    return buffer;
}

GString *read_descriptor_until(int fd, bool (*is_enough)(const GString *, uint64_t), uint64_t limit)
{
    GString *text = g_string_sized_new(READ_BYTES);
    for (ssize_t size = 1; size > 0 && (is_enough == NULL || !is_enough(text, limit));) {
        size_t used = text->len;
        g_string_set_size(text, used + READ_BYTES);
        size = pread(fd, faulted_in(text->str + used, READ_BYTES), READ_BYTES, (off_t)used);
        g_string_set_size(text, size < 0 ? 0 : used + (size_t)size);
    }
    if (text->len > 0)
        return text;
    g_string_free(text, TRUE);
    return NULL;
}

GString *read_descriptor(int fd)
{
    return read_descriptor_until(fd, NULL, 0);
}

static int open_in(int folder, const char *name)
{
    return openat(folder, name, O_RDONLY | O_CLOEXEC);
}

GString *read_file_at(int folder, const char *name)
{
    int fd = open_in(folder, name);
    if (fd < 0)
        return NULL;
    GString *text = read_descriptor(fd);
    close(fd);
    return text;
}

char *descriptor_path(int fd)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    return g_file_read_link(link, NULL);
}

uint64_t number_after(const GString *text, const char *key)
{
    const char *start = text != NULL ? strstr(text->str, key) : NULL;
    if (start == NULL)
        return UNKNOWN;
    char *end;
    start += strlen(key);
    uint64_t value = strtoull(start, &end, 10);
    return end != start ? value : UNKNOWN;
}

uint64_t read_number_at(int folder, const char *name, const char *key)
{
    g_autoptr(GString) text = read_file_at(folder, name);
    return number_after(text, key);
}

uint64_t auxiliary_value(const void *vector, size_t size, size_t pointer_bytes, uint64_t wanted)
{
    for (size_t at = 0; at + 2 * pointer_bytes <= size; at += 2 * pointer_bytes) {
        uint64_t key = 0, value = 0;
        memcpy(&key, (const char *)vector + at, pointer_bytes);
        memcpy(&value, (const char *)vector + at + pointer_bytes, pointer_bytes);
        if (key == wanted)
            return value;
    }
    return 0;
}

pid_t proc_number(int pidfd, pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fdinfo/%d", pidfd);
    uint64_t number = read_number_at(AT_FDCWD, path, "\nPid:");
    return number > 0 && number <= INT32_MAX ? (pid_t)number : pid;
}

static GString *read_stat(pid_t number)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/stat", number);
    return read_file_at(AT_FDCWD, path);
}

/* NULL if there is no such field. `stat` may be NULL. */
static const char *stat_field(const GString *stat, unsigned index)
{
    const char *next = stat != NULL ? strrchr(stat->str, ')') : NULL;
    for (unsigned field = 2; field < index && next != NULL; field++)
        next = strchr(next + 1, ' ');
    return next != NULL ? next + 1 : NULL;
}

uint64_t proc_stat_field(pid_t number, unsigned index)
{
    g_autoptr(GString) stat = read_stat(number);
    const char *field = stat_field(stat, index);
    return field != NULL ? strtoull(field, NULL, 10) : UNKNOWN;
}

/* A process whose first thread has exited is a zombie too, but has others. */
uint64_t proc_start_time(pid_t number)
{
    enum { STATE = 3, THREADS = 20, START_TIME = 22 };
    g_autoptr(GString) stat = read_stat(number);
    const char *start_time = stat_field(stat, START_TIME);
    if (start_time == NULL || (strchr("ZX", *stat_field(stat, STATE)) != NULL &&
                               strtoull(stat_field(stat, THREADS), NULL, 10) <= 1))
        return UNKNOWN;
    return strtoull(start_time, NULL, 10);
}

/* From linux/pidfd.h, which may be older than the running kernel. */
struct process_info {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t exit_code;
};

#define INFO_REQUEST _IOWR(0xff, 11, struct process_info)
enum { INFO_EXIT = 1 << 3, STAT_EXIT_CODE = 52 };

/* /proc has the status until the process is reaped, and the pidfd from then on. */
int proc_wait_status(int pidfd, pid_t number)
{
    uint64_t status = proc_stat_field(number, STAT_EXIT_CODE);
    struct process_info info = {.mask = INFO_EXIT};
    if (ioctl(pidfd, INFO_REQUEST, &info) == 0 && (info.mask & INFO_EXIT))
        return info.exit_code;
    /* /proc shows 0 to another user, who may not signal the process either. */
    bool trusted =
        (pidfd >= 0 ? syscall(SYS_pidfd_send_signal, pidfd, 0, NULL, 0) : kill(number, 0)) == 0;
    return trusted && status <= UINT16_MAX ? (int)status : -1;
}

/* Once the first thread has exited, the process's own files show no memory; another task's do. */
static int open_live_task(int folder)
{
    int tasks_fd = open_in(folder, "task"), found = -1;
    DIR *tasks = tasks_fd >= 0 ? fdopendir(tasks_fd) : NULL;
    if (tasks == NULL)
        return -1;
    for (const struct dirent *entry; found < 0 && (entry = readdir(tasks)) != NULL;) {
        int task = entry->d_name[0] != '.' ? open_in(tasks_fd, entry->d_name) : -1;
        uint64_t size = read_number_at(task, "statm", "");
        if (size != UNKNOWN && size > 0)
            found = task;
        else if (task >= 0)
            close(task);
    }
    closedir(tasks);
    return found;
}

static void replace(int *fd, int other)
{
    if (*fd >= 0)
        close(*fd);
    *fd = other;
}

void proc_open(struct proc *proc, pid_t number)
{
    g_autofree char *path = g_strdup_printf("/proc/%d", number);
    *proc = (struct proc){.folder = open_in(AT_FDCWD, path)};
    int task = read_number_at(proc->folder, "statm", "") == 0 ? open_live_task(proc->folder) : -1;
    if (task >= 0)
        replace(&proc->folder, task);
    proc->smaps = open_in(proc->folder, "smaps");
    proc->error = proc->smaps >= 0 ? 0 : proc->folder >= 0 ? errno : ENOENT;
    proc->maps = open_in(proc->folder, "maps");
    proc->pagemap = open_in(proc->folder, "pagemap");
    proc->status = open_in(proc->folder, "status");
    proc->mem = open_in(proc->folder, "mem");
}

void proc_close(struct proc *proc)
{
    int *fds[] = {&proc->folder,  &proc->maps,   &proc->smaps,
                  &proc->pagemap, &proc->status, &proc->mem};
    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
        replace(fds[i], -1);
}

static uint64_t status_bytes(const GString *status, const char *key)
{
    uint64_t kib = number_after(status, key);
    return kib != UNKNOWN ? kib * 1024 : 0;
}

/* The kernel leaves hugetlb pages out of both VmRSS and VmHWM. */
static bool read_totals(int fd, struct memory_totals *totals, uint64_t *peak_bytes)
{
    g_autoptr(GString) status = read_descriptor(fd);
    if (status_bytes(status, "\nVmSize:") == 0)
        return false;
    *totals = (struct memory_totals){
        status_bytes(status, "\nVmSize:"),
        status_bytes(status, "\nVmData:") + status_bytes(status, "\nVmStk:"),
        status_bytes(status, "\nVmRSS:") + status_bytes(status, "\nHugetlbPages:"),
    };
    if (peak_bytes != NULL)
        *peak_bytes = status_bytes(status, "\nVmHWM:");
    return true;
}

bool proc_totals(struct proc *proc, struct memory_totals *totals, uint64_t *peak_bytes)
{
    if (read_totals(proc->status, totals, peak_bytes))
        return true;
    int task = open_live_task(proc->folder);
    if (task < 0)
        return false;
    /* The descriptor keeps its number, since another thread may be reading it. */
    int status = open_in(task, "status");
    if (status >= 0) {
        dup3(status, proc->status, O_CLOEXEC);
        close(status);
    }
    close(task);
    return read_totals(proc->status, totals, peak_bytes);
}

uint64_t proc_busy_ns(const struct proc *proc)
{
    enum { USER_TICKS = 14, SYSTEM_TICKS = 15 };
    g_autoptr(GString) stat = read_file_at(proc->folder, "stat");
    g_autoptr(GString) scheduling = read_file_at(proc->folder, "schedstat");
    const char *waited = scheduling != NULL ? strchr(scheduling->str, ' ') : NULL;
    const char *user = stat_field(stat, USER_TICKS), *system = stat_field(stat, SYSTEM_TICKS);
    uint64_t ticks = system != NULL ? strtoull(user, NULL, 10) + strtoull(system, NULL, 10) : 0;

    return ticks * (1000000000 / (uint64_t)sysconf(_SC_CLK_TCK)) +
           (waited != NULL ? strtoull(waited, NULL, 10) : 0);
}

bool proc_has_memory(pid_t number)
{
    struct proc proc;
    proc_open(&proc, number);
    bool has = proc_totals(&proc, &(struct memory_totals){0}, NULL);
    proc_close(&proc);
    return has;
}

struct limits proc_limits(const struct proc *proc)
{
    g_autoptr(GString) text = read_file_at(proc->folder, "limits");
    return (struct limits){number_after(text, "Max address space"),
                           number_after(text, "Max data size"),
                           number_after(text, "Max stack size")};
}
