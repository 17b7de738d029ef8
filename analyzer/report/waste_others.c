/* The ways in which jemalloc, tcmalloc and mimalloc keep free memory, and their cures. Their state
 * is not read, so no remedy has a figure. */
#include "analyzer/report/sampled.h"
#include "analyzer/report/tuning.h"
#include "analyzer/report/waste.h"
#include "common/base/allocators.h"

#define JEMALLOC_PURGE "dirty_decay_ms:0,muzzy_decay_ms:0"
#define TCMALLOC_PURGE "TCMALLOC_AGGRESSIVE_DECOMMIT=true"
#define MIMALLOC_PURGE "MIMALLOC_PURGE_DELAY=0"
#define OLD_MIMALLOC_PURGE "MIMALLOC_PAGE_RESET=1 MIMALLOC_DECOMMIT_DELAY=0"

/* tcmalloc's caches share one budget, but each may keep this much whatever that is. */
enum { TCMALLOC_BUDGET_BYTES = 32 << 20, TCMALLOC_LEAST_CACHE_BYTES = 512 << 10 };

static bool uses(const struct moment *moment, const char *allocator)
{
    return field_is(moment->process, "allocator", allocator);
}

/* mimalloc 3 lets any thread reclaim them, and then they only await a purge. */
static bool explain_remote_frees(const struct free_heap *heap, json_t *finding)
{
    const struct moment *moment = heap->moment;
    if (!uses(moment, "mimalloc") || !free_heap_is_mostly(heap, "remote_bytes") ||
        moment_has_file(moment, "^libmimalloc.*\\.so\\.3"))
        return false;
    g_autofree char *name =
        site_name(moment, finding_blame(finding, sites_blamed(moment, SQL("waste/remote"))));

    name_mechanism(finding, "remote_frees", "Remote frees");
    finding_say(finding,
                "It held blocks from %s that other threads freed. mimalloc leaves those to the "
                "thread that allocated them, which has been idle since.",
                name);
    finding_remedy(finding, REMEDY(.call = "mi_collect"),
                   "Call mi_collect(true) from time to time in the thread that allocates them, or "
                   "in the main thread if that one has ended. No purge setting reaches them.");
    finding_remedy(finding, NULL, "Hand the blocks back to that thread to be freed.");
    return true;
}

/* tcmalloc passes its budget only by its threads' minimum, which shows as memory never reused. */
static int64_t cached_bytes(const struct free_heap *heap)
{
    int64_t bytes = field_int(heap->totals, "cached_bytes");

    if (!uses(heap->moment, "tcmalloc"))
        return tuning_matches(heap->moment, "tcache:false") ? 0 : bytes;
    return MIN(bytes, MAX(TCMALLOC_BUDGET_BYTES, moment_unneeded_bytes(heap->moment)));
}

static void advise_smaller_caches(const struct free_heap *heap, json_t *finding)
{
    static const char budget[] = "TCMALLOC_MAX_TOTAL_THREAD_CACHE_BYTES=1048576 " TCMALLOC_PURGE;
    const struct moment *moment = heap->moment;
    g_autofree char *setting = tuning_for_jemalloc(moment, "tcache:false," JEMALLOC_PURGE);
    int64_t least_bytes = field_int(heap->totals, "caching_threads") * TCMALLOC_LEAST_CACHE_BYTES;

    if (uses(moment, "jemalloc")) {
        finding_remedy(finding, REMEDY(.environment = setting),
                       "Set %s to turn the caches off; small blocks then cost more time.", setting);
        finding_remedy(finding, REMEDY(.call = "mallctl"),
                       "Have each thread call mallctl(\"thread.idle\") before it sleeps.");
    } else if (uses(moment, "tcmalloc")) {
        if (cached_bytes(heap) >= least_bytes / 2 * 3 && !tuning_matches(moment, "THREAD_CACHE"))
            finding_remedy(finding, REMEDY(.environment = budget),
                           "Set %s to leave each thread 512 KiB.", budget);
        finding_remedy(finding, REMEDY(.call = "MallocExtension_MarkThreadIdle"),
                       "Have each thread call MallocExtension_MarkThreadIdle() before it sleeps.");
    } else {
        finding_remedy(finding, REMEDY(.call = "mi_collect"),
                       "Have each thread call mi_collect(true) before it sleeps.");
    }
    finding_remedy(finding, NULL, FEWER_THREADS_REMEDY);
}

static bool explain_caches(const struct free_heap *heap, json_t *finding)
{
    int64_t bytes = cached_bytes(heap);

    if (bytes < MAX(field_int(heap->totals, "freed_bytes") / 2, heap->bytes / 4))
        return false;
    name_mechanism(finding, "thread_caches", "Thread caches");
    finding_say(finding,
                "It is small blocks that running threads freed, a few each, which %s keeps in "
                "their caches; a purge does not reach those.",
                field_text(heap->moment->process, "allocator"));
    blame_last_users(heap->moment, finding);
    advise_smaller_caches(heap, finding);
    return true;
}

bool explain_other_heap(const struct free_heap *heap, json_t *finding)
{
    return explain_remote_frees(heap, finding) || explain_caches(heap, finding);
}

/* Small blocks lie in slabs of several pages, which go back only whole. 0 for a large block. */
static int64_t slab_bytes(const struct moment *moment, int64_t block_bytes)
{
    if (uses(moment, "mimalloc"))
        return block_bytes <= 8 * KIB ? 64 * KIB : block_bytes <= 128 * KIB ? 512 * KIB : 0;
    if (uses(moment, "tcmalloc"))
        return block_bytes <= KIB ? 8 * KIB : block_bytes <= 32 * KIB ? 32 * KIB : 0;
    return block_bytes <= 14 * KIB ? 16 * KIB : 0;
}

