#include "preload/recorder/binaries/linked_entries.h"

#include "preload/recorder/binaries/call_graph.h"
#include "preload/wire/arch/instructions.h"
#include "preload/wire/entry_points.h"

enum {
    MAX_OUTSIDE_DEPTH = 3, /* of calls from a doubtful function, before they reach the allocator */
    MIN_REACHED = 8,       /* functions of the allocator; fewer may be helpers that both share */
};

#define QUOTE(shape, ...) QUOTE_NAME(__VA_ARGS__, 0),
#define QUOTE_NAME(name, ...) #name
#define QUOTE_OPERATOR(name, symbol) symbol,

static const char *const standard_names[] = {STANDARD_NAMES};
static const char *const mapping_names[] = {MAPPING_NAMES};
static const char *const jemalloc_names[] = {"xallocx", JEMALLOC(QUOTE)};
/* Of several names for one address, the first gets its hook. */
/* NOLINTBEGIN(bugprone-suspicious-missing-comma): operators' names are joined from parts */
static const char *const hooked_names[] = {
    STANDARD_NAMES,    MAPPING_NAMES, "xallocx",
    "mi_heap_destroy", "mi_cfree",    EXTENSIONS(QUOTE) OPERATORS(QUOTE_OPERATOR)};
/* NOLINTEND(bugprone-suspicious-missing-comma) */
_Static_assert(G_N_ELEMENTS(hooked_names) <= MAX_LINKED_ENTRIES, "a plan must have room for all");

/* Sets hold the addresses of functions. */
struct planner {
    const struct linked_names *names;
    CallGraph *graph;
    GHashTable *own;     /* the entries that have the allocator's own names */
    GHashTable *reached; /* those, and all that they call */
    GHashTable *chosen;  /* the entries that are to be patched */
    struct linked_plan *plan;
};

static bool has(GHashTable *set, uint64_t address)
{
    return g_hash_table_contains(set, GSIZE_TO_POINTER(address));
}

/* Returns whether it is new. */
static bool add(GHashTable *set, uint64_t address)
{
    return g_hash_table_add(set, GSIZE_TO_POINTER(address));
}

void linked_names_read(struct linked_names *names, Elf *elf)
{
    *names = (struct linked_names){.functions = functions_read(elf),
                                   .by_name = g_hash_table_new(g_str_hash, g_str_equal)};
    size_t count;
    const struct function *all = functions_all(names->functions, &count);
    for (const struct function *at = all; at < all + count; at++)
        if (at->binding != STB_LOCAL || !g_hash_table_contains(names->by_name, at->name))
            g_hash_table_insert(names->by_name, (void *)at->name, (void *)at);
}

void linked_names_clear(struct linked_names *names)
{
    functions_free(names->functions);
    g_hash_table_unref(names->by_name);
    g_free(names->prefix);
}

const struct function *linked_function(const struct linked_names *names, const char *prefix,
                                       const char *name)
{
    g_autofree char *whole = g_strconcat(prefix, name, NULL);
    return g_hash_table_lookup(names->by_name, whole);
}

static bool is_listed(const char *name, const char *const *list, size_t count)
{
    while (count > 0 && strcmp(list[count - 1], name) != 0)
        count--;
    return count > 0;
}

static bool is_standard(const char *name)
{
    return is_listed(name, standard_names, G_N_ELEMENTS(standard_names));
}

static const struct function *own_function(const struct linked_names *names, const char *name)
{
    if (names->own_start != NULL)
        return g_str_has_prefix(name, names->own_start) ? linked_function(names, "", name) : NULL;
    bool is_own =
        names->prefix != NULL && (*names->prefix != '\0' || is_standard(name) ||
                                  is_listed(name, jemalloc_names, G_N_ELEMENTS(jemalloc_names)));
    return is_own ? linked_function(names, names->prefix, name) : NULL;
}

bool linked_has_own_names(const struct linked_names *names)
{
    for (size_t i = 0; i < G_N_ELEMENTS(hooked_names); i++)
        if (own_function(names, hooked_names[i]) != NULL)
            return true;
    return false;
}

static const struct function *sure_entry(const struct planner *planner, const char *name)
{
    if (planner->plan->summary.outcome == LINKED_WHOLE)
        return own_function(planner->names, name);
    return is_standard(name) ? linked_function(planner->names, "", name) : NULL;
}

