#include "preload/recorder/snapshot/description.h"

#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/base/allocators.h"
#include "common/system/regions.h"
#include "preload/recorder/snapshot/landmarks.h"
#include "preload/wire/arch/machine.h"

enum { MIN_STACK_GAP = 128 << 20 };

static uint64_t round_up(uint64_t address)
{
    return (address + page_bytes() - 1) / page_bytes() * page_bytes();
}

/* The sysctl is not the whole story: a security module may ask for more. A low hint is raised to
 * the real floor. */
static uint64_t lowest_address(void)
{
    static uint64_t floor;
    if (floor == 0) {
        void *probe = mmap((void *)page_bytes(), 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        floor = (uintptr_t)probe < (16 << 20) ? (uintptr_t)probe : 64 << 10;
        munmap(probe, 1);
    }
    return floor;
}

/* The last region of the module that starts at `address`, or NULL. */
static const struct region *last_region_of(const struct map *map, uint64_t address)
{
    const struct region *last = NULL;
    for (size_t i = 0; i < map->count; i++) {
        const struct region *region = &map->regions[i];
        if (region->start == address ||
            (last != NULL && last->inode != 0 && region->inode == last->inode))
            last = region;
    }
    return last;
}

static uint64_t highest_base(uint64_t top, uint64_t stack_limit, uint64_t stack_randomness)
{
    uint64_t gap = MIN(stack_limit, top) + stack_randomness + STACK_GUARD_GAP_BYTES;
    return round_up(top - CLAMP(gap, MIN_STACK_GAP, top / 6 * 5));
}

/* The kernel does not show mmap_base, but the first thing that it maps there is the loader, or in a
 * static program the vDSO. The fallback window has the same random offset, which follows from
 * mmap_base and the stack's limit. Without a map the whole address space is one window. */
static struct mmap_windows find_windows(const struct proc *proc, unsigned pointer_bytes)
{
    g_autoptr(Map) map = map_read(proc->maps);
    struct machine machine = machine_of(pointer_bytes, page_bytes());
    uint64_t top = machine.top;
    struct mmap_windows windows = {lowest_address(), top, lowest_address(), top};
    g_autoptr(GString) vector = read_file_at(proc->folder, "auxv");
    if (vector == NULL)
        return windows;
    uint64_t first = auxiliary_value(vector->str, vector->len, pointer_bytes, AT_BASE);
    if (first == 0)
        first = auxiliary_value(vector->str, vector->len, pointer_bytes, AT_SYSINFO_EHDR);
    const struct region *last = map != NULL ? last_region_of(map, first) : NULL;
    if (last == NULL)
        return windows;

    bool grows_up = last + 1 < map->regions + map->count && last[1].start == last->end;
    if (grows_up && first >= machine.upward_base && first < top / 2) {
        windows.mmap_base = windows.floor;
        windows.fallback_base = first;
        return windows;
    }
    uint64_t stack_limit = proc_limits(proc).stack_bytes;
    uint64_t highest = highest_base(top, stack_limit, 0);
    if (highest != last->end)
        highest = highest_base(top, stack_limit, machine.stack_randomness);
    windows.mmap_base = last->end;
    windows.fallback_base =
        round_up(machine.upward_base) + (highest > last->end ? highest - last->end : 0);
    return windows;
}

/* Only these: the rest of the environment may hold secrets. A jemalloc with a `variable` of its own
 * ignores the usual one. Its own comes first, set or not, for the report to advise. */
static char *read_settings(const struct proc *proc, const char *variable)
{
    g_autofree char *own = *variable != '\0' ? g_strconcat(variable, "=", NULL) : NULL;
    GString *settings = g_string_new(own);
    g_autoptr(GString) all = read_file_at(proc->folder, "environ");
    bool in_tunables = false;
    for (size_t at = 0; all != NULL && at < all->len; at += strlen(all->str + at) + 1) {
        const char *entry = all->str + at;
        /* Some releases of glibc overwrite the colons of GLIBC_TUNABLES with NULs. */
        if (in_tunables && g_str_has_prefix(entry, "glibc.")) {
            g_string_append_printf(settings, ":%s", entry);
            continue;
        }
        in_tunables = g_str_has_prefix(entry, "GLIBC_TUNABLES=");
        if (own != NULL && g_str_has_prefix(entry, own))
            g_string_insert(settings, (gssize)strlen(own), entry + strlen(own));
        else if (is_allocator_setting(entry) &&
                 (own == NULL || without_jemalloc_prefix(entry) == NULL))
            g_string_append_printf(settings, "%s%s", settings->len > 0 ? "\n" : "", entry);
    }
    return g_string_free(settings, FALSE);
}

struct join_request description_guess(const struct map *map)
{
    struct join_request request = {.flags = TRACE_PROCESS_INSPECTED,
                                   .pointer_bytes = map_pointer_bytes(map)};
    for (size_t i = 0; i < map->count; i++) {
        const struct allocator_descriptor *found = allocator_of_library(map->regions[i].path);
        /* Any other takes the place of glibc's. */
        if (found == NULL || (found->id == ALLOCATOR_GLIBC && *request.allocator != '\0'))
            continue;
        g_strlcpy(request.allocator, found->name, sizeof request.allocator);
        g_strlcpy(request.path, map->regions[i].path, sizeof request.path);
    }
    return request;
}

struct trace_process *description_new(const struct proc *proc, const struct join_request *request)
{
    char executable[PATH_MAX];
    ssize_t length = readlinkat(proc->folder, "exe", executable, sizeof executable);
    g_autoptr(GString) command = read_file_at(proc->folder, "cmdline");
    g_autofree char *variable =
        g_strndup(request->linked.variable, sizeof request->linked.variable);
    if (!g_str_has_suffix(variable, JEMALLOC_VARIABLE))
        *variable = '\0';
    struct trace_process description = {
        .flags = request->flags,
        .pointer_bytes = request->pointer_bytes,
        .page_bytes = (uint32_t)page_bytes(),
        .command = command != NULL ? g_memdup2(command->str, command->len + 1) : g_strdup(""),
        .command_bytes = command != NULL ? command->len : 0,
        .executable = g_strndup(executable, (gsize)MAX(length, 0)),
        .allocator = g_strndup(request->allocator, sizeof request->allocator),
        .allocator_path = g_strndup(request->path, sizeof request->path),
        .allocator_settings = read_settings(proc, variable),
        .windows = find_windows(proc, request->pointer_bytes),
        .machine = machine_of(request->pointer_bytes, page_bytes()).elf_machine,
        .coverage = trace_coverage_from_flags(request->flags),
        .sample_rate = 1,
    };
    return g_rc_box_dup(sizeof description, &description);
}

static void clear(void *pointer)
{
    const struct trace_process *description = pointer;
    g_free((char *)description->command);
    g_free((char *)description->executable);
    g_free((char *)description->allocator);
    g_free((char *)description->allocator_path);
    g_free((char *)description->allocator_settings);
}

void description_release(struct trace_process *description)
{
    g_rc_box_release_full(description, clear);
}
