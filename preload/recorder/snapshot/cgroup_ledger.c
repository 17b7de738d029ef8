#include "preload/recorder/snapshot/cgroup_ledger.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/units.h"
#include "common/system/clock.h"
#include "preload/recorder/snapshot/cgroup_holders.h"
#include "preload/recorder/snapshot/memory_files.h"
#include "preload/recorder/snapshot/tmpfs_files.h"

enum {
    SLACK_PARTS = 100, /* the kernel's counters lag by up to this part */
    SEARCH_REST_FACTOR = 50,
    /* A script or an init may start a service this long after its group, or a tenth of its age. */
    START_UP_SECONDS = 5,
    FEW_PROCESSES = 16,
    EARLY_FILE_SECONDS = 60, /* a step that prepares the service may have ended by now */
};

struct cgroup_ledger *cgroup_ledger_new(struct cgroup *cgroup, int trace_fd)
{
    struct cgroup_ledger *ledger = g_new(struct cgroup_ledger, 1);
    *ledger = (struct cgroup_ledger){
        .cgroup = cgroup,
        .traced.numbers = g_hash_table_new(NULL, NULL),
        .trace_fd = trace_fd,
        .members = g_array_new(FALSE, FALSE, sizeof(struct cgroup_member)),
        .files = cgroup_holders_new(),
    };
    return ledger;
}

void cgroup_ledger_free(struct cgroup_ledger *ledger)
{
    cgroup_unref(ledger->cgroup);
    g_hash_table_unref(ledger->traced.numbers);
    g_array_unref(ledger->members);
    g_hash_table_unref(ledger->files);
    g_free(ledger);
}

void cgroup_ledger_add_traced(struct cgroup_ledger *ledger, pid_t pid, pid_t proc_number)
{
    g_hash_table_insert(ledger->traced.numbers, GINT_TO_POINTER(pid), GINT_TO_POINTER(proc_number));
}

struct census {
    uint64_t bytes[CGROUP_CATEGORIES], count[CGROUP_CATEGORIES];
    bool has_hidden, has_recorder;
    bool has_namesake; /* of a traced process, among the untraced: probably a fork */
};

static struct census count_members(const GArray *members)
{
    struct census census = {0};
    pid_t recorder = getpid();
    for (guint i = 0; i < members->len; i++) {
        const struct cgroup_member *member = &g_array_index(members, struct cgroup_member, i);
        census.bytes[member->category] += member->bytes;
        census.count[member->category]++;
        census.has_hidden |= member->proc_number == 0;
        census.has_namesake |=
            member->category == CGROUP_UNTRACED &&
            strcmp(member->name, g_array_index(members, struct cgroup_member, 0).name) == 0;
        census.has_recorder |= member->pid == recorder;
    }
    return census;
}

/* Resident sizes are cheap to read, and right unless processes share pages. Forks do, and it also
 * shows as a sum above the charge. Even then they will do, if there is nobody to divide it with. */
static bool needs_shares(const struct census *census, const struct cgroup_figures *kernel)
{
    const uint64_t *bytes = census->bytes;
    uint64_t slack = kernel->charge_bytes / SLACK_PARTS;
    uint64_t sum = bytes[CGROUP_TRACED] + bytes[CGROUP_UNTRACED] + bytes[CGROUP_TRACER];
    return (bytes[CGROUP_UNTRACED] > slack || census->has_hidden) &&
           (census->has_namesake || sum > kernel->anonymous_bytes + slack);
}

static struct census split_anonymous(struct cgroup_ledger *ledger,
                                     const struct cgroup_figures *kernel)
{
    struct cgroup_member *members = (void *)ledger->members->data;
    struct census census = count_members(ledger->members);
    bool has_shares = needs_shares(&census, kernel);
    if (has_shares) {
        for (guint i = 0; i < census.count[CGROUP_TRACED]; i++)
            cgroup_member_read_share(&members[i]);
        census = count_members(ledger->members);
    }
    /* The category whose sum is the least exact comes last. */
    const enum cgroup_figure order[] = {CGROUP_TRACER, has_shares ? CGROUP_TRACED : CGROUP_UNTRACED,
                                        has_shares ? CGROUP_UNTRACED : CGROUP_TRACED};
    uint64_t rest = kernel->anonymous_bytes, *figures = ledger->figures;
    for (size_t i = 0; i < G_N_ELEMENTS(order); i++) {
        figures[order[i]] = MIN(rest, census.bytes[order[i]]);
        rest -= figures[order[i]];
    }
    for (guint i = 0; i < ledger->members->len; i++) {
        enum cgroup_figure category = members[i].category;
        members[i].bytes = (uint64_t)((double)members[i].bytes * (double)figures[category] /
                                      (double)MAX(census.bytes[category], 1));
    }
    figures[CGROUP_UNTRACED] += census.has_hidden ? rest : 0;
    return census;
}