static void reach(const struct planner *planner, uint64_t function)
{
    g_autoptr(GArray) waiting = g_array_new(FALSE, FALSE, sizeof function);
    g_array_append_val(waiting, function);
    for (size_t i = 0; i < waiting->len; i++) {
        function = g_array_index(waiting, uint64_t, i);
        if (!add(planner->reached, function))
            continue;
        const GArray *callees = call_graph_callees(planner->graph, function);
        g_array_append_vals(waiting, callees->data, callees->len);
    }
}

struct exploration {
    size_t inner_functions;
    bool calls_entry;
};

/* What a function reaches of the allocator without passing through an entry. */
static struct exploration explore(const struct planner *planner, uint64_t start)
{
    struct step {
        uint64_t function;
        int depth;
    };
    struct exploration found = {0};
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) waiting = g_array_new(FALSE, FALSE, sizeof(struct step));
    g_array_append_vals(waiting, &(struct step){start, 0}, 1);
    for (size_t i = 0; i < waiting->len; i++) {
        struct step step = g_array_index(waiting, struct step, i);
        bool is_entry = has(planner->own, step.function),
             inner = has(planner->reached, step.function);
        found.calls_entry |= is_entry;
        if (is_entry || (!inner && step.depth >= MAX_OUTSIDE_DEPTH) || !add(seen, step.function))
            continue;
        found.inner_functions += inner;
        const GArray *callees = call_graph_callees(planner->graph, step.function);
        for (size_t n = 0; n < callees->len; n++)
            g_array_append_vals(
                waiting, &(struct step){g_array_index(callees, uint64_t, n), step.depth + 1}, 1);
    }
    return found;
}

/* A name such as operator new or strdup may be the program's own, with addresses and sizes that the
 * allocator does not know. It is then seen through what it calls. The allocator's version goes past
 * the entries, to its slow paths, and those reach much of it. */
static bool is_allocators(const struct planner *planner, const struct function *function)
{
    if (has(planner->own, function->start))
        return true;
    struct exploration found = explore(planner, function->start);
    size_t inner = g_hash_table_size(planner->reached) - g_hash_table_size(planner->own);
    return found.inner_functions >= MAX(MIN_REACHED, found.calls_entry ? inner / 4 : 0);
}

/* Indirect calls must still find the landing pad. */
static uint64_t after_landing_pad(const CallGraph *graph, uint64_t function)
{
    size_t size;
    const uint8_t *code = call_graph_code(graph, function, &size);
    return size >= CPU_LANDING_PAD_BYTES && cpu_is_landing_pad(code)
               ? function + CPU_LANDING_PAD_BYTES
               : function;
}

/* Where it goes if it is nothing but a jump, else 0. */
static uint64_t forwards_to(const struct planner *planner, const struct function *function)
{
    size_t size;
    uint64_t address = after_landing_pad(planner->graph, function->start);
    const uint8_t *code = call_graph_code(planner->graph, address, &size);
    struct instruction first = cpu_decode(code, size, address);
    return first.is_jump && first.target != function->start ? first.target : 0;
}

static bool is_padding(const uint8_t *code, size_t size, size_t start, size_t end)
{
    for (struct instruction next; start < end; start += next.bytes)
        if (!(next = cpu_decode(code + start, size - start, 0)).is_padding)
            return false;
    return true;
}

static bool plan_entry(const struct planner *planner, const char *name,
                       const struct function *function)
{
    struct linked_entry *entry = &planner->plan->entries[planner->plan->entry_count++];
    uint64_t address = after_landing_pad(planner->graph, function->start);
    size_t size;
    const uint8_t *code = call_graph_code(planner->graph, address, &size);
    size_t taken = cpu_move_prologue(code, size, address, &entry->moved);
    if (taken == 0 || address > INT32_MAX ||
        call_graph_branches_into(planner->graph, function->start, address + taken) ||
        !is_padding(code, size, function->start + function->size - address, taken))
        return false;
    g_strlcpy(entry->name, name, sizeof entry->name);
    entry->address = (uint32_t)address;
    entry->before_bytes = (uint32_t)taken;
    memcpy(entry->before, code, taken);
    return true;
}

