/* Free memory that stays resident in heaps: pinned, releasable, or brought in by huge pages. */
#include <string.h>

#include "analyzer/report/finding.h"

/* tests/report/test_report.py tries these on the allocators themselves. */
static const struct {
    const char *allocator, *remedy;
} release_remedies[] = {
    {"jemalloc", "jemalloc purges on a timer that only runs while the program allocates. Set "
                 "MALLOC_CONF=background_thread:true to purge when idle, or "
                 "MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0 to purge at once."},
    {"tcmalloc", "Call MallocExtension_ReleaseFreeMemory() after freeing in bulk, or set "
                 "TCMALLOC_AGGRESSIVE_DECOMMIT=true."},
    {"mimalloc", "Call mi_collect(true) after freeing in bulk, or set MIMALLOC_PURGE_DELAY=0 "
                 "(before 2.1: MIMALLOC_PAGE_RESET=1 MIMALLOC_DECOMMIT_DELAY=0)."},
};

/* If the free bytes once held the site's own blocks, a heap of its own would be just as sparse. */
static bool outlived_its_own_kind(const struct moment *moment, const json_t *site)
{
    g_autoptr(json_t) own =
        moment_row(moment, SQL("findings/peak_of_function"), field_int(site, "stack_id"));
    return field_int(own, "peak_bytes") - field_int(site, "live_bytes") >=
           field_int(site, "bytes") / 2;
}

static void advise_compaction(const struct moment *moment, json_t *finding, const char *name)
{
    const char *command = field_text(moment->process, "command");

    finding_advise(
        finding,
        "The blocks from %s are the survivors of many more from there. Compact them: "
        "copy them to new blocks and free the old ones, or group blocks that die together.",
        name);
    if (command != NULL && g_regex_match_simple("^\\S*(redis|valkey)-server", command, 0, 0))
        finding_advise(finding, "This server does that with `activedefrag yes`, if it is built "
                                "with its bundled jemalloc.");
}

static void advise_isolation(json_t *finding, const json_t *site, const char *name)
{
    json_object_set(finding, "isolate", json_object_get(site, "function"));
    finding_advise(finding,
                   "Give the long-lived blocks from %s a pool or arena of their own, away from "
                   "short-lived ones.",
                   name);
    if (field_int(site, "sole_bytes") >= field_int(finding, "bytes") / 4)
        finding_advise(finding, "That would leave %s free to return.",
                       field_size(site, "sole_bytes").text);
    else
        finding_advise(finding, "Other sites have blocks on the same pages, and must move too.");
}

static void add_pinned(const struct moment *moment, json_t *findings, int64_t pinned_bytes)
{
    json_t *finding = finding_add(findings, "pinned", "Pinned fragmentation", pinned_bytes);
    const json_t *site =
        finding_blame(finding, sites_ranked(moment, SQL("sites/pinned"), FINDING_SITES));
    g_autofree char *name = site_name(moment, site);

    finding_say(finding,
                "%s of the %s resident is free, but shares its pages with live blocks and cannot "
                "be returned.",
                human_size(pinned_bytes).text, human_size(moment->resident_bytes).text);
    finding_say(finding, "%s of blocks from %s pin %s of it.", field_size(site, "live_bytes").text,
                name, field_size(site, "bytes").text);
    finding_advise(finding, "Trimming cannot return these pages.");
    if (outlived_its_own_kind(moment, site))
        advise_compaction(moment, finding, name);
    else
        advise_isolation(finding, site, name);
}

static void advise_for_glibc(const struct moment *moment, json_t *finding, int64_t bytes)
{
    int64_t top_bytes = MIN(field_int(moment->snapshot, "arena_top_bytes"), bytes);
    bool top_matters = top_bytes >= bytes / 10, trim_matters = bytes - top_bytes >= bytes / 10;

    if (top_matters)
        finding_say(finding, "%s of it is the free top of thread arenas, which malloc_trim skips.",
                    human_size(top_bytes).text);
    if (trim_matters)
        finding_advise(finding,
                       "Call malloc_trim(0) after freeing in bulk, or when idle: it would return "
                       "about %s.",
                       human_size(bytes - top_bytes).text);
    if (top_matters)
        finding_advise(finding,
                       "Set MALLOC_TRIM_THRESHOLD_=131072, or call mallopt(M_TRIM_THRESHOLD, "
                       "131072), so that free() returns the arenas' tops. Left unset, glibc raises "
                       "that threshold after a large block is freed.");
}

static void advise_release(const struct moment *moment, json_t *finding, int64_t bytes)
{
    const char *settings = field_text(moment->process, "allocator_settings");

    if (field_is(moment->process, "allocator", "glibc")) {
        advise_for_glibc(moment, finding, bytes);
        return;
    }
    if (settings != NULL && strstr(settings, "dirty_decay_ms:0") != NULL) {
        finding_advise(finding, "jemalloc already purges at once, but only slabs that are wholly "
                                "free. Reallocate the blocks that remain, so that they pack.");
        return;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(release_remedies); i++) {
        if (field_is(moment->process, "allocator", release_remedies[i].allocator)) {
            finding_advise(finding, "%s", release_remedies[i].remedy);
            return;
        }
    }
    finding_advise(finding, "Have the allocator purge its free pages, or try another allocator.");
}