static uint64_t trace_bytes_in_ram(int trace_fd)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", trace_fd);
    struct stat status;
    return file_is_in_ram(AT_FDCWD, path) && fstat(trace_fd, &status) == 0
               ? (uint64_t)status.st_blocks * FILE_BLOCK_BYTES
               : 0;
}

static double seconds_since_first(const struct cgroup_ledger *ledger)
{
    return (double)(g_get_monotonic_time() - ledger->first_us) / G_USEC_PER_SEC;
}

static bool began_with_service(const struct cgroup_ledger *ledger, double age_seconds)
{
    double service_seconds = ledger->ages.service_seconds + seconds_since_first(ledger);
    return age_seconds - service_seconds <= MAX(START_UP_SECONDS, service_seconds / 10);
}

/* A group that was made for the service began with it. A login session or a build machine's
 * container has processes from long before, or at least the page cache that those left. One with a
 * limit of its own may be used again and again, and a unit may start its service late. */
static bool is_own(const struct cgroup_ledger *ledger)
{
    bool has_no_elders =
        began_with_service(ledger, ledger->ages.group_seconds + seconds_since_first(ledger));
    if (ledger->limit_level != 0)
        return has_no_elders &&
               began_with_service(ledger, (double)cgroup_age_seconds(ledger->cgroup));
    g_autofree char *path = cgroup_path(ledger->cgroup, 0);
    return has_no_elders || (g_str_has_suffix(path, ".service") &&
                             ledger->figures[CGROUP_UNTRACED_PROCESSES] <= FEW_PROCESSES);
}

static void search_files(struct cgroup_ledger *ledger, bool is_urgent)
{
    uint64_t bytes = ledger->figures[CGROUP_TMPFS], charge = ledger->figures[CGROUP_CHARGE];
    uint64_t change = MAX(bytes, ledger->searched_bytes) - MIN(bytes, ledger->searched_bytes);
    int64_t began_us = g_get_monotonic_time();
    if (bytes < MAX((uint64_t)MIB, charge / 20)) {
        g_hash_table_remove_all(ledger->files);
        ledger->searched_bytes = 0;
        return;
    }
    /* New highs are few, and a list from before one would explain too little of it. */
    bool is_due = began_us >= ledger->next_search_us || bytes / 5 * 4 > ledger->most_searched_bytes;
    if (change < bytes / SLACK_PARTS || ledger->members->len == 0 ||
        !(is_urgent || (ledger->figures[CGROUP_IS_OWN] && is_due)))
        return;
    double age_seconds = ledger->ages.group_seconds + seconds_since_first(ledger);
    struct tmpfs_search search = {
        .members = ledger->members,
        .bytes = bytes,
        .since_seconds =
            g_get_real_time() / G_USEC_PER_SEC - (int64_t)age_seconds - EARLY_FILE_SECONDS,
        .trace_fd = ledger->trace_fd,
    };
    uint64_t began_ns = cpu_time_ns(CLOCK_THREAD_CPUTIME_ID);
    g_hash_table_remove_all(ledger->files);
    tmpfs_files_find(&search, ledger->files);
    ledger->searched_bytes = bytes;
    ledger->most_searched_bytes = MAX(ledger->most_searched_bytes, bytes);
    uint64_t cost_ns = cpu_time_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    ledger->next_search_us = began_us + (int64_t)(cost_ns / 1000 * SEARCH_REST_FACTOR);
}

static void copy_figures(uint64_t *figures, const struct cgroup_figures *kernel)
{
    figures[CGROUP_PAGE_CACHE] = kernel->cache_bytes;
    figures[CGROUP_KERNEL] = kernel->kernel_bytes;
    figures[CGROUP_CHARGE] = kernel->charge_bytes;
    figures[CGROUP_WORKING_SET] = kernel->working_set_bytes;
    figures[CGROUP_SWAP] = kernel->swap_bytes;
    figures[CGROUP_LIMIT] = kernel->limit.bytes;
    figures[CGROUP_LIMIT_CHARGE] =
        kernel->limit.bytes != UNKNOWN ? kernel->limit.charge_bytes : UNKNOWN;
    figures[CGROUP_ROOM] = kernel->limit.room_bytes;
    figures[CGROUP_OOM_KILLS] = kernel->oom_kills;
    figures[CGROUP_DROPPABLE] = kernel->droppable_bytes;
    figures[CGROUP_KERNEL_STACKS] = kernel->stack_bytes;
    figures[CGROUP_PAGE_TABLES] = kernel->page_table_bytes;
    figures[CGROUP_SOCKETS] = kernel->socket_bytes;
    figures[CGROUP_RECLAIMABLE_SLAB] = kernel->reclaimable_slab_bytes;
}

