/* What the memory in use is, when it is not waste. */
#include "analyzer/report/finding.h"
#include "analyzer/report/walked.h"
#include "analyzer/report/waste.h"

/* Below this, a category is not why anyone opened the report. */
#define NOTABLE_BYTES (16 * MIB)

static int64_t free_heap_bytes(const struct moment *moment)
{
    return moment_bytes(moment, "pinned") + moment_bytes(moment, "releasable") +
           moment_bytes(moment, "cached");
}

/* Where no block can be seen, a heap is one more mapping. */
static int64_t mapped_bytes(const struct moment *moment)
{
    return moment_bytes(moment, "mapped") +
           (field_int(moment->process, "blocks_visible") ? 0 : moment_bytes(moment, "unknown"));
}

static json_t *add_explanation(json_t *findings, const char *kind, const char *title, int64_t bytes)
{
    json_t *finding = finding_add(findings, kind, title, bytes);
    finding_set_harmless(finding);
    return finding;
}

static bool has_verdict(const json_t *findings)
{
    size_t index;
    json_t *finding;

    json_array_foreach (findings, index, finding) {
        if (!finding_is_aside(finding))
            return true;
    }
    return false;
}

/* A program's own allocator takes many large blocks, and keeps them however empty they become. */
static void mention_slabs(const json_t *site, json_t *finding)
{
    enum { FEWEST_SLABS = 16, SMALLEST_SLAB_BYTES = 32 * 1024 };
    int64_t blocks = field_int(site, "live_blocks");

    if (blocks < FEWEST_SLABS || field_int(site, "bytes") / blocks < SMALLEST_SLAB_BYTES)
        return;
    finding_advise(finding,
                   "They average %s. If they are slabs that the program divides up itself, any "
                   "free space inside them counts as live: see its own statistics, or annotate the "
                   "pool with fragtrace.h.",
                   human_size(field_int(site, "bytes") / blocks).text);
}

static void mention_untouched(const struct moment *moment, json_t *finding)
{
    g_autoptr(json_t) sites = sites_ranked(moment, SQL("sites/untouched"), 1);
    const json_t *site = json_array_get(sites, 0);
    int64_t bytes = field_int(site, "bytes");
    g_autofree char *name = site_name(moment, site);

    if (bytes >= MAX(NOTABLE_BYTES, moment->resident_bytes / 2))
        finding_say(finding,
                    "%s asked for %s that is not in RAM, and counts only as virtual and private "
                    "size.",
                    name, human_size(bytes).text);
}

static bool is_notable(const struct moment *moment, int64_t bytes)
{
    return bytes >= NOTABLE_BYTES && bytes >= moment->resident_bytes / 4;
}

static void add_live_data(const struct moment *moment, json_t *findings)
{
    bool alone = !has_verdict(findings);
    int64_t live = moment_bytes(moment, "live"), padding = moment_bytes(moment, "padding");
    json_t *finding = add_explanation(findings, "live_data", "Live data", live + padding);
    if (is_walked(moment->process)) {
        walked_blame_live(moment, finding);
        return;
    }
    const json_t *site = finding_blame(finding, sites_blamed(moment, SQL("sites/live")));
    g_autofree char *name = site_name(moment, site);

    finding_say(finding, "%s of the %s resident is blocks that the program %s; %s holds %s.",
                human_size(live).text, human_size(moment->resident_bytes).text,
                moment_is_exit(moment) ? "never freed" : "has not freed", name,
                field_size(site, "bytes").text);
    if (site_predates_attaching(moment->process, site))
        walked_mention_old_blocks(moment, finding);
    mention_untouched(moment, finding);
    if (alone && !is_substantial(moment, free_heap_bytes(moment) + moment_bytes(moment, "unknown")))
        finding_say(finding, "There is nothing wrong with the heap: only %s of it is free.",
                    human_size(free_heap_bytes(moment)).text);
    finding_advise(finding, "To use less, keep fewer or smaller blocks from there.");
    if (!mention_pools(moment, finding))
        mention_slabs(site, finding);
    if (is_substantial(moment, padding))
        finding_advise(finding,
                       "Rounding and headers add %s: fewer, larger blocks would save that.",
                       human_size(padding).text);
    mention_huge_pages(moment, finding);
}

