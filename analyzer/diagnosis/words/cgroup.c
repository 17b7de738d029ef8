/* A cgroup's charge, its limit and the kills at it. */
#include <inttypes.h>

#include "analyzer/diagnosis/words/telling.h"

enum { NAMED_VICTIMS = 4, NAMED_HOLDERS = 3 };

static json_t *of_sample(const struct telling *t, const char *sql)
{
    return moment_rows(t->moment, sql, t->e->cgroup.time_ns);
}

/* Starts the next of `count` items in a list. */
static GString *next_item(GString *list, size_t index, size_t count)
{
    return g_string_append(list, index == 0 ? "" : index + 1 < count ? ", " : " and ");
}

static void say_kills(const struct telling *t)
{
    g_autoptr(json_t) victims = moment_rows(t->moment, SQL("cgroup/victims"), NAMED_VICTIMS);
    g_autoptr(GString) list = g_string_new(NULL);
    size_t index, named = json_array_size(victims);
    int64_t kills = t->e->cgroup.kills, more = kills - (int64_t)named;
    json_t *victim;

    json_array_foreach (victims, index, victim) {
        next_item(list, index, named + (more > 0));
        if (field_known(victim, "name"))
            g_string_append_printf(list, "%s ", field_text(victim, "name"));
        if (field_known(victim, "pid"))
            g_string_append_printf(list, "(pid %" PRId64 ")", field_int(victim, "pid"));
        else
            g_string_append(list, "one too brief to be seen");
        g_string_append_printf(list, " after %s", TIME(field_int(victim, "time_ns")));
    }
    if (more > 0)
        g_string_append_printf(list, " and %s more, the last after %s", COUNT(more),
                               TIME(field_int(json_array_get(victims, 0), "last_ns")));
    say(t, "The kernel killed %s process%s for want of memory: %s.", kills > 1 ? COUNT(kills) : "a",
        kills > 1 ? "es" : "", list->str);
}

static void say_charge(const struct telling *t, const json_t *sample)
{
    static const char *const words[][2] = {{"traced", "the traced processes' own memory"},
                                           {"untraced", "untraced processes"},
                                           {"tracer", "fragtrace"},
                                           {"tmpfs", "tmpfs and shared memory"},
                                           {"page_cache", "page cache"},
                                           {"kernel", "kernel memory"}};
    const struct cgroup_evidence *cgroup = &t->e->cgroup;
    g_autoptr(json_t) ledger = of_sample(t, SQL("cgroup/parts"));
    g_autoptr(GString) text = g_string_new(NULL);
    size_t index;
    json_t *part;

    if (cgroup->kills > 0)
        g_string_append(text, "At that time the cgroup was");
    else if (knows(t->e, KNOWN_STACKS))
        g_string_append_printf(text, "After %s the cgroup was", TIME(cgroup->time_ns));
    else
        g_string_append(text, "The cgroup is");
    g_string_append_printf(text, " charged %s", SIZE(cgroup->charged_bytes));
    if (cgroup->limit_bytes > 0 && field_is(sample, "limit_path", field_text(sample, "path")))
        g_string_append_printf(text, " of its %s limit", SIZE(cgroup->limit_bytes));
    else if (cgroup->limit_bytes > 0)
        g_string_append_printf(text, " of the %s limit of %s", SIZE(cgroup->limit_bytes),
                               field_known(sample, "limit_path") ? field_text(sample, "limit_path")
                                                                 : "a cgroup above it");
    g_string_append(text, ": ");
    json_array_foreach (ledger, index, part) {
        for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
            if (field_is(part, "category", words[i][0]))
                g_string_append_printf(next_item(text, index, json_array_size(ledger)), "%s for %s",
                                       SIZE_IN(part, "bytes"), words[i][1]);
        }
    }
    say(t, "%s.", text->str);
}

