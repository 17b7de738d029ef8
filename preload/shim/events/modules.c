#include "preload/shim/events/modules.h"

#include "preload/shim/elf/loaded.h"
#include "preload/shim/events/emit.h"
#include "preload/shim/scripts/interpreter.h"

enum { MAX_MODULES = 4096 };

struct module {
    const struct link_map *map;
    uintptr_t start, end;
    uint32_t name_hash;
    bool permanent; /* loaded at start-up */
};

void (*modules_on_use)(const struct link_map *);

static struct module modules[MAX_MODULES];
static unsigned module_count;
static const struct link_map *newest; /* the end of the loader's list, as the recorder knows it */
static bool sees_unloading;

static struct module *find(const void *map)
{
    for (unsigned i = 0; i < module_count; i++)
        if (modules[i].map == map)
            return &modules[i];
    return NULL;
}

static void announce(uintptr_t unloaded_start, uintptr_t end)
{
    struct ring_code change = {unloaded_start, end};
    emit_request(RING_CODE_CHANGED, &change, sizeof change);
}

/* The list is safe to walk: an entry is unlinked before it is freed, and that waits for the lock.
 * Linkers put the dynamic section after the code; where one has not, note_use makes up for it. */
void modules_loader_allocates(void)
{
    if (session_image() == NULL)
        return;
    uintptr_t end = 0;
    process_lock();
    const struct link_map *map = newest != NULL ? newest->l_next : _r_debug.r_map;
    for (; map != NULL; map = map->l_next) {
        end = (uintptr_t)map->l_ld > end ? (uintptr_t)map->l_ld : end;
        newest = map;
    }
    process_unlock();
    if (end != 0)
        announce(0, end);
}

void modules_loader_frees(const void *block)
{
    if (session_image() == NULL)
        return;
    struct module gone = {0};
    process_lock();
    if (block == newest)
        newest = newest->l_prev;
    struct module *module = find(block);
    if (module != NULL) {
        gone = *module;
        interpreter_unloaded(block);
        rules_forget(module->start, module->end);
        *module = modules[--module_count];
    }
    process_unlock();
    if (gone.start == 0)
        return;
    /* libc unloads its own plugins, such as iconv's, without dlclose. */
    withdrawal_end(withdrawal_begin(gone.start, gone.end - gone.start));
    announce(gone.start, gone.end);
}

static uint32_t hash_name(const char *name)
{
    uint32_t hash = 0;
    for (; *name != '\0'; name++)
        hash = hash * 31 + (uint8_t)*name;
    return hash;
}

/* Whether modules_loader_allocates has shown the recorder all its code. */
static bool was_announced(const struct link_map *map)
{
    const struct link_map *known = sees_unloading ? newest : NULL;
    while (known != NULL && known != map)
        known = known->l_prev;
    size_t count;
    const ElfW(Phdr) *segments = loaded_segments(map, &count);
    for (size_t i = 0; i < count; i++)
        if ((segments[i].p_flags & PF_X) &&
            map->l_addr + segments[i].p_vaddr >= (uintptr_t)map->l_ld)
            return false;
    return known != NULL && count > 0;
}

/* Returns whether the module's rules may be cached: not where its unloading would go unseen. */
static bool note_use(const struct loaded_module *found)
{
    struct module *module = find(found->map);
    if (module != NULL && module->permanent)
        return true;
    struct module now = {found->map, found->extent.start, found->extent.start + found->extent.bytes,
                         hash_name(found->map->l_name), false};
    if (module != NULL && module->start == now.start && module->name_hash == now.name_hash)
        return sees_unloading;
    if (module == NULL && module_count == MAX_MODULES)
        return false;
    if (module != NULL)
        atomic_fetch_add(&rule_generation, 1);
    *(module != NULL ? module : &modules[module_count++]) = now;
    if (module != NULL || !was_announced(found->map))
        announce(0, now.end);
    return sees_unloading;
}

static packed_rule on_rule_miss(uintptr_t ip, const struct loaded_module *module)
{
    process_lock();
    packed_rule rule = rule_learn(ip, module, note_use(module));
    if (modules_on_use != NULL)
        modules_on_use(module->map);
    process_unlock();
    return rule;
}

static void list_permanent(void)
{
    bool from_start = true;
    for (const struct link_map *map = _r_debug.r_map; map != NULL; map = map->l_next) {
        if (module_count < MAX_MODULES && (from_start || map == shim_module))
            modules[module_count++] = (struct module){.map = map, .permanent = true};
        from_start &= map != last_permanent_module;
        newest = map;
    }
}

void modules_prepare(void)
{
    rule_miss_handler = on_rule_miss;
    list_permanent();
}

void modules_follow_loader(void)
{
    sees_unloading = true;
    loaded_guard_list(process_lock, process_unlock);
}

void modules_start_over(void)
{
    interpreter_unloaded(NULL);
    for (; module_count > 0; module_count--)
        if (!modules[module_count - 1].permanent)
            rules_forget(modules[module_count - 1].start, modules[module_count - 1].end);
    list_permanent();
}