static void explain_hidden_blocks(const struct moment *moment, json_t *finding)
{
    if (field_int(moment->process, "inspected")) {
        finding_say(finding, "The process was not traced, so blocks and call sites are unknown.");
        finding_advise(finding,
                       "Use `inspect --heap`, or `fragtrace record`, to see what is inside.");
    } else if (!explain_untraced_allocator(moment, finding)) {
        finding_say(finding,
                    "The allocator is linked into the executable, so its blocks are not visible.");
        finding_advise(finding, "Link the allocator as a shared library to see blocks.");
    }
}

/* What lies in heaps has a finding of its own. */
static void mention_lazily_freed(const struct moment *moment, json_t *finding)
{
    int64_t bytes =
        field_int(moment->snapshot, "lazy_free_bytes") - moment_bytes(moment, "releasable");

    if (is_substantial(moment, bytes))
        finding_say(finding,
                    "%s was given to MADV_FREE, and is resident only until the kernel wants it.",
                    human_size(bytes).text);
}

static void add_mapped(const struct moment *moment, json_t *findings)
{
    int64_t bytes = mapped_bytes(moment);
    json_t *finding = add_explanation(findings, "mapped", "Mapped memory", bytes);
    const json_t *site = finding_blame(finding, sites_blamed(moment, SQL("sites/mapped")));
    const struct runtime *runtime = moment_runtime(moment);
    g_autofree char *name = site_name(moment, site);

    finding_say(finding, "%s of the %s resident is %s.", human_size(bytes).text,
                human_size(moment->resident_bytes).text,
                field_int(moment->process, "blocks_visible")
                    ? "`mapped`: anonymous memory that the program manages itself, outside malloc"
                    : "anonymous memory in which no block can be seen");
    if (field_known(site, "function"))
        finding_say(finding, "%s mapped %s of it.", name, field_size(site, "bytes").text);
    mention_lazily_freed(moment, finding);
    if (!field_int(moment->process, "blocks_visible")) {
        explain_hidden_blocks(moment, finding);
    } else if (runtime != NULL) {
        finding_say(finding, "Objects inside %s's %s are not visible.", runtime->name,
                    runtime->collected ? "collected heap" : "own arenas");
        finding_advise(finding, "%s", runtime->advice);
    } else if (!mention_pools(moment, finding) && !explain_untraced_allocator(moment, finding)) {
        finding_advise(finding, "If that is an allocator of the program's own, describe its pools "
                                "with fragtrace.h to see how much is in use.");
    }
    mention_huge_pages(moment, finding);
}

static const struct {
    const char *category, *meaning;
} other_categories[] = {
    {"file", "code and mapped files, which the kernel can drop"},
    {"shared", "shared memory, which counts in every process that touches it"},
    {"stack", "threads' stacks"},
    {"static", "the writable data of the executable and its libraries"},
    {"other", "the allocator's tables and memory that could not be placed"},
    {"unknown", "heap whose contents could not be seen"},
};

static void mention_other_categories(const struct moment *moment, json_t *finding)
{
    for (size_t i = 0; i < G_N_ELEMENTS(other_categories); i++) {
        int64_t bytes = moment_bytes(moment, other_categories[i].category);
        if (bytes >= NOTABLE_BYTES && is_substantial(moment, bytes))
            finding_say(finding, "%s is %s.", human_size(bytes).text, other_categories[i].meaning);
    }
}

static void add_healthy(const struct moment *moment, json_t *findings)
{
    json_t *finding = add_explanation(findings, "healthy", "Nothing wrong", moment->resident_bytes);
    int64_t free_bytes = free_heap_bytes(moment);

    if (!field_int(moment->process, "blocks_visible"))
        finding_say(finding,
                    "%s is resident, with %s in anonymous mappings; blocks are not visible.",
                    human_size(moment->resident_bytes).text, human_size(mapped_bytes(moment)).text);
    else if (is_substantial(moment, free_bytes))
        finding_say(finding, "%s is resident, of which %s was freed just before the program ended.",
                    human_size(moment->resident_bytes).text, human_size(free_bytes).text);
    else
        finding_say(finding, "%s is resident, with %s in live blocks and %s free in heaps.",
                    human_size(moment->resident_bytes).text,
                    field_size(moment->snapshot, "live_bytes").text, human_size(free_bytes).text);
    mention_other_categories(moment, finding);
    if (is_notable(moment, moment_bytes(moment, "shared")))
        finding_blame(finding, sites_blamed(moment, SQL("sites/shared")));
    mention_untouched(moment, finding);
}