void mention_cgroup(const struct telling *t)
{
    const struct cgroup_evidence *cgroup = &t->e->cgroup;
    g_autoptr(json_t) sample = moment_row(t->moment, SQL("cgroup/row"), cgroup->time_ns);

    if (cgroup->kills > 0)
        say_kills(t);
    if (sample != NULL && (cgroup->is_own || cgroup->limit_bytes > 0))
        say_charge(t, sample);
    if (!is_negligible(cgroup->neighbours_bytes, cgroup->limit_bytes) && cgroup->limit_bytes > 0)
        say(t, "Other cgroups under that limit had %s.", SIZE(cgroup->neighbours_bytes));
    if (field_int(sample, "swap_bytes") >= LISTED_BYTES)
        say(t, "Another %s was in swap.", SIZE_IN(sample, "swap_bytes"));
    if (cgroup->kills > 0 && cgroup->limit_bytes == 0)
        say(t, "No limit on the cgroup was seen, so the whole machine may have run out.");
    else if (cgroup->kills == 0 && cgroup->is_cut && t->finding->problem)
        say(t, "The trace stops there. If the service is gone, the kernel probably killed the "
               "recorder with it.");
    else if (cgroup->kills == 0 && t->finding->problem)
        say(t, "At the limit the kernel kills a process.");
}

static void append_holder(GString *list, const json_t *holder)
{
    const char *name = field_text(holder, "name");
    int64_t count = field_int(holder, "count");

    if (!field_is(holder, "category", "tmpfs") && count == 1)
        g_string_append_printf(list, "%s (pid %" PRId64 ")", name, field_int(holder, "pid"));
    else if (!field_is(holder, "category", "tmpfs"))
        g_string_append_printf(list, "%s processes named %s", COUNT(count), name);
    else if (g_str_has_suffix(name, "/"))
        g_string_append_printf(list, "%s file%s in %s", COUNT(count), plural(count), name);
    else
        g_string_append_printf(list, "%s%s%s", count > 1 ? COUNT(count) : "",
                               count > 1 ? " of " : "", name);
    g_string_append_printf(list, " with %s", SIZE_IN(holder, "bytes"));
}

/* Returns the bytes that were named. */
static int64_t say_holders(const struct telling *t, const char *sql, const char *category)
{
    g_autoptr(json_t) holders = of_sample(t, sql);
    g_autoptr(GPtrArray) named = g_ptr_array_new();
    g_autoptr(GString) list = g_string_new(NULL);
    int64_t bytes = 0;

    FOR_EACH_ITEM (holder, holders) {
        if (field_is(holder, "category", category) && named->len < NAMED_HOLDERS &&
            field_int(holder, "bytes") >= t->bytes / NEGLIGIBLE) {
            g_ptr_array_add(named, holder);
            bytes += field_int(holder, "bytes");
        }
    }
    for (guint i = 0; i < named->len; i++)
        append_holder(next_item(list, i, named->len), named->pdata[i]);
    if (named->len > 0)
        say(t, "The largest: %s.", list->str);
    return bytes;
}

static void advise_limit(const struct telling *t)
{
    if (t->e->cgroup.limit_bytes > 0 && t->finding->problem)
        remedy(t, NULL,
               "If that much is needed, raise the limit (MemoryMax= in systemd, "
               "resources.limits.memory in Kubernetes).");
}

void tell_tmpfs(const struct telling *t)
{
    say(t,
        "%s is in tmpfs files and shared memory, which the kernel cannot drop and no heap shows.",
        SIZE(t->bytes));
    int64_t named_bytes = say_holders(t, SQL("cgroup/files"), "tmpfs");
    if (is_much(t->e->ledger.shared, t->bytes))
        say(t, "This process has %s of shared memory mapped.", SIZE(t->e->ledger.shared));
    else if (!is_most(named_bytes, t->bytes))
        say(t, "Most of it has no name that could be found, as with shared anonymous mappings.");
    mention_cgroup(t);
    advise(t, "Delete such files once they are used, write them to a disk instead, or bound the "
              "tmpfs (its size= option, or sizeLimit for an emptyDir). Named files outlast the "
              "process, so a restart may not free them.");
    advise_limit(t);
}

void tell_untraced(const struct telling *t)
{
    if (t->bytes >= LISTED_BYTES)
        say(t, "%s is held by other processes than the traced ones.", SIZE(t->bytes));
    say_holders(t, SQL("cgroup/holders"), "untraced");
    mention_cgroup(t);
    if (is_most(t->e->cgroup.neighbours_bytes, t->bytes))
        advise(t, "Look at the other services under that limit, or give each a limit of its own.");
    else
        advise(t,
               "Look at those processes, or move them to a cgroup with a limit of its own. "
               "Shrinking the traced ones would gain %s at most.",
               SIZE(t->e->cgroup.traced_bytes));
    advise_limit(t);
}

