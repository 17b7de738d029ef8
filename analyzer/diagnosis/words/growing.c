/* Memory that piles up: growth, backlogs, lost blocks, and a process that was killed for it. */
#include <string.h>

#include "analyzer/diagnosis/words/telling.h"

#define CONTAINER \
    "^(?:std|alloc)::(?:\\w+::)*?(vector|deque|(?:forward_)?list|" \
    "(?:unordered_)?(?:multi)?(?:map|set)|Vec|VecDeque|(?:Hash|BTree)(?:Map|Set))(?:<|::)"

/* "vector" or the like if a standard container allocated the block, else "block". */
static const char *container_name(const struct moment *moment, int64_t stack_id)
{
    g_autoptr(json_t) frames = moment_rows(moment, SQL("holders/container"), stack_id);
    g_autoptr(GRegex) pattern = g_regex_new(CONTAINER, 0, 0, NULL);

    FOR_EACH_ITEM (frame, frames) {
        g_autoptr(GMatchInfo) match = NULL;
        if (g_regex_match(pattern, field_text(frame, "function"), 0, &match))
            return text_kept(g_match_info_fetch(match, 1));
    }
    return "block";
}

/* A scan knows a collected heap only as one of the process's mappings. */
static const char *holder_name(const struct telling *t, const json_t *row)
{
    const struct runtime *runtime = t->e->runtime;

    if (runtime != NULL && runtime->collected && field_is(row, "kind", "mapping") &&
        g_str_has_prefix(field_text(row, "holder"), "mapping at "))
        return KEPT("objects in %s's collected heap", runtime->name);
    return NAME_IN(row, "holder", WIDEST_HOLDER);
}

void mention_holder(const struct telling *t)
{
    if (mention_named_holder(t))
        return;
    const json_t *site = first_site(t);
    g_autoptr(json_t) row =
        moment_row(t->moment, SQL("holders/of_stack"), field_int(site, "stack_id"));
    if (site == NULL || !is_much(field_int(row, "bytes"), field_int(site, "bytes")))
        return;
    const char *holder = holder_name(t, row), *way = "";
    const char *quote = field_is(row, "kind", "global") && strchr(holder, ' ') == NULL ? "`" : "";

    if (field_known(row, "stack_id")) {
        const char *container = container_name(t->moment, field_int(row, "stack_id"));
        way = KEPT(", through a%s %s from `%s`", *container == 'u' ? "n" : "", container,
                   name_of(t, row));
    }
    say(t, "%s from %s is held by %s%s%s%s.", SIZE_IN(row, "bytes"), name_of(t, site), quote,
        field_known(row, "holder") ? holder : "several holders at once", quote, way);
}

void tell_lost(const struct telling *t)
{
    int64_t blocks = t->e->lost.blocks, indirect = t->e->lost.indirect_blocks;
    const json_t *site = blame_top(t, SITES(SQL("holders/lost_sites")));

    say(t, "%s in %s block%s lost: the program has no pointer left to %s.",
        SIZE(t->e->lost.requested_bytes), COUNT(blocks), blocks == 1 ? " is" : "s are",
        blocks == 1 ? "it" : "them");
    if (!moment_is_walked(t->moment))
        say(t, "%s allocated %s%s.", name_of(t, site),
            blocks == 1 ? "it" : COUNT_IN(site, "live_blocks"), blocks == 1 ? "" : " of them");
    if (indirect > 0)
        say(t, "%s hang%s off other lost blocks.", COUNT(indirect), indirect == 1 ? "s" : "");
    advise(t, "Free such a block on every path, before its last pointer goes.");
    if (t->e->ledger.unknown >= LISTED_BYTES)
        advise(t, "Blocks that the trace does not show may still point to them.");
}

static const char *label_of(const struct telling *t, const struct growth *growth)
{
    g_autoptr(json_t) mark =
        query_row(t->moment->life->db, SQL("selection/snapshot"),
                  BIND(bind_int(":snapshot", growth->last_id)), t->moment->error);
    return NAME_IN(mark, "label", WIDEST_LABEL);
}

/* What a finding of growth must add about its evidence. */
static void qualify(const struct telling *t, const struct growth *growth)
{
    if (!is_most(t->bytes, growth->grown_bytes))
        say(t, "Only %s of it is resident.", SIZE(t->bytes));
    if (t->finding->excuse == EXCUSE_USUAL && t->e->runtime != NULL)
        say(t, "That is little, and %s keeps some more whenever it compiles or caches.",
            t->e->runtime->name);
    if (!growth->is_marked)
        advise(t, "One run cannot tell a leak from a job's data or a cache that is still "
                  "filling. To tell, mark the same point in three or more cycles of its work, or "
                  "give it twice the work: a leak doubles, and a cache levels off.");
}

