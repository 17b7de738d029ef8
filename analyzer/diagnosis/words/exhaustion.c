/* Allocations that failed, and address space or limits that are about to run out. */
#include <string.h>

#include "analyzer/diagnosis/words/telling.h"

/* Names who holds the most of what ran out: address space, or mappings if `by_count`. */
static void name_holder(const struct telling *t, bool by_count)
{
    g_autoptr(json_t) holder = moment_row(t->moment, SQL("exhaustion/largest_holder"), by_count);
    int64_t count = field_int(holder, "count"), bytes = field_int(holder, "bytes");

    if (by_count ? !is_much(count, t->e->limits.mappings)
                 : !is_much(bytes, t->e->snapshot.virtual_bytes))
        return;
    say(t, "%s held %s in %s %s%s.", name_of(t, blame_row(t, holder, bytes)), SIZE(bytes),
        COUNT(count), field_text(holder, "unit"), plural(count));
}

/* Each of glibc's arenas keeps the addresses that it once needed, and on 64 bits reserves more. */
static void blame_arenas(const struct telling *t)
{
    g_autoptr(json_t) space = moment_row(t->moment, SQL("exhaustion/arena_space"), 0);

    if (!uses(t->e, ALLOCATOR_GLIBC) || field_int(space, "arenas") < FEWEST_ARENAS ||
        !is_most(field_int(space, "room_bytes"), t->e->snapshot.virtual_bytes))
        return;
    json_object_set_new(t->json, "cause", json_string(causes[CAUSE_ARENAS].name));
    say(t, "%s arenas of glibc held %s of addresses more than blocks ever needed.",
        COUNT_IN(space, "arenas"), SIZE_IN(space, "spare_bytes"));
    advise_one_arena(t);
}

static void blame_splitters(const struct telling *t)
{
    blame_arenas(t);
    if (blame_top(t, SITES(SQL("sites/splitting"))) == NULL) {
        name_holder(t, false);
        remedy(t, NULL, "Reserve the large range at start-up, or ask for smaller pieces.");
        return;
    }
    const json_t *site = first_site(t);
    g_autoptr(json_t) islands =
        moment_row(t->moment, SQL("exhaustion/islands"), field_int(site, "stack_id"));
    say(t, "The space is split by %s mapping%s from %s, of %s in all.", COUNT_IN(islands, "count"),
        plural(field_int(islands, "count")), name_of(t, site), SIZE_IN(islands, "bytes"));
    remedy(t, NULL,
           "Keep the mappings from %s together, in one range reserved at start-up; or reserve the "
           "large range before them and keep it.",
           name_of(t, site));
}

static void advise_wider_addresses(const struct telling *t)
{
    if (t->e->process.pointer_bytes == sizeof(uint32_t))
        advise(t, "A 64-bit build would have room.");
}

static void say_what_failed(const struct telling *t, const json_t *failure)
{
    const char *name = name_of(t, failure);
    const char *caller = strchr(name, ' ') == NULL ? site_caller_name(t->moment, failure) : NULL;

    say(t, "%s%s in %s%s failed%s.", field_text(failure, "call"),
        field_is(failure, "limit_name", "threads") ? ""
                                                   : KEPT(" of %s", SIZE_IN(failure, "size_bytes")),
        name, caller != NULL ? KEPT(", called by %s,", caller) : "",
        field_int(failure, "count") > 1 ? KEPT(" (%s times)", COUNT_IN(failure, "count")) : "");
}

static void explain_rlimit(const struct telling *t, bool of_data)
{
    const struct evidence *e = t->e;
    int64_t reserved_bytes = field_int(t->moment->snapshot, "reserved_bytes");

    say(t, "%s is %s, and %s of it was in use.", of_data ? "RLIMIT_DATA" : "RLIMIT_AS",
        SIZE(of_data ? e->limits.data_limit_bytes : e->limits.address_limit_bytes),
        SIZE(of_data ? e->snapshot.private_bytes : e->snapshot.virtual_bytes));
    name_holder(t, false);
    if (!of_data)
        blame_arenas(t);
    remedy(t, NULL, "Raise the limit (ulimit %s), or map less.", of_data ? "-d" : "-v");
    if (!of_data && is_much(reserved_bytes, e->snapshot.virtual_bytes))
        advise(t, "The limit also counts the %s that is only reserved.", SIZE(reserved_bytes));
}

static void explain_map_count(const struct telling *t)
{
    say(t, "The process had %s mappings, and vm.max_map_count allows %s.",
        COUNT(t->e->limits.mappings), COUNT(t->e->limits.max_mappings));
    name_holder(t, true);
    advise(t, "Make fewer, larger mappings, or raise the sysctl vm.max_map_count.");
}

