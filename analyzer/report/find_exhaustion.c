/* Allocations that failed, and address space or limits that are about to run out. */
#include <string.h>

#include "analyzer/query/stack.h"
#include "analyzer/report/finding.h"

/* These sites' bytes are addresses, so they say nothing of RAM. */
static const json_t *blame_addresses(json_t *finding, json_t *sites)
{
    size_t index;
    json_t *site;

    json_array_foreach (sites, index, site)
        json_object_set_new(site, "resident_bytes", json_null());
    return finding_blame(finding, sites);
}

static json_t *add_space_finding(json_t *findings, int64_t bytes)
{
    return finding_add(findings, "address_space_fragmentation", "Address-space fragmentation",
                       bytes);
}

/* Names who holds the most of what ran out: address space, or mappings if `by_count`. */
static void name_holder(const struct moment *moment, json_t *finding, bool by_count)
{
    g_autoptr(json_t) holder = moment_row(moment, SQL("exhaustion/largest_holder"), by_count);
    int64_t share = by_count ? field_int(holder, "count") : field_int(holder, "bytes");
    int64_t whole = field_int(moment->snapshot, by_count ? "mappings" : "virtual_bytes");

    if (holder == NULL || share < whole / 4)
        return;
    g_autofree char *name = site_name(moment, holder);
    blame_addresses(finding, json_pack("[o]", site_new(holder, 1, field_int(holder, "bytes"))));
    finding_say(finding, "%s held %s in %s mapping%s.", name, field_size(holder, "bytes").text,
                field_count(holder, "count").text, plural(field_int(holder, "count")));
}

/* Each of glibc's arenas keeps the addresses that it once needed, and on 64 bits reserves more. */
static void blame_arenas(const struct moment *moment, json_t *finding)
{
    g_autoptr(json_t) heaps = moment_row(moment, SQL("exhaustion/arena_space"), 0);
    int64_t arenas = field_int(heaps, "arenas");
    int64_t spare =
        field_int(heaps, "bytes") - MAX(field_int(moment->snapshot, "peak_heap_bytes"),
                                        field_int(moment->snapshot, "live_usable_bytes"));

    if (!field_is(moment->process, "allocator", "glibc") || arenas < 3 ||
        spare < field_int(moment->snapshot, "virtual_bytes") / 3)
        return;
    finding_set_cause(finding, "arenas");
    finding_say(finding, "%s arenas of glibc held %s of addresses more than blocks ever needed.",
                human_count(arenas).text, human_size(spare).text);
    advise_one_arena(moment, finding);
}

static void blame_splitters(const struct moment *moment, json_t *finding)
{
    blame_arenas(moment, finding);
    const json_t *site =
        blame_addresses(finding, sites_ranked(moment, SQL("sites/splitting"), FINDING_SITES));
    if (site == NULL) {
        name_holder(moment, finding, false);
        finding_remedy(finding, NULL,
                       "Reserve the large range at start-up, or ask for smaller pieces.");
        return;
    }
    g_autofree char *name = site_name(moment, site);
    g_autoptr(json_t) islands =
        moment_row(moment, SQL("exhaustion/islands"), field_int(site, "stack_id"));
    finding_say(finding, "The space is split by %s mapping%s from %s, of %s in all.",
                field_count(islands, "count").text, plural(field_int(islands, "count")), name,
                field_size(islands, "bytes").text);
    finding_remedy(finding, NULL,
                   "Keep the mappings from %s together, in one range reserved at start-up; or "
                   "reserve the large range before them and keep it.",
                   name);
}

static void advise_wider_addresses(const struct moment *moment, json_t *finding)
{
    if (field_is(moment->process, "arch", "i386"))
        finding_advise(finding, "A 64-bit build would have room.");
}

static void say_what_failed(const struct moment *moment, json_t *finding, const json_t *failure)
{
    g_autofree char *name = site_name(moment, failure);
    g_autoptr(json_t) frames = stack_frames(moment->db, field_int(failure, "stack_id"),
                                            field_text(failure, "function"), moment->error);
    const char *caller = strchr(name, ' ') == NULL ? named_caller(frames) : NULL;
    g_autofree char *brief_caller = caller != NULL ? brief_function(caller) : NULL;
    g_autofree char *from =
        caller != NULL ? g_strdup_printf(", called by %s,", brief_caller) : NULL;
    g_autofree char *times = g_strdup_printf(" (%s times)", field_count(failure, "count").text);
    g_autofree char *size = g_strdup_printf(" of %s", field_size(failure, "size_bytes").text);

    finding_say(finding, "%s%s in %s%s failed%s.", field_text(failure, "call"),
                field_is(failure, "limit_name", "threads") ? "" : size, name,
                from != NULL ? from : "", field_int(failure, "count") > 1 ? times : "");
}