void tell_kernel(const struct telling *t)
{
    static const struct {
        const char *column, *what, *advice;
    } kinds[] = {
        {"socket_bytes", "the buffers of sockets",
         "Read from sockets sooner, keep fewer open, or lower SO_RCVBUF and SO_SNDBUF."},
        {"page_table_bytes", "page tables",
         "Each process has its own for all that it maps. Run fewer, map less, or use huge pages."},
        {"kernel_stack_bytes", "threads' kernel stacks", "Run fewer threads."},
    };
    g_autoptr(json_t) sample = moment_row(t->moment, SQL("cgroup/row"), t->e->cgroup.time_ns);
    int64_t known_bytes = 0;

    say(t, "%s is kernel memory that is kept for these processes, and no heap shows.",
        SIZE(t->bytes));
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (!is_much(field_int(sample, kinds[i].column), t->bytes))
            continue;
        known_bytes += field_int(sample, kinds[i].column);
        say(t, "%s of it is %s.", SIZE_IN(sample, kinds[i].column), kinds[i].what);
        remedy(t, NULL, "%s", kinds[i].advice);
    }
    if (field_int(sample, "version") == 1)
        say(t, "Version 1 of cgroups does not say what it is; caches of file names, which can be "
               "dropped, count too.");
    mention_cgroup(t);
    if (!is_most(known_bytes, t->bytes))
        remedy(t, NULL,
               "Look in /proc/PID/fd for pipes and Unix sockets with unread data, and for "
               "descriptors that are never closed.");
    advise_limit(t);
}

void tell_workers(const struct telling *t)
{
    const struct cgroup_evidence *cgroup = &t->e->cgroup;
    int64_t each_bytes = t->bytes / cgroup->traced_processes;

    say(t, "%s processes hold %s together, about %s each, and none more than %s.",
        COUNT(cgroup->traced_processes), SIZE(t->bytes), SIZE(each_bytes),
        SIZE(cgroup->largest_traced_bytes));
    mention_cgroup(t);
    if (!is_negligible(t->e->ledger.live, each_bytes) && knows(t->e, KNOWN_STACKS)) {
        const json_t *site = blame_by(t, SQL("sites/live"));
        say(t, "In this one, %s holds %s.", name_of(t, site), SIZE_IN(site, "bytes"));
    }
    advise(t, "Run fewer workers, or make each smaller.");
    advise_limit(t);
}

void tell_page_cache(const struct telling *t)
{
    const struct cgroup_evidence *cgroup = &t->e->cgroup;
    g_autoptr(json_t) sample = moment_row(t->moment, SQL("cgroup/row"), cgroup->time_ns);
    int64_t locked_bytes = cgroup->page_cache_bytes - cgroup->droppable_bytes;

    say(t, "%s is page cache: copies of files that were read or written.", SIZE(t->bytes));
    if (is_much(locked_bytes, t->bytes))
        say(t, "%s of it is locked in memory, and the kernel cannot drop that.",
            SIZE(locked_bytes));
    else
        say(t, "It is harmless, since the kernel drops it before it kills anything.");
    mention_cgroup(t);
    say(t, "The working set, which Kubernetes shows, is %s.", SIZE_IN(sample, "working_set_bytes"));
}

/* An older trace has only the charge and the limit. */
void tell_cgroup(const struct telling *t)
{
    const struct evidence *e = t->e;

    if (e->cgroup.limit_bytes > 0 || e->cgroup.kills > 0)
        mention_cgroup(t);
    else
        say(t,
            "The cgroup is charged %s of its %s limit, and %s of that is the traced processes' "
            "anonymous memory. At the limit the kernel kills a process.",
            SIZE(t->bytes), SIZE(e->limits.cgroup_limit_bytes), SIZE(e->tree.anonymous_bytes));
    if (is_much(e->ledger.live, e->snapshot.resident_bytes) && knows(e, KNOWN_STACKS)) {
        const json_t *site = blame_by(t, SQL("sites/live"));
        say(t, "This process's heap has %s of live blocks, and %s holds %s.", SIZE(e->ledger.live),
            name_of(t, site), SIZE_IN(site, "bytes"));
    }
    advise(t, "Shrink the largest part of the resident memory, or raise the container's memory "
              "limit (memory.max).");
}