static void explain_full_space(const struct telling *t, int64_t free_bytes, int64_t wanted_bytes)
{
    say(t, "Only %s of the address space was free.", SIZE(free_bytes));
    name_holder(t, false);
    if (wanted_bytes < t->e->snapshot.virtual_bytes)
        blame_arenas(t);
    remedy(t, NULL, "%s ranges that are no longer needed.",
           wanted_bytes > 0 ? "Check the size asked for, and release" : "Release");
    advise_wider_addresses(t);
}

static void explain_limit(const struct telling *t, const json_t *failure)
{
    if (field_is(failure, "limit_name", "RLIMIT_MEMLOCK")) {
        say(t, "It would have locked more memory than RLIMIT_MEMLOCK allows.");
        if (field_known(failure, "limit_bytes"))
            say(t, "That is %s.", SIZE_IN(failure, "limit_bytes"));
        advise(t, "Raise the limit (ulimit -l), or lock less.");
    } else if (field_is(failure, "limit_name", "threads")) {
        say(t, "The kernel would start no more threads.");
        advise(t, "Join or reuse threads, or raise RLIMIT_NPROC (ulimit -u), the cgroup's pids.max "
                  "or kernel.threads-max.");
    } else if (field_is(failure, "cause", "rlimit")) {
        explain_rlimit(t, field_is(failure, "limit_name", "RLIMIT_DATA"));
    } else if (field_is(failure, "cause", "map_count")) {
        explain_map_count(t);
    } else if (field_is(failure, "cause", "commit")) {
        say(t, "The kernel would not commit that much memory.");
        if (field_known(failure, "limit_name"))
            say(t, "Its limit, %s, is %s.", field_text(failure, "limit_name"),
                SIZE_IN(failure, "limit_bytes"));
        advise(t, "Ask for less, reserve with PROT_NONE and commit as needed, or add memory or "
                  "swap; vm.overcommit_memory sets the rule.");
    } else {
        explain_full_space(t, field_int(failure, "free_bytes"), field_int(failure, "size_bytes"));
    }
    blame_row(t, failure, t->bytes);
}

static void explain_fragmentation(const struct telling *t, const json_t *failure)
{
    say(t, "%s was free, but the largest free region was %s.", SIZE_IN(failure, "free_bytes"),
        SIZE_IN(failure, "largest_free_bytes"));
    blame_splitters(t);
    advise_wider_addresses(t);
}

/* A failure is explained by how things stood then. */
void tell_failure(const struct telling *t)
{
    g_autoptr(json_t) failure = moment_row(t->moment, SQL("exhaustion/first_failure"),
                                           field_int(t->moment->snapshot, "time_ns"));
    g_auto(Moment) then = {0};
    struct evidence evidence;

    moment_load(&then, t->moment->life,
                field_known(failure, "snapshot_id") ? field_int(failure, "snapshot_id")
                                                    : t->moment->snapshot_id);
    evidence_load(&evidence, &then);
    if (*t->moment->error != NULL)
        return;
    say_what_failed(t, failure);
    struct telling of_then = {&then, &evidence, t->finding, t->bytes, t->json};
    if (t->finding->cause == CAUSE_FAILED_FOR_ROOM)
        explain_fragmentation(&of_then, failure);
    else
        explain_limit(&of_then, failure);
}

void tell_split_space(const struct telling *t)
{
    say(t, "%s is free, but a request for more than %s would fail.", SIZE(t->bytes),
        SIZE(t->e->limits.largest_free_bytes));
    blame_splitters(t);
}

void tell_near_limit(const struct telling *t)
{
    const struct evidence *e = t->e;

    if (is_near(e->snapshot.virtual_bytes, e->limits.address_limit_bytes))
        explain_rlimit(t, false);
    else if (is_near(e->snapshot.private_bytes, e->limits.data_limit_bytes))
        explain_rlimit(t, true);
    else if (is_near(e->limits.mappings, e->limits.max_mappings))
        explain_map_count(t);
    else
        explain_full_space(t, e->limits.free_bytes, 0);
}

void tell_invalid_request(const struct telling *t)
{
    g_autoptr(json_t) failure = moment_row(t->moment, SQL("exhaustion/first_invalid_request"),
                                           field_int(t->moment->snapshot, "time_ns"));

    say_what_failed(t, failure);
    say(t, "No allocator could meet its size or alignment.");
    advise(t, "Look there for a negative or overflowed size, or a bad alignment.");
    blame_row(t, failure, 0);
}