static bool lies_in_used_slabs(const struct moment *moment, int64_t bytes)
{
    g_autoptr(json_t) freed = sites_freed(moment);
    int64_t slab = slab_bytes(moment, site_block_bytes(moment, json_array_get(freed, 0)));
    g_autoptr(json_t) whole = moment_row(moment, SQL("waste/in_holes_from"), slab);

    return field_int(whole, "bytes") < bytes / 2;
}

/* The options were renamed in 1.8 and 2.1. The library's file name may be all that tells. */
static const char *mimalloc_purge(const struct moment *moment)
{
    if (moment_has_file(moment, "^libmimalloc.*\\.so\\.(1\\.[0-7]|2\\.0)(\\.|$)"))
        return OLD_MIMALLOC_PURGE;
    if (moment_has_file(moment, "^libmimalloc.*\\.so\\.(\\d+\\.|3)"))
        return MIMALLOC_PURGE;
    return MIMALLOC_PURGE " " OLD_MIMALLOC_PURGE;
}

static char *purge_setting(const struct moment *moment, const char *allocator)
{
    if (g_str_equal(allocator, "jemalloc"))
        return tuning_for_jemalloc(moment, JEMALLOC_PURGE);
    return g_strdup(g_str_equal(allocator, "tcmalloc") ? TCMALLOC_PURGE : mimalloc_purge(moment));
}

static void advise_purging(const struct moment *moment, json_t *finding)
{
    g_autofree char *setting = purge_setting(moment, field_text(moment->process, "allocator"));

    finding_remedy(finding, REMEDY(.environment = setting), "Set %s to purge at once.", setting);
    if (uses(moment, "tcmalloc"))
        finding_remedy(finding, REMEDY(.call = "MallocExtension_ReleaseFreeMemory"),
                       "Call MallocExtension_ReleaseFreeMemory() after freeing in bulk.");
    else if (uses(moment, "mimalloc"))
        finding_remedy(finding, REMEDY(.call = "mi_collect"),
                       "Call mi_collect(true) after freeing in bulk.");
    else if (!tuning_matches(moment, "background_thread:true|decay_ms:-1"))
        finding_advise(finding, "If it may stay for half a minute, background_thread:true is "
                                "faster.");
}

static bool purges_at_once(const struct moment *moment, const char *allocator)
{
    return g_str_equal(allocator, "jemalloc") ? tuning_matches(moment, "dirty_decay_ms:0(,|$)")
           : g_str_equal(allocator, "tcmalloc")
               ? tuning_matches(moment, "AGGRESSIVE_DECOMMIT=[ty1]")
           : g_str_equal(mimalloc_purge(moment), OLD_MIMALLOC_PURGE)
               ? tuning_matches(moment, "PAGE_RESET=[ty1]")
               : tuning_matches(moment, "PURGE_DELAY=0$");
}

/* Beside glibc's malloc, only a jemalloc's own variable tells of it. */
bool explain_untraced_allocator(const struct moment *moment, json_t *finding)
{
    bool hidden = !field_int(moment->process, "blocks_visible");
    bool beside = uses(moment, "glibc") && tuning_matches(moment, "^\\w+" JEMALLOC_VARIABLE "=");
    const char *allocator = beside ? "jemalloc" : field_text(moment->process, "allocator");

    if (!beside && !(hidden && (uses(moment, "jemalloc") || uses(moment, "tcmalloc") ||
                                uses(moment, "mimalloc"))))
        return false;
    g_autofree char *setting = purge_setting(moment, allocator);
    finding_say(finding,
                "%s is linked into the executable and its blocks are not visible, so how much of "
                "that is free is unknown.",
                allocator);
    if (!purges_at_once(moment, allocator))
        finding_remedy(finding, REMEDY(.environment = setting),
                       "Set %s to purge at once: what then goes was free.", setting);
    return true;
}

void explain_other_pages(const struct free_heap *heap, json_t *finding)
{
    const struct moment *moment = heap->moment;
    const char *allocator = field_text(moment->process, "allocator");

    if (!uses(moment, "jemalloc") && !uses(moment, "tcmalloc") && !uses(moment, "mimalloc")) {
        blame_last_users(moment, finding);
        finding_advise(finding, "Have the allocator purge its free pages, or try another.");
    } else if (is_sampled(moment->process)) {
        blame_last_users(moment, finding);
        finding_say(finding, "A sample cannot show whether it awaits a purge, or lies in slabs or "
                             "caches that no purge reaches.");
        if (!purges_at_once(moment, allocator))
            advise_purging(moment, finding);
        finding_advise(finding, FULL_TRACE_ADVICE);
    } else if (lies_in_used_slabs(moment, field_int(finding, "bytes"))) {
        finding_say(finding, "%s returns only whole slabs, and these still have live blocks.",
                    allocator);
        blame_survivors(moment, finding);
    } else if (purges_at_once(moment, allocator)) {
        blame_last_users(moment, finding);
        finding_advise(finding,
                       "%s already purges at once, and the trace cannot show why it has "
                       "not: see its own statistics.",
                       allocator);
    } else {
        finding_set_cause(finding, "decay");
        finding_say(finding, "%s returns pages only after a delay%s.", allocator,
                    tuning_matches(moment, "background_thread:true")
                        ? ""
                        : ", which runs only while the program calls it");
        blame_last_users(moment, finding);
        advise_purging(moment, finding);
        /* The delay is there so that a working program finds some pages ready. */
        int64_t usual_bytes = MIN(16 * MIB, moment->resident_bytes / 2);
        if (field_int(finding, "bytes") < MAX(usual_bytes, moment->resident_bytes / 4))
            finding_set_harmless(finding);
    }
}