static void explain_fragmentation(const struct moment *moment, json_t *finding,
                                  const json_t *failure)
{
    g_auto(Moment) then = {0};

    finding_say(finding, "%s was free, but the largest free region was %s.",
                field_size(failure, "free_bytes").text,
                field_size(failure, "largest_free_bytes").text);
    if (field_known(failure, "snapshot_id") &&
        moment_load(&then, moment->db, field_int(failure, "snapshot_id"), moment->error))
        blame_splitters(&then, finding);
    else
        blame_splitters(moment, finding);
    advise_wider_addresses(moment, finding);
}

static void explain_rlimit(const struct moment *moment, json_t *finding, bool of_data)
{
    const json_t *snapshot = moment->snapshot;

    finding_say(finding, "%s is %s, and %s of it was in use.",
                of_data ? "RLIMIT_DATA" : "RLIMIT_AS",
                field_size(snapshot, of_data ? "data_limit_bytes" : "address_limit_bytes").text,
                field_size(snapshot, of_data ? "private_bytes" : "virtual_bytes").text);
    name_holder(moment, finding, false);
    if (!of_data)
        blame_arenas(moment, finding);
    finding_remedy(finding, NULL, "Raise the limit (ulimit %s), or map less.",
                   of_data ? "-d" : "-v");
    if (!of_data &&
        field_int(snapshot, "reserved_bytes") >= field_int(snapshot, "virtual_bytes") / 4)
        finding_advise(finding, "The limit also counts the %s that is only reserved.",
                       field_size(snapshot, "reserved_bytes").text);
}

static void explain_map_count(const struct moment *moment, json_t *finding)
{
    finding_say(finding, "The process had %s mappings, and vm.max_map_count allows %s.",
                field_count(moment->snapshot, "mappings").text,
                field_count(moment->snapshot, "max_mappings").text);
    name_holder(moment, finding, true);
    finding_advise(finding, "Make fewer, larger mappings, or raise the sysctl vm.max_map_count.");
}

static void explain_limit(const struct moment *moment, json_t *finding, const json_t *failure)
{
    g_auto(Moment) at_failure = {0};
    const struct moment *then = moment;

    if (field_known(failure, "snapshot_id") &&
        moment_load(&at_failure, moment->db, field_int(failure, "snapshot_id"), moment->error))
        then = &at_failure;
    if (field_is(failure, "limit_name", "RLIMIT_MEMLOCK")) {
        finding_say(finding, "It would have locked more memory than RLIMIT_MEMLOCK allows.");
        if (field_known(failure, "limit_bytes"))
            finding_say(finding, "That is %s.", field_size(failure, "limit_bytes").text);
        finding_advise(finding, "Raise the limit (ulimit -l), or lock less.");
    } else if (field_is(failure, "limit_name", "threads")) {
        finding_say(finding, "The kernel would start no more threads.");
        finding_advise(finding, "Join or reuse threads, or raise RLIMIT_NPROC (ulimit -u), the "
                                "cgroup's pids.max or kernel.threads-max.");
    } else if (field_is(failure, "cause", "rlimit")) {
        explain_rlimit(then, finding, field_is(failure, "limit_name", "RLIMIT_DATA"));
    } else if (field_is(failure, "cause", "map_count")) {
        explain_map_count(then, finding);
    } else if (field_is(failure, "cause", "commit")) {
        finding_say(finding, "The kernel would not commit that much memory.");
        if (field_known(failure, "limit_name"))
            finding_say(finding, "Its limit, %s, is %s.", field_text(failure, "limit_name"),
                        field_size(failure, "limit_bytes").text);
        finding_advise(finding, "Ask for less, reserve with PROT_NONE and commit as needed, or add "
                                "memory or swap; vm.overcommit_memory sets the rule.");
    } else {
        finding_say(finding, "Only %s of the address space was free.",
                    field_size(failure, "free_bytes").text);
        name_holder(then, finding, false);
        if (field_int(failure, "size_bytes") < field_int(then->snapshot, "virtual_bytes"))
            blame_arenas(then, finding);
        finding_remedy(finding, NULL,
                       "Check the size asked for, and release ranges no longer needed.");
        advise_wider_addresses(then, finding);
    }
}

/* Programs probe, and carry on when refused: with bad arguments, for huge pages that may not exist
 * (a commit that no limit explains), or to grow a mapping in place (there is room elsewhere). */
void find_failures(const struct moment *moment, json_t *findings)
{
    g_autoptr(json_t) failure =
        moment_row(moment, SQL("exhaustion/first_failure"), field_int(moment->snapshot, "time_ns"));
    int64_t bytes = field_int(failure, "size_bytes");

    if (failure == NULL)
        return;
    if (field_is(failure, "cause", "fragmentation")) {
        json_t *finding = add_space_finding(findings, bytes);
        say_what_failed(moment, finding, failure);
        explain_fragmentation(moment, finding, failure);
        return;
    }
    json_t *finding = finding_add(findings, "limit", "Limit reached", bytes);
    say_what_failed(moment, finding, failure);
    explain_limit(moment, finding, failure);
    blame_addresses(finding, json_pack("[o]", site_new(failure, 1, bytes)));
}

