#include "preload/recorder/inject/release.h"

#include <link.h>

#include "common/base/allocators.h"
#include "common/base/error.h"
#include "preload/recorder/binaries/linked_allocator.h"
#include "preload/recorder/inject/call.h"
#include "preload/recorder/inject/refusal.h"
#include "preload/recorder/inject/safe_point.h"

enum { MAX_MODULES = 4096 };

struct attempt {
    struct release *release;
    struct tracee *tracee;
};

static const struct tracee_module *module_with_bias(const struct tracee *tracee, uint64_t bias)
{
    for (size_t i = 0; i < tracee->modules->len; i++)
        if (g_array_index(tracee->modules, struct tracee_module, i).bias == bias)
            return &g_array_index(tracee->modules, struct tracee_module, i);
    return NULL;
}

/* A library that a plugin has brought comes after libc. One with a wrapper, such as the shim, is
 * passed over if it is not a known allocator. */
static const struct tracee_module *find_malloc(const struct tracee *tracee,
                                               const struct allocator_descriptor **allocator)
{
    struct r_debug list = {0};
    struct link_map entry;
    tracee_read(tracee, tracee_symbol(tracee, &tracee->loader, "_r_debug"), &list, sizeof list);
    entry.l_next = list.r_map;
    for (int i = 0; i < MAX_MODULES; i++) {
        if (!tracee_read(tracee, (uintptr_t)entry.l_next, &entry, sizeof entry))
            break;
        const struct tracee_module *module = module_with_bias(tracee, entry.l_addr);
        if (module == NULL || tracee_symbol(tracee, module, "malloc") == 0)
            continue;
        FOR_EACH_ALLOCATOR (each) {
            *allocator = each;
            if (each->symbol != NULL && tracee_symbol(tracee, module, each->symbol) != 0)
                return module;
        }
        if (module->bias == tracee->libc.bias)
            break;
    }
    *allocator = &allocator_descriptors[ALLOCATOR_GLIBC];
    return &tracee->libc;
}

/* A jemalloc that is linked in often has a prefix. */
static uint64_t find_function(const struct tracee *tracee, const struct tracee_module *module,
                              const struct allocator_descriptor *allocator)
{
    static const char *const prefixes[] = {"", "je_", "_rjem_"};
    uint64_t function = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes) && function == 0; i++) {
        g_autofree char *name = g_strconcat(prefixes[i], allocator->release_pages.function, NULL);
        function = tracee_symbol(tracee, module, name);
    }
    return function;
}

/* A program that links an allocator in keeps its data there, even where malloc is glibc's. */
bool release_find(struct release *release, const struct tracee *tracee, GError **error)
{
    const struct linked_summary *linked = &linked_allocator_plan(&tracee->proc)->summary;
    const struct tracee_module *module = tracee_module_at(tracee, tracee->entry_point);
    *release = (struct release){0};
    if (linked->outcome != LINKED_NONE)
        release->allocator = allocator_named(linked->family);
    if (!check_can_lend_thread(tracee, error))
        return false;
    if (release->allocator == NULL || module == NULL)
        module = find_malloc(tracee, &release->allocator);
    release->function = find_function(tracee, module, release->allocator);
    return release->function != 0 ||
           fail(error, "its %s does not export %s", release->allocator->name,
                release->allocator->release_pages.function);
}

/* The totals in `status` lag by some pages for each CPU. Pages that were freed lazily are as good
 * as returned. */
static int64_t private_bytes(const struct tracee *tracee)
{
    g_autoptr(GString) totals = read_file_at(tracee->proc.folder, "smaps_rollup");
    return (int64_t)(number_after(totals, "\nAnonymous:") - number_after(totals, "\nLazyFree:"))
           << 10;
}

static bool release_on(pid_t id, void *context, GError **error)
{
    const struct attempt *attempt = context;
    const struct tracee *tracee = attempt->tracee;
    struct release *release = attempt->release;
    const struct allocator_descriptor *allocator = release->allocator;
    g_autofree struct borrowed_thread *thread = g_new(struct borrowed_thread, 1);
    if (!check_allocator_may_run(id, error))
        return false;
    int64_t before = private_bytes(tracee);
    if (!thread_borrow(thread, tracee, id, error))
        return false;
    thread->takes_locks = true;
    uint64_t argument = allocator->release_control != NULL
                            ? thread_text(thread, allocator->release_control)
                            : allocator->release_argument;
    int result = (int)thread_call(thread, release->function, ARGUMENTS(argument));
    thread_give_back(thread);
    release->returned_bytes = (uint64_t)MAX(0, before - private_bytes(tracee));
    if (thread->lost)
        return fail(error, "it ended meanwhile, or the call has not returned within a minute");
    return allocator->release_control == NULL || result == 0 ||
           fail(error, "its %s is too old to know %s", allocator->name, allocator->release_control);
}

bool release_make(struct release *release, struct tracee *tracee, GError **error)
{
    struct search_outcome outcome;
    if (!at_safe_point(tracee, CALL_ALLOCATOR, release_on, &(struct attempt){release, tracee},
                       &outcome, error))
        return false;
    release->stopped_ns = outcome.stopped_ns;
    return outcome.obstacle == NULL ||
           fail(error, "no thread came to a point where it can safely call %s: %s",
                release->allocator->release_pages.function, outcome.obstacle);
}
