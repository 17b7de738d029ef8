/* Free memory that stays resident in heaps: pinned, releasable, or brought in by huge pages. */
#include "analyzer/report/tuning.h"
#include "analyzer/report/walked.h"
#include "analyzer/report/waste.h"

bool free_heap_is_mostly(const struct free_heap *heap, const char *column)
{
    return field_int(heap->totals, column) >=
           MAX(field_int(heap->totals, "freed_bytes") / 2, heap->bytes / 4);
}

void name_mechanism(json_t *finding, const char *cause, const char *title)
{
    finding_set_cause(finding, cause);
    json_object_set_new(finding, "title", json_text(title));
}

void blame_last_users(const struct moment *moment, json_t *finding)
{
    const json_t *site = finding_blame(finding, sites_freed(moment));
    g_autofree char *name = site_name(moment, site);

    if (site != NULL)
        finding_say(finding, "%s last held blocks from %s.",
                    field_int(site, "bytes") >= field_int(finding, "bytes") / 2 ? "It"
                                                                                : "Part of it",
                    name);
}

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

static void advise_isolation(const struct moment *moment, json_t *finding, const json_t *site,
                             const char *name)
{
    g_autoptr(json_t) choice =
        moment_row(moment, SQL("findings/isolate"), field_int(site, "stack_id"));
    json_object_set(finding, "isolate",
                    field_known(choice, "script_site") ? json_object_get(choice, "script_site")
                                                       : json_object_get(site, "function"));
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

void blame_survivors(const struct moment *moment, json_t *finding)
{
    const json_t *site = finding_blame(finding, sites_blamed(moment, SQL("sites/pinned")));
    g_autofree char *name = site_name(moment, site);

    if (site == NULL)
        return;
    if (site_predates_attaching(moment->process, site)) {
        walked_blame_old_survivors(moment, finding, site);
        return;
    }
    finding_set_cause(finding, "survivors");
    if (field_is(finding, "kind", "pinned")) {
        finding_say(finding, "%s of blocks from %s pin %s of it.",
                    field_size(site, "live_bytes").text, name, field_size(site, "bytes").text);
        finding_advise(finding, "Trimming cannot return these pages.");
    }
    if (outlived_its_own_kind(moment, site))
        advise_compaction(moment, finding, name);
    else
        advise_isolation(moment, finding, site, name);
}

static json_t *add_free_memory(const struct moment *moment, json_t *findings, bool pinned,
                               int64_t bytes)
{
    json_t *finding = pinned ? finding_add(findings, "pinned", "Pinned fragmentation", bytes)
                             : finding_add(findings, "releasable", "Releasable memory", bytes);

    finding_say(finding, "%s of the %s resident is %s.", human_size(bytes).text,
                human_size(moment->resident_bytes).text,
                pinned ? "free, but shares its pages with live blocks and cannot be returned"
                       : "whole free pages that the allocator has not returned");
    return finding;
}

/* A jemalloc or mimalloc that is linked in may work beside glibc's malloc. Unlike tcmalloc, they
 * leave the break alone. */
static bool uses_glibc(const struct moment *moment)
{
    if (field_known(moment->process, "allocator_path") ||
        !(field_is(moment->process, "allocator", "jemalloc") ||
          field_is(moment->process, "allocator", "mimalloc")))
        return field_is(moment->process, "allocator", "glibc");
    g_autoptr(json_t) heaps = moment_row(moment, SQL("waste/in_libc_heaps"), 0);
    return field_int(heaps, "bytes") >
           (moment_bytes(moment, "pinned") + moment_bytes(moment, "releasable")) / 2;
}

static void explain_by_kind(const struct free_heap *heap, json_t *finding)
{
    if (field_is(finding, "kind", "pinned")) {
        (is_walked(heap->moment->process) ? walked_blame_survivors : blame_survivors)(heap->moment,
                                                                                      finding);
        return;
    }
    (uses_glibc(heap->moment) ? explain_glibc_pages : explain_other_pages)(heap, finding);
    mention_huge_pages(heap->moment, finding);
}

/* Where neither part is substantial but together they are a third, the larger stands for both. */
static void add_free_heap(const struct free_heap *heap, json_t *findings, int64_t pinned,
                          int64_t releasable)
{
    const struct moment *moment = heap->moment;
    int64_t larger = MAX(pinned, releasable), smaller = MIN(pinned, releasable);

    if (!is_substantial(moment, larger) &&
        !(is_substantial(moment, heap->bytes) && heap->bytes >= moment->resident_bytes / 3))
        return;
    json_t *first = add_free_memory(moment, findings, pinned >= releasable, larger);
    bool covers_both = (uses_glibc(moment) ? explain_glibc_heap : explain_other_heap)(heap, first);
    if (!covers_both)
        explain_by_kind(heap, first);
    if (!is_substantial(moment, smaller))
        return;
    json_t *second = add_free_memory(moment, findings, pinned < releasable, smaller);
    if (covers_both) {
        finding_set_cause(second, field_text(first, "cause"));
        finding_blame(second, json_deep_copy(json_object_get(first, "sites")));
        finding_say(second, "It has the same cause.");
    } else {
        explain_by_kind(heap, second);
    }
}

static void add_lazily_freed(const struct moment *moment, json_t *findings, int64_t bytes)
{
    json_t *finding = finding_add(findings, "lazy_free", "Lazily freed memory", bytes);
    g_autofree char *setting = tuning_for_jemalloc(moment, "muzzy_decay_ms:0");

    finding_set_harmless(finding);
    finding_say(finding,
                "%s of the %s resident is already given back with MADV_FREE. It counts as resident "
                "until the kernel needs it.",
                human_size(bytes).text, human_size(moment->resident_bytes).text);
    blame_last_users(moment, finding);
    if (field_is(moment->process, "allocator", "jemalloc"))
        finding_remedy(finding, REMEDY(.environment = setting),
                       "To lower the figure at once, set %s.", setting);
}

static void advise_small_pages(const struct moment *moment, json_t *finding)
{
    g_autofree char *setting = NULL;

    if (field_is(moment->process, "allocator", "jemalloc") && !tuning_matches(moment, "thp:never"))
        setting = tuning_for_jemalloc(moment, "thp:never");
    else if (uses_glibc(moment) && tuning_matches(moment, "hugetlb=1"))
        setting = tuning_for_tunables(moment, "glibc.malloc.hugetlb=0");
    if (setting != NULL)
        finding_remedy(finding, REMEDY(.environment = setting),
                       "Set %s to keep huge pages out of the heap.", setting);
    finding_remedy(finding, REMEDY(.call = "prctl"), HUGE_PAGE_REMEDY);
}

/* Free pages inside huge pages that were purged before, or lie beyond all that the program ever had
 * live. Returns how much of `releasable` it has explained. */
static int64_t find_huge_pages(const struct free_heap *heap, json_t *findings, int64_t releasable)
{
    const struct moment *moment = heap->moment;
    if (field_int(moment->snapshot, "huge_page_bytes") == 0)
        return 0;
    g_autoptr(json_t) heaps = moment_row(moment, SQL("waste/huge_heaps"), 0);
    int64_t unneeded =
        field_int(heaps, "resident_bytes") - field_int(moment->process, "peak_live_bytes") / 4 * 5;
    int64_t refilled =
        field_int(heap->totals, "purged_bytes") - field_int(moment->snapshot, "lazy_free_bytes");
    int64_t bytes = MIN(MAX(unneeded, refilled), MIN(field_int(heaps, "free_bytes"), releasable));

    if (!is_substantial(moment, bytes))
        return 0;
    json_t *finding = finding_add(findings, "huge_pages", "Huge pages", bytes);
    const json_t *site = finding_blame(finding, sites_blamed(moment, SQL("sites/live")));
    g_autofree char *name = site_name(moment, site);

    finding_set_cause(finding, "huge_pages");
    finding_say(finding,
                "%s of the %s resident is free heap that %s: a transparent huge page is resident "
                "whole if one byte of it is in use.",
                human_size(bytes).text, human_size(moment->resident_bytes).text,
                refilled >= bytes / 2 ? "the allocator gave back and the kernel filled in again"
                                      : "the program never needed");
    if (site != NULL)
        finding_say(finding, "The blocks in use are mostly from %s.", name);
    advise_small_pages(moment, finding);
    return bytes;
}

/* A program that frees its data on the way out leaves a heap full of free memory, for an instant.
 * That is so if the memory was still live, or not yet resident, in the last stretch of the run, and
 * no mark found it free. */
static bool arose_while_exiting(const struct moment *moment, int64_t waste_bytes)
{
    const char *evidence = moment_is_exit(moment) ? SQL("findings/arose_while_exiting")
                                                  : SQL("findings/peak_while_exiting");
    g_autoptr(json_t) found = moment_row(moment, evidence, waste_bytes / 2);
    return found != NULL;
}

void find_heap_waste(const struct moment *moment, json_t *findings)
{
    g_autoptr(json_t) totals = moment_row(moment, SQL("waste/totals"), 0);
    struct free_heap heap = {moment, 0, totals};
    g_autoptr(json_t) arenas = moment_row(moment, SQL("pymalloc/pinned"), 0);
    int64_t pinned = moment_bytes(moment, "pinned") - field_int(arenas, "bytes");
    int64_t releasable = moment_bytes(moment, "releasable");
    int64_t lazy = MIN(field_int(moment->snapshot, "lazy_free_bytes"), releasable);

    if (is_substantial(moment, lazy))
        add_lazily_freed(moment, findings, lazy);
    releasable -= lazy;
    releasable -= find_huge_pages(&heap, findings, releasable);
    if (is_substantial(moment, pinned + releasable) &&
        arose_while_exiting(moment, pinned + releasable))
        releasable = 0;
    heap.bytes = pinned + releasable;
    add_free_heap(&heap, findings, pinned, releasable);
    find_glibc_caches(moment, findings);
    if (field_int(arenas, "bytes") > 0 && !arose_while_exiting(moment, field_int(arenas, "bytes")))
        find_pinned_arenas(moment, findings, field_int(arenas, "bytes"));
}