static void add_unknown(const struct moment *moment, json_t *findings)
{
    json_t *finding = add_explanation(findings, "unknown", "Cannot tell", 0);

    if (moment->snapshot_id == 0) {
        finding_say(finding, "The recording ends before its first snapshot.");
        finding_advise(finding, "Record the program again.");
        return;
    }
    finding_say(finding, "Page residency is not known for this moment. Live blocks hold %s.",
                field_size(moment->snapshot, "live_bytes").text);
    finding_advise(finding,
                   "Choose another moment, or record again where /proc/PID/pagemap can be read.");
    finding_blame(finding, sites_blamed(moment, SQL("sites/live")));
}

static void add_unseen(const struct moment *moment, json_t *findings)
{
    int64_t bytes = moment_bytes(moment, "unknown");
    json_t *finding = add_explanation(findings, "unknown", "Cannot tell", bytes);

    finding_say(finding, "%s of the %s resident may be in use or free:", human_size(bytes).text,
                human_size(moment->resident_bytes).text);
    if (field_int(moment->snapshot, "derived")) {
        finding_say(finding, "it came after the last snapshot.");
        finding_advise(finding, "Choose an earlier moment with --at.");
        return;
    }
    finding_say(finding, "it is heap in which the trace shows no block.");
    finding_advise(finding, "%s",
                   field_is(moment->process, "coverage", "full")
                       ? "The program may allocate through an entry point that is not traced. "
                         "Do not count on a trim to return it."
                       : "Record the program from its start, without --sample.");
}

static void add_stacks(const struct moment *moment, json_t *findings)
{
    int64_t bytes = moment_bytes(moment, "stack");
    json_t *finding = add_explanation(findings, "stack", "Stacks", bytes);
    const json_t *site = finding_blame(finding, sites_blamed(moment, SQL("sites/stacks")));
    g_autofree char *name = site_name(moment, site);

    finding_say(finding,
                "%s of the %s resident is threads' stacks, which keep every page that they once "
                "touched.",
                human_size(bytes).text, human_size(moment->resident_bytes).text);
    if (field_known(site, "function"))
        finding_say(finding, "The threads that %s started hold %s.", name,
                    field_size(site, "bytes").text);
    finding_advise(finding, "To use less, keep fewer threads, or move large locals to the heap.");
}

void find_usage(const struct moment *moment, json_t *findings)
{
    int64_t live = moment_bytes(moment, "live") + moment_bytes(moment, "padding");
    int64_t mapped = mapped_bytes(moment);
    bool residency_known =
        moment_has_pages(moment) || !field_int(moment->process, "blocks_visible");

    if (json_object_size(moment->ledger) == 0 || !residency_known) {
        add_unknown(moment, findings);
        return;
    }

    if (find_failed_walk(moment, findings))
        return;

    /* Where blocks are hidden, even a small heap cannot be called healthy. */
    bool is_hidden_heap = !field_int(moment->process, "blocks_visible") && mapped >= MIB;
    if (is_notable(moment, mapped) || is_hidden_heap)
        add_mapped(moment, findings);
    if (is_notable(moment, live))
        add_live_data(moment, findings);
    if (field_int(moment->process, "blocks_visible") &&
        is_substantial(moment, moment_bytes(moment, "unknown")) &&
        !findings_with(findings, "killed"))
        add_unseen(moment, findings);
    if (is_notable(moment, moment_bytes(moment, "stack")) && !findings_with(findings, NULL))
        add_stacks(moment, findings);
    if (!has_verdict(findings))
        add_healthy(moment, findings);
}