bool cgroup_ledger_read(struct cgroup_ledger *ledger, bool is_urgent)
{
    uint64_t began_ns = cpu_time_ns(CLOCK_THREAD_CPUTIME_ID), *figures = ledger->figures;
    struct cgroup_figures kernel = cgroup_read(ledger->cgroup);
    if (kernel.charge_bytes == UNKNOWN)
        return false;
    copy_figures(figures, &kernel);
    ledger->limit_level = kernel.limit.level;
    g_array_unref(ledger->members);
    ledger->members = cgroup_members_read(ledger->cgroup, &ledger->traced);
    struct census census = split_anonymous(ledger, &kernel);
    uint64_t ours = ledger->ring_bytes;
    ours += census.has_recorder ? trace_bytes_in_ram(ledger->trace_fd) : 0;
    ours = MIN(ours, kernel.shared_bytes);
    figures[CGROUP_TRACER] += ours;
    figures[CGROUP_TMPFS] = kernel.shared_bytes - ours;
    figures[CGROUP_TRACED_PROCESSES] = census.count[CGROUP_TRACED];
    figures[CGROUP_UNTRACED_PROCESSES] = census.count[CGROUP_UNTRACED];
    figures[CGROUP_VERSION] = cgroup_version(ledger->cgroup);
    ledger->cost_ns = cpu_time_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;

    if (ledger->first_us == 0) {
        ledger->first_us = g_get_monotonic_time();
        ledger->ages = cgroup_members_ages(ledger->members);
    }
    figures[CGROUP_IS_OWN] = is_own(ledger);
    search_files(ledger, is_urgent);
    return true;
}

static void write_processes(const struct cgroup_ledger *ledger, enum cgroup_figure category,
                            struct writer *writer)
{
    g_autoptr(GHashTable) holders = cgroup_holders_new();
    for (guint i = 0; i < ledger->members->len; i++) {
        const struct cgroup_member *member =
            &g_array_index(ledger->members, struct cgroup_member, i);
        if (member->category == category)
            cgroup_holders_add(holders, member->name, member->pid, member->bytes);
    }
    cgroup_holders_write(holders, category, ledger->figures[CGROUP_CHARGE], writer);
}

void cgroup_ledger_write(const struct cgroup_ledger *ledger, struct writer *writer)
{
    g_autofree char *path = cgroup_path(ledger->cgroup, 0);
    g_autofree char *limit_path =
        ledger->limit_level != UNKNOWN ? cgroup_path(ledger->cgroup, ledger->limit_level) : NULL;
    writer_put(writer, &(struct trace_record){.tag = TRACE_CGROUP_SAMPLE,
                                              .cgroup = {ledger->figures, path, limit_path}});
    write_processes(ledger, CGROUP_TRACED, writer);
    write_processes(ledger, CGROUP_UNTRACED, writer);
    cgroup_holders_write(ledger->files, CGROUP_TMPFS, ledger->figures[CGROUP_CHARGE], writer);
}

struct cgroup *cgroup_open_or_note(int proc_folder, struct writer *writer)
{
    struct cgroup *cgroup = cgroup_open(proc_folder);
    g_autoptr(GString) groups = cgroup == NULL ? read_file_at(proc_folder, "cgroup") : NULL;
    struct trace_note note = {
        0, TRACE_NOTE_DEGRADED,
        "The process's cgroup lies outside fragtrace's cgroup namespace, and cannot be reached "
        "through its own mounts either, so its charge and limit are unknown. Run fragtrace as the "
        "process's user with CAP_SYS_PTRACE, or inside its container."};
    if (groups != NULL && strstr(groups->str, ":/..") != NULL)
        writer_put(writer, &(struct trace_record){.tag = TRACE_NOTE, .note = note});
    return cgroup;
}

void cgroup_ledger_write_once(const pid_t *pids, size_t count, struct writer *writer)
{
    int folder = cgroup_member_open(&(struct cgroup_member){.proc_number = pids[0]});
    if (folder < 0)
        return;
    struct cgroup *cgroup = cgroup_open_or_note(folder, writer);
    close(folder);
    if (cgroup == NULL)
        return;
    struct cgroup_ledger *ledger = cgroup_ledger_new(cgroup, writer->fd);
    for (size_t i = 0; i < count; i++)
        cgroup_ledger_add_traced(ledger, pids[i], pids[i]);
    if (cgroup_ledger_read(ledger, false))
        cgroup_ledger_write(ledger, writer);
    cgroup_ledger_free(ledger);
}