/* Unlike a mapping call, malloc is not used to probe. */
void find_invalid_requests(const struct moment *moment, json_t *findings)
{
    g_autoptr(json_t) failure = moment_row(moment, SQL("exhaustion/first_invalid_request"),
                                           field_int(moment->snapshot, "time_ns"));
    if (failure == NULL)
        return;

    json_t *finding = finding_add(findings, "invalid_request", "Invalid request", 0);
    say_what_failed(moment, finding, failure);
    finding_say(finding, "No allocator could meet its size or alignment.");
    finding_advise(finding, "Look there for a negative or overflowed size, or a bad alignment.");
    blame_addresses(finding, json_pack("[o]", site_new(failure, 1, 0)));
}

static bool is_near(const struct moment *moment, const char *figure, const char *limit)
{
    return field_known(moment->snapshot, limit) &&
           field_int(moment->snapshot, figure) >= field_int(moment->snapshot, limit) / 10 * 9;
}

/* A cgroup's charge sits at its limit whenever page cache is allowed to fill it, so the limit is
 * only pressing if memory that cannot be dropped makes up most of it. */
static void find_cgroup_pressure(const struct moment *moment, json_t *findings)
{
    const json_t *snapshot = moment->snapshot;

    if (!is_near(moment, "cgroup_bytes", "cgroup_limit_bytes"))
        return;
    g_autoptr(json_t) tree =
        moment_row(moment, SQL("exhaustion/anonymous_in_tree"), field_int(snapshot, "time_ns"));
    if (field_int(tree, "bytes") < field_int(snapshot, "cgroup_limit_bytes") / 2)
        return;

    json_t *finding =
        finding_add(findings, "cgroup", "Cgroup limit", field_int(snapshot, "cgroup_bytes"));
    finding_say(finding,
                "The cgroup is charged %s of its %s limit, and %s of that is the traced "
                "processes' anonymous memory. At the limit the kernel kills a process.",
                field_size(snapshot, "cgroup_bytes").text,
                field_size(snapshot, "cgroup_limit_bytes").text, field_size(tree, "bytes").text);
    finding_advise(finding, "Raise the container's memory limit (memory.max), or shrink the "
                            "largest part of the resident memory.");
}

static json_t *add_near_limit(const struct moment *moment, json_t *findings)
{
    return finding_add(findings, "limit", "Limit nearly reached",
                       field_int(moment->snapshot, "virtual_bytes"));
}

/* This leads an earlier failure, unless that met much the same free space. */
static void find_split_space(const struct moment *moment, json_t *findings)
{
    int64_t free_bytes = field_int(moment->snapshot, "free_bytes");
    int64_t largest_bytes = field_int(moment->snapshot, "largest_free_bytes");

    if (largest_bytes >= free_bytes / 16)
        return;
    g_autoptr(json_t) alike = moment_row(moment, SQL("exhaustion/failure_alike"), free_bytes / 2);
    if (alike != NULL && json_array_size(findings) > 0)
        return;
    g_autoptr(json_t) earlier = json_copy(findings);
    json_array_clear(findings);
    json_t *finding = add_space_finding(findings, free_bytes);
    finding_say(finding, "%s is free, but a request for more than %s would fail.",
                human_size(free_bytes).text, human_size(largest_bytes).text);
    blame_splitters(moment, finding);
    json_array_extend(findings, earlier);
}

void find_limits(const struct moment *moment, json_t *findings)
{
    const json_t *snapshot = moment->snapshot;
    int64_t free_bytes = field_int(snapshot, "free_bytes");
    find_split_space(moment, findings);
    bool already_told = json_array_size(findings) > 0;
    find_cgroup_pressure(moment, findings);
    if (already_told)
        return;
    if (is_near(moment, "virtual_bytes", "address_limit_bytes")) {
        explain_rlimit(moment, add_near_limit(moment, findings), false);
    } else if (is_near(moment, "private_bytes", "data_limit_bytes")) {
        explain_rlimit(moment, add_near_limit(moment, findings), true);
    } else if (is_near(moment, "mappings", "max_mappings")) {
        explain_map_count(moment, add_near_limit(moment, findings));
    } else if (field_known(snapshot, "free_bytes") &&
               free_bytes < field_int(snapshot, "virtual_bytes") / 10) {
        json_t *finding = add_near_limit(moment, findings);
        finding_say(finding, "Only %s of the address space is free.", human_size(free_bytes).text);
        name_holder(moment, finding, false);
        blame_arenas(moment, finding);
        finding_remedy(finding, NULL, "Release ranges that are no longer needed.");
        advise_wider_addresses(moment, finding);
    }
}
