#include "preload/recorder/snapshot/cgroup_members.h"

#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum {
    STAT_PARENT = 4,
    STAT_FLAGS = 9,
    FORKED_WITHOUT_EXEC = 0x40, /* among those flags */
    JOINING_SECONDS = 1,
    MAX_ANCESTORS = 256,
};

static double age_seconds(pid_t number)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    uint64_t ticks = proc_start_time(number);
    if (ticks == UNKNOWN)
        return 0;
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9 -
           (double)ticks / (double)sysconf(_SC_CLK_TCK);
}

static bool is_only_a_fork(pid_t number)
{
    uint64_t flags = proc_stat_field(number, STAT_FLAGS);
    return flags != UNKNOWN && (flags & FORKED_WITHOUT_EXEC);
}

/* A child that a traced process has just forked is about to join the recording. */
static enum cgroup_figure category_of(const struct cgroup_member *member, const GString *status,
                                      const struct traced_processes *traced)
{
    pid_t parent = (pid_t)number_after(status, "\nPPid:");
    if (g_str_has_prefix(member->name, "fragtrace") || strcmp(member->name, "signal-witness") == 0)
        return CGROUP_TRACER;
    bool is_joining = g_hash_table_contains(traced->numbers, GINT_TO_POINTER(parent)) &&
                      is_only_a_fork(member->pid) &&
                      age_seconds(member->pid) < MIN(JOINING_SECONDS, traced->seconds);
    return is_joining ? CGROUP_TRACED : CGROUP_UNTRACED;
}

static GString *read_file_of(const struct cgroup_member *member, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", member->proc_number, name);
    return read_file_at(AT_FDCWD, path);
}

/* Once the first thread has exited, only the others' files show the memory. */
static uint64_t anonymous_kib(const struct cgroup_member *member, const GString *status)
{
    uint64_t kib = number_after(status, "\nRssAnon:");
    if (kib != UNKNOWN || status == NULL || number_after(status, "\nThreads:") <= 1)
        return kib;
    struct proc proc;
    proc_open(&proc, member->proc_number);
    g_autoptr(GString) of_thread = read_descriptor(proc.status);
    proc_close(&proc);
    return number_after(of_thread, "\nRssAnon:");
}

/* Returns false for one that has ended, and for a thread of the kernel. */
static bool read_member(struct cgroup_member *member, const struct traced_processes *traced,
                        bool proc_has_our_pids)
{
    member->proc_number =
        GPOINTER_TO_INT(g_hash_table_lookup(traced->numbers, GINT_TO_POINTER(member->pid)));
    member->category = member->proc_number != 0 ? CGROUP_TRACED : CGROUP_UNTRACED;
    if (member->proc_number == 0 && proc_has_our_pids)
        member->proc_number = member->pid;
    if (member->proc_number == 0)
        return true;
    g_autoptr(GString) status = read_file_of(member, "status");
    uint64_t kib = anonymous_kib(member, status);
    if (kib == UNKNOWN)
        return false;
    member->bytes = kib * 1024;
    member->user = (uid_t)number_after(status, "\nUid:");
    sscanf(status->str, "Name: %15[^\n]", member->name);
    if (member->category != CGROUP_TRACED)
        member->category = category_of(member, status, traced);
    return true;
}

static int by_category(const void *left, const void *right)
{
    const struct cgroup_member *a = left, *b = right;
    return (int)a->category - (int)b->category;
}

GArray *cgroup_members_read(const struct cgroup *cgroup, const struct traced_processes *traced)
{
    bool proc_has_our_pids = read_number_at(AT_FDCWD, "/proc/self/stat", "") == (uint64_t)getpid();
    g_autoptr(GArray) pids = cgroup_read_pids(cgroup);
    GArray *members = g_array_sized_new(FALSE, FALSE, sizeof(struct cgroup_member), pids->len);
    for (guint i = 0; i < pids->len; i++) {
        struct cgroup_member member = {.pid = g_array_index(pids, pid_t, i), .user = (uid_t)-1};
        if (read_member(&member, traced, proc_has_our_pids))
            g_array_append_val(members, member);
    }
    g_array_sort(members, by_category);
    return members;
}

int cgroup_member_open(const struct cgroup_member *member)
{
    g_autofree char *path = g_strdup_printf("/proc/%d", member->proc_number);
    return open(path, O_PATH | O_CLOEXEC);
}

/* Before Linux 5.3 there is no Pss_Anon, and the whole PSS is the nearest bound. */
void cgroup_member_read_share(struct cgroup_member *member)
{
    g_autoptr(GString) totals = read_file_of(member, "smaps_rollup");
    uint64_t kib = MIN(number_after(totals, "\nPss_Anon:"), number_after(totals, "\nPss:"));
    if (kib != UNKNOWN)
        member->bytes = MIN(member->bytes, kib * 1024);
}

static pid_t original_of(pid_t number)
{
    for (unsigned step = 0; step < MAX_ANCESTORS && is_only_a_fork(number); step++)
        number = (pid_t)proc_stat_field(number, STAT_PARENT);
    return number;
}

struct cgroup_ages cgroup_members_ages(const GArray *members)
{
    struct cgroup_ages ages = {0, 0};
    pid_t eldest_traced = 0;
    for (guint i = 0; i < members->len; i++) {
        const struct cgroup_member *member = &g_array_index(members, struct cgroup_member, i);
        double seconds = age_seconds(member->proc_number);
        ages.group_seconds = MAX(ages.group_seconds, seconds);
        if (member->category == CGROUP_TRACED && seconds >= ages.service_seconds) {
            ages.service_seconds = seconds;
            eldest_traced = member->proc_number;
        }
    }
    /* A daemon's parent may be init, but the service is no older than its group. */
    double original_seconds = MIN(age_seconds(original_of(eldest_traced)), ages.group_seconds);
    ages.service_seconds = MAX(ages.service_seconds, original_seconds);
    return ages;
}