static void give_up(struct linked_plan *plan, enum linked_outcome outcome, const char *obstacle)
{
    plan->summary.outcome = outcome;
    g_strlcpy(plan->summary.obstacle, obstacle, sizeof plan->summary.obstacle);
}

/* The entry that a call by this very name comes to first, or NULL. */
static const struct function *plain_entry(const struct planner *planner, const char *name)
{
    const struct function *plain = linked_function(planner->names, "", name);
    if (plain == NULL || is_allocators(planner, plain))
        return plain;
    uint64_t target = forwards_to(planner, plain);
    return has(planner->own, target)
               ? functions_find(planner->names->functions, target, ALIAS_FIRST_LISTED)
               : NULL;
}

static const struct function *mapping_entry(const struct planner *planner, const char *name)
{
    const struct function *function = linked_function(planner->names, "", name);
    bool is_tcmalloc = strcmp(planner->plan->summary.family, "tcmalloc") == 0;
    return is_tcmalloc && function != NULL && function->binding != STB_LOCAL ? function : NULL;
}

/* A hook forwards to one function, so a second under the same name must go through an entry. */
static const struct function *choose(const struct planner *planner, const char *name)
{
    if (is_listed(name, mapping_names, G_N_ELEMENTS(mapping_names)))
        return mapping_entry(planner, name);
    const struct function *sure = sure_entry(planner, name);
    const struct function *plain = plain_entry(planner, name);
    if (plain == NULL)
        return sure;
    if (sure != NULL && sure->start != plain->start)
        give_up(planner->plan, LINKED_UNMOVABLE, plain->name);
    return plain;
}

/* One that has no room for a patch can do little but jump to another entry. */
static bool is_seen_through_others(const struct planner *planner, const struct function *function)
{
    const GArray *callees = call_graph_callees(planner->graph, function->start);
    uint64_t end = function->start + function->size;
    return end - after_landing_pad(planner->graph, function->start) < CPU_NEAR_JUMP_BYTES &&
           callees->len == 1 && has(planner->chosen, g_array_index(callees, uint64_t, 0));
}

static void plan_entries(const struct planner *planner)
{
    const struct function *entries[G_N_ELEMENTS(hooked_names)];
    for (size_t i = 0; i < G_N_ELEMENTS(entries); i++) {
        entries[i] = choose(planner, hooked_names[i]);
        if (entries[i] != NULL && !add(planner->chosen, entries[i]->start))
            entries[i] = NULL;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(entries); i++)
        if (entries[i] != NULL)
            reach(planner, entries[i]->start);
    for (size_t i = 0; i < G_N_ELEMENTS(entries); i++) {
        if (entries[i] == NULL || plan_entry(planner, hooked_names[i], entries[i]))
            continue;
        planner->plan->entry_count--;
        if (!is_seen_through_others(planner, entries[i]))
            give_up(planner->plan, LINKED_UNMOVABLE, entries[i]->name);
    }
}

/* Where an entry goes when its fast path fails, or a compiler's copy or part of one. */
static bool is_back_door(const struct planner *planner, const char *name)
{
    static const char *const slow_paths[] = {"malloc_default", "free_default", "sdallocx_default",
                                             "mi_malloc_generic", "mi_free_generic"};
    const char *suffix = strchr(name, '.');
    g_autofree char *stem = g_strndup(name, strcspn(name, "."));
    if (suffix != NULL && strstr(suffix, ".cold") != NULL)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(slow_paths); i++)
        if (g_str_has_suffix(stem, slow_paths[i]))
            return true;
    const struct function *whole =
        suffix != NULL ? linked_function(planner->names, "", stem) : NULL;
    return whole != NULL && has(planner->chosen, whole->start);
}

/* These have uses of their own for the slow paths, or lie unused. */
static bool is_internal(const char *name)
{
    return g_str_has_prefix(name + (*name == '_'), "mi_") ||
           strstr(name, "sdallocx_noflags") != NULL || strstr(name, "fallback_impl") != NULL ||
           strstr(name, "fallbackNewImpl") != NULL;
}