void tell_growing_blocks(const struct telling *t)
{
    const struct growth *growth = &t->e->blocks;
    const json_t *site =
        blame_top(t, SITES(SQL("growth/sites"), growth->stacks, growth->late_marks));

    if (growth->is_marked)
        say(t,
            "Live memory from %s is growing by %s at each \"%s\": %s over %s marks, with no sign "
            "of levelling off.",
            name_of(t, site), SIZE_IN(site, "bytes"), label_of(t, growth),
            SIZE_IN(site, "grown_bytes"), COUNT(growth->marks));
    else
        say(t, "Live memory from %s kept growing as the program ran: by %s in %s%s.",
            name_of(t, site), SIZE_IN(site, "grown_bytes"), TIME(growth->span_ns),
            growth->is_freed_at_end ? ", and it was freed only at the end" : "");
    if (!is_near(field_int(site, "grown_bytes"), growth->grown_bytes))
        say(t, "With other sites, the rise is %s.", SIZE(growth->grown_bytes));
    mention_holder(t);
    if (!advise_on_runtime_growth(t))
        advise(t, "%s: free those blocks, or bound whatever holds them.",
               t->finding->problem ? "Unless the program is meant to keep more and more, this is a "
                                     "leak, reachable or not"
                                   : "If it should not keep them all");
    qualify(t, growth);
}

static const struct mapping_type {
    const char *type, *name, *remedy;
} mapping_types[] = {
    {"shared", "Shared mappings", "Unmap or detach them when their work is done."},
    {"file", "Mapped files", "Unmap them when their work is done."},
    {"stack", "Threads' stacks", "End those threads when their work is done, or use a pool."},
    {NULL, "Anonymous mappings", "Unmap or reuse them when their work is done."},
};

void tell_growing_mappings(const struct telling *t)
{
    const struct mapping_type *type = mapping_types;
    const struct growth *growth = &t->e->mappings;
    const struct runtime *runtime = t->e->runtime;
    blame_top(t, SITES(SQL("growth/sites"), growth->stacks));
    const char *name = name_of(t, blame_heap_growers(t));

    while (type->type != NULL && !g_str_equal(type->type, growth->type))
        type++;
    if (growth->is_marked)
        say(t,
            "%s grow by %s from one \"%s\" to the next: %s over %s of them. Most is in ranges "
            "mapped by %s.",
            type->name, SIZE(growth->grown_bytes / MAX(growth->marks - 1, 1)), label_of(t, growth),
            SIZE(growth->grown_bytes), COUNT(growth->marks), name);
    else
        say(t, "%s from %s kept growing as the program ran: by %s in %s.", type->name, name,
            SIZE(growth->grown_bytes), TIME(growth->span_ns));
    if (runtime != NULL && runtime->advice != NULL && g_str_equal(growth->type, "anonymous"))
        advise(t, "Objects inside the %s heap are not visible. %s", runtime->name, runtime->advice);
    else
        advise(t, "%s", type->remedy);
    qualify(t, growth);
}

void tell_backlog(const struct telling *t)
{
    const json_t *site = blame_by(t, SQL("sites/queued"));

    say_share(t, KEPT("%s blocks from %s that wait their turn", COUNT_IN(site, "live_blocks"),
                      name_of(t, site)));
    say(t,
        "%s frees them in the order in which they came, but more slowly, and ever later: the wait "
        "grew to %s.",
        is_most(t->e->backlog.handed_bytes, t->e->backlog.served_bytes) ? "Another thread"
                                                                        : "The program",
        TIME(t->e->backlog.longest_wait_ns));
    mention_holder(t);
    remedy(t, NULL,
           "Bound the queue, so that the producer waits or drops work when it is full. No "
           "setting of the allocator lowers this peak.");
    remedy(t, NULL, "Make the consumer faster, or run more of them.");
}

void tell_killed(const struct telling *t)
{
    const struct evidence *e = t->e;
    const json_t *site = blame_top(t, SITES(SQL("sites/risen"), .number = e->final_rise.before_id));
    int64_t held_bytes = MIN(field_int(site, "bytes"), e->snapshot.resident_bytes);

    json_object_set_new(t->json, "bytes", json_integer(MAX(t->bytes, held_bytes)));
    say(t, "The process was killed at %s resident, having gained %s in its last %s.",
        SIZE(e->snapshot.resident_bytes), SIZE(e->final_rise.bytes), TIME(e->final_rise.span_ns));
    if (site != NULL)
        say(t, "What grew was memory from %s, which held %s.", name_of(t, site), SIZE(held_bytes));
    if (e->cgroup.traced_kills > 0 && t->finding->problem)
        mention_cgroup(t);
    else if (e->limits.cgroup_limit_bytes > 0)
        say(t, "Its cgroup's limit is %s.", SIZE(e->limits.cgroup_limit_bytes));
    advise(t, "Bound what %s takes, or give the process more memory.",
           site != NULL ? name_of(t, site) : "the program");
    if (!field_known(t->moment->process, "oom_killed"))
        advise(t, "The kernel's log (dmesg) says whether it was the out-of-memory killer.");
    else if (field_int(t->moment->process, "oom_killed") == 0)
        say(t, "The kernel counted no kill for want of memory, so the signal came from elsewhere.");
}