/* An allocator's heap shrinks from its end, so survivors of a bulk free are what holds it open. */
static void name_survivors(const struct moment *moment, json_t *finding, int64_t bytes)
{
    g_autoptr(json_t) freeing = sites_ranked(moment, SQL("sites/freed"), FINDING_SITES);
    g_autoptr(json_t) pinning = sites_ranked(moment, SQL("sites/pinned"), FINDING_SITES);
    const json_t *freed = json_array_get(freeing, 0);
    const json_t *survivor =
        field_int(freed, "live_blocks") > 0 ? freed : json_array_get(pinning, 0);
    bool between_blocks = field_int(moment->snapshot, "arena_top_bytes") < bytes / 2 &&
                          field_is(moment->process, "allocator", "glibc");

    if (field_int(freed, "bytes") < bytes / 4)
        return;
    g_autofree char *freed_name = site_name(moment, freed);
    if (survivor == NULL || !between_blocks) {
        finding_say(finding, "It last held blocks from %s.", freed_name);
        finding_blame(finding, json_incref(freeing));
        return;
    }
    finding_blame(finding, json_incref(survivor == freed ? freeing : pinning));
    g_autofree char *survivor_name =
        survivor == freed ? g_strdup("there") : site_name(moment, survivor);
    int64_t count = field_int(survivor, "live_blocks");
    finding_say(finding,
                "It last held blocks from %s; %s live block%s from %s pin%s the heap, which glibc "
                "shrinks only from its end.",
                freed_name, human_count(count).text, plural(count), survivor_name,
                count == 1 ? "s" : "");
}

static void add_releasable(const struct moment *moment, json_t *findings, int64_t bytes)
{
    json_t *finding = finding_add(findings, "releasable", "Releasable memory", bytes);

    finding_say(finding,
                "%s of the %s resident is whole free pages that the allocator could return but "
                "has kept.",
                human_size(bytes).text, human_size(moment->resident_bytes).text);
    name_survivors(moment, finding, bytes);
    advise_release(moment, finding, bytes);
    mention_huge_pages(moment, finding);
}

static void add_lazily_freed(const struct moment *moment, json_t *findings, int64_t bytes)
{
    json_t *finding = finding_add(findings, "lazy_free", "Lazily freed memory", bytes);

    finding_set_harmless(finding);
    finding_say(finding,
                "%s of the %s resident is already given back with MADV_FREE. It counts as resident "
                "until the kernel needs it.",
                human_size(bytes).text, human_size(moment->resident_bytes).text);
    if (field_is(moment->process, "allocator", "jemalloc"))
        finding_advise(finding, "To lower the figure at once, set MALLOC_CONF=muzzy_decay_ms:0.");
}

static void add_huge_pages(const struct moment *moment, json_t *findings, int64_t bytes)
{
    json_t *finding = finding_add(findings, "huge_pages", "Huge pages", bytes);

    finding_say(finding,
                "%s of the %s resident is free heap that the program never needed: transparent "
                "huge pages (%s) become resident whole when one byte is touched.",
                human_size(bytes).text, human_size(moment->resident_bytes).text,
                field_size(moment->snapshot, "huge_page_bytes").text);
    finding_advise(finding, "%s", HUGE_PAGE_REMEDY);
}

/* Free pages inside huge pages, beyond all that the program ever had live. */
static int64_t huge_page_excess(const struct moment *moment)
{
    if (field_int(moment->snapshot, "huge_page_bytes") == 0)
        return 0;
    g_autoptr(json_t) heaps = moment_row(moment, SQL("findings/huge_heaps"), 0);
    int64_t most_needed = field_int(moment->process, "peak_live_bytes") / 4 * 5;
    return CLAMP(field_int(heaps, "resident_bytes") - most_needed, 0,
                 field_int(heaps, "free_bytes"));
}

/* A program that frees its data on the way out leaves a heap full of free memory, for an instant.
 * That is so if the memory was still live, or not yet resident, in the last stretch of the run, and
 * no mark found it free. */
static bool arose_while_exiting(const struct moment *moment, int64_t waste_bytes)
{
    if (!moment_is_exit(moment))
        return false;
    g_autoptr(json_t) found =
        moment_row(moment, SQL("findings/arose_while_exiting"), waste_bytes / 2);
    return found != NULL;
}

void find_heap_waste(const struct moment *moment, json_t *findings)
{
    int64_t pinned = moment_bytes(moment, "pinned");
    int64_t releasable = moment_bytes(moment, "releasable");
    int64_t lazy = MIN(field_int(moment->snapshot, "lazy_free_bytes"), releasable);
    int64_t huge = MIN(huge_page_excess(moment), releasable - lazy);

    releasable -= lazy;
    if (is_substantial(moment, lazy))
        add_lazily_freed(moment, findings, lazy);
    if (is_substantial(moment, huge)) {
        add_huge_pages(moment, findings, huge);
        releasable -= huge;
    }
    if (is_substantial(moment, pinned + releasable) &&
        arose_while_exiting(moment, pinned + releasable))
        releasable = 0;

    /* Where neither is substantial but together they are a third, the larger stands for both. */
    bool together = is_substantial(moment, pinned + releasable) &&
                    pinned + releasable >= moment->resident_bytes / 3;
    if (is_substantial(moment, releasable) || (together && releasable > pinned))
        add_releasable(moment, findings, releasable);
    if (is_substantial(moment, pinned) || (together && pinned >= releasable))
        add_pinned(moment, findings, pinned);
}