static void check_callers(const struct planner *planner, const struct function *door)
{
    g_autoptr(GArray) callers = call_graph_callers(planner->graph, door->start);
    for (size_t i = 0; i < callers->len; i++) {
        uint64_t address = g_array_index(callers, uint64_t, i);
        const struct function *caller =
            functions_find(planner->names->functions, address, ALIAS_FIRST_LISTED);
        if (caller != NULL && !has(planner->reached, address) && !is_internal(caller->name))
            give_up(planner->plan, LINKED_BYPASSED, caller->name);
    }
}

/* Any other caller of a back door is an entry that has no hook, or has had one inlined. */
static void check_back_doors(const struct planner *planner)
{
    size_t count;
    const struct function *all = functions_all(planner->names->functions, &count);
    for (const struct function *at = all; at < all + count; at++)
        if (has(planner->reached, at->start) && !has(planner->chosen, at->start) &&
            is_back_door(planner, at->name))
            check_callers(planner, at);
}

static int compare_keys(const void *a, const void *b)
{
    return (a > b) - (a < b);
}

/* Returns false if there are too many, even when gaps of that size are bridged. */
static bool list_spans(const struct planner *planner, const GList *functions, uint64_t gap)
{
    struct linked_plan *plan = planner->plan;
    plan->span_count = 0;
    for (; functions != NULL; functions = functions->next) {
        size_t start = GPOINTER_TO_SIZE(functions->data), size;
        if (call_graph_code(planner->graph, start, &size) == NULL || start > INT32_MAX)
            continue;
        if (plan->span_count == 0 || start > plan->spans[plan->span_count - 1].end + gap) {
            if (plan->span_count == MAX_LINKED_SPANS)
                return false;
            plan->spans[plan->span_count++].start = (uint32_t)start;
        }
        plan->spans[plan->span_count - 1].end = (uint32_t)(start + size);
    }
    return true;
}

static uint32_t helper(const struct linked_names *names, const char *prefix, const char *name)
{
    const struct function *function = linked_function(names, prefix, name);
    return function != NULL && function->start <= INT32_MAX ? (uint32_t)function->start : 0;
}

static void find_helpers(const struct linked_names *names, struct linked_plan *plan)
{
    const char *prefix = names->prefix != NULL ? names->prefix : "";
    if (names->own_start != NULL)
        plan->usable_size = helper(names, names->own_start, "usable_size");
    if (names->own_start != NULL && plan->usable_size == 0)
        plan->usable_size = helper(names, names->own_start, "malloc_size");
    if (plan->usable_size == 0)
        plan->usable_size = helper(names, prefix, "malloc_usable_size");
    plan->visit_heap = helper(names, "", "mi_heap_visit_blocks");
    plan->is_in_heap = helper(names, "", "mi_is_in_heap_region");
}

/* An exported malloc that never comes to this allocator has blocks that would go unseen. */
static void check_malloc(const struct planner *planner)
{
    const struct function *function = linked_function(planner->names, "", "malloc");
    if (planner->plan->summary.has_malloc &&
        (function == NULL || (!has(planner->chosen, function->start) &&
                              !explore(planner, function->start).calls_entry)))
        give_up(planner->plan, LINKED_BESIDE_OTHER, "malloc");
}

void linked_entries_plan(Elf *elf, const struct linked_names *names, struct linked_plan *plan)
{
    g_autoptr(CallGraph) graph = call_graph_new(elf, names->functions);
    g_autoptr(GHashTable) own = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) reached = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) chosen = g_hash_table_new(NULL, NULL);
    struct planner planner = {names, graph, own, reached, chosen, plan};
    for (size_t i = 0; i < G_N_ELEMENTS(hooked_names); i++) {
        const struct function *function = sure_entry(&planner, hooked_names[i]);
        if (function != NULL && add(own, function->start))
            reach(&planner, function->start);
    }
    plan->sees_loader =
        plain_entry(&planner, "malloc") != NULL && plain_entry(&planner, "free") != NULL;
    plan_entries(&planner);
    check_malloc(&planner);
    check_back_doors(&planner);
    find_helpers(names, plan);
    g_autoptr(GList) functions = g_list_sort(g_hash_table_get_keys(reached), compare_keys);
    for (uint64_t gap = 0; !list_spans(&planner, functions, gap);)
        gap = 2 * gap + 64;
}
