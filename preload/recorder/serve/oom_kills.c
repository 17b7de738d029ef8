#include "preload/recorder/serve/oom_kills.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "preload/recorder/serve/tree.h"
#include "preload/recorder/snapshot/cgroup_members.h"

enum {
    BURST_MS = 200,
    VICTIM_LIFE_MS = 60000, /* while it frees its memory, and until it is reaped */
};

enum state { ALIVE, KILLED, GONE };

static uint64_t machine_count(void)
{
    return read_number_at(AT_FDCWD, "/proc/vmstat", "\noom_kill ");
}

void oom_kills_read_machine(struct oom_kills *kills)
{
    kills->in_machine = machine_count();
}

void oom_kills_start(struct oom_kills *kills, const struct cgroup *cgroup)
{
    kills->in_group = cgroup != NULL ? cgroup_read_oom_kills(cgroup) : UNKNOWN;
    kills->in_machine = UNKNOWN;
}

static uint64_t rise(uint64_t *last, uint64_t count)
{
    uint64_t before = *last;
    *last = count;
    return count != UNKNOWN && count > before ? count - before : 0;
}

bool oom_kills_poll(struct oom_kills *kills, const struct cgroup *cgroup)
{
    uint64_t added =
        rise(&kills->in_group, cgroup != NULL ? cgroup_read_oom_kills(cgroup) : UNKNOWN);
    if (added > 0)
        oom_kills_read_machine(kills);
    else if (kills->in_group == UNKNOWN)
        added = rise(&kills->in_machine, machine_count());
    kills->has_risen = added > 0;
    kills->unnamed += added;
    return kills->unnamed > 0;
}

/* The signal stays pending until the process is reaped. */
static enum state state_of(int proc_folder)
{
    g_autoptr(GString) status = read_file_at(proc_folder, "status");
    const char *pending = status != NULL ? strstr(status->str, "\nShdPnd:") : NULL;
    if (pending == NULL || number_after(status, "\nThreads:") == 0)
        return GONE;
    uint64_t signals = g_ascii_strtoull(pending + strlen("\nShdPnd:"), NULL, 16);
    return signals >> (SIGKILL - 1) & 1 ? KILLED : ALIVE;
}

static bool may_be_victim(const struct image *image)
{
    enum state state = state_of(image->proc.folder);
    if (state != GONE)
        return state == KILLED;
    int status = proc_wait_status(image->process->pidfd, image->process->proc_number);
    return image->fate.exit_status < 0 &&
           (status < 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
}

/* Not its command line, which is long and may hold a password. */
static const char *name_of(const struct image *image, const GArray *members)
{
    for (guint i = 0; members != NULL && i < members->len; i++) {
        const struct cgroup_member *member = &g_array_index(members, struct cgroup_member, i);
        if (member->pid == image->pid)
            return member->name;
    }
    const char *executable = image->description->executable;
    const char *slash = executable != NULL ? strrchr(executable, '/') : NULL;
    return slash != NULL ? slash + 1 : executable;
}

static void add_traced(GArray *victims, const struct recording *recording, const GArray *members)
{
    for (guint i = 0; i < recording->images->len; i++) {
        const struct image *image = recording->images->pdata[i];
        struct trace_oom_kill kill = {image->number, (uint32_t)image->pid,
                                      image->monitor.resident_bytes, name_of(image, members)};
        if (may_be_victim(image))
            g_array_append_val(victims, kill);
    }
}

/* One that has vanished may simply have ended, unless it was about the largest. */
static void add_untraced(GArray *victims, const GArray *all)
{
    const struct cgroup_member *members = (const void *)all->data;
    uint64_t largest_bytes = 0;
    for (guint i = 0; i < all->len; i++)
        largest_bytes = MAX(largest_bytes, members[i].bytes);
    for (guint i = 0; i < all->len; i++) {
        if (members[i].category != CGROUP_UNTRACED || members[i].proc_number == 0)
            continue;
        int folder = cgroup_member_open(&members[i]);
        enum state state = state_of(folder);
        if (folder >= 0)
            close(folder);
        struct trace_oom_kill kill = {0, (uint32_t)members[i].pid, members[i].bytes,
                                      members[i].name};
        if (state == KILLED || (state == GONE && kill.bytes >= largest_bytes / 2))
            g_array_append_val(victims, kill);
    }
}

static int largest_first(const void *left, const void *right)
{
    const struct trace_oom_kill *a = left, *b = right;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

static void write_kill(struct recording *recording, struct trace_oom_kill kill)
{
    writer_put(recording->writer, &(struct trace_record){.tag = TRACE_OOM_KILL,
                                                         .time_ns = recording->now_ns,
                                                         .oom_kill = kill});
}

void oom_kills_write(struct oom_kills *kills, struct recording *recording, const GArray *members)
{
    g_autoptr(GArray) victims = g_array_new(FALSE, FALSE, sizeof(struct trace_oom_kill));
    add_traced(victims, recording, members);
    if (members != NULL)
        add_untraced(victims, members);
    g_array_sort(victims, largest_first);
    if (kills->named == NULL)
        kills->named = g_hash_table_new(NULL, NULL);
    if (recording->now_ns - kills->named_ns > MILLISECONDS(VICTIM_LIFE_MS))
        g_hash_table_remove_all(kills->named);
    for (guint i = 0; i < victims->len && kills->unnamed > 0; i++) {
        struct trace_oom_kill kill = g_array_index(victims, struct trace_oom_kill, i);
        if (!g_hash_table_add(kills->named, GUINT_TO_POINTER(kill.pid)))
            continue;
        write_kill(recording, kill);
        kills->named_ns = recording->now_ns;
        kills->unnamed--;
    }
    if (kills->has_risen)
        return;
    /* The machine's count may tell of a kill elsewhere, and a kill of the whole group counts its
     * first victim twice. */
    bool are_real =
        kills->in_group != UNKNOWN &&
        (kills->named_ns == 0 || recording->now_ns - kills->named_ns > MILLISECONDS(BURST_MS));
    for (; kills->unnamed > 0; kills->unnamed--)
        if (are_real)
            write_kill(recording, (struct trace_oom_kill){.bytes = UNKNOWN});
}
