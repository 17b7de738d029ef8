/* The ways in which glibc keeps free memory, and their cures. */
#include "analyzer/report/tuning.h"
#include "analyzer/report/walked.h"
#include "analyzer/report/waste.h"

enum { DEFAULT_THRESHOLD_BYTES = 128 << 10, LEAST_MAPPED_BYTES = 32 << 10 };

/* What was read of the allocator's state; NULL if it was not. */
static json_t *malloc_state(const struct moment *moment)
{
    return moment_row(moment, SQL("waste/malloc_state"), 0);
}

static void advise_trim(const struct free_heap *heap, json_t *finding)
{
    const struct moment *moment = heap->moment;
    g_autoptr(json_t) state = malloc_state(moment);
    int64_t bytes = state != NULL ? field_int(state, "trim_bytes")
                                  : moment_bytes(moment, "releasable") -
                                        field_int(moment->snapshot, "arena_top_bytes");

    if (bytes < field_int(finding, "bytes") / 10)
        return;
    bool sure = state != NULL && (field_int(moment->snapshot, "exact") ||
                                  field_int(state, "estimated_bytes") <= MAX(bytes / 8, 4 * MIB));
    finding_remedy(
        finding, REMEDY(.call = "malloc_trim", .saves_bytes = sure ? bytes : 0),
        "Call malloc_trim(0) after freeing in bulk, or when idle: it would return %s %s.",
        sure ? "about" : "at most", human_size(bytes).text);
    if (state == NULL)
        finding_advise(finding, "This trace does not show how much of that threads have cached.");
    else if (!sure)
        finding_advise(finding, "Busy arenas could not be read; a mark while idle gives a figure.");
}

/* Left alone, glibc raises its threshold to the largest mapped block that was freed, and serves
 * later ones from its heaps. */
static void advise_mapping_large_blocks(const struct free_heap *heap, json_t *finding)
{
    const struct moment *moment = heap->moment;
    g_autoptr(json_t) state = malloc_state(moment);
    int64_t threshold = field_int(state, "mmap_threshold_bytes");
    if (threshold <= DEFAULT_THRESHOLD_BYTES ||
        field_int(state, "trim_threshold_bytes") != 2 * threshold ||
        tuning_matches(moment, "mmap_threshold"))
        return;
    g_autoptr(json_t) large =
        moment_row(moment, SQL("waste/freed_by_blocks_from"), 3 * DEFAULT_THRESHOLD_BYTES / 2);
    if (field_int(large, "bytes") < heap->bytes / 2)
        return;
    g_autofree char *setting = tuning_for_glibc(moment, "mmap_threshold", "MALLOC_MMAP_THRESHOLD_",
                                                DEFAULT_THRESHOLD_BYTES);
    finding_remedy(finding, REMEDY(.environment = setting),
                   "Set %s, so that large blocks are mapped on their own and go back when freed, "
                   "at some cost in time. Left unset, glibc has raised that threshold to %s.",
                   setting, human_size(threshold).text);
}

/* `beyond_bytes` is what single arenas hold beyond the most that all blocks ever needed at once,
 * which no sharing would cure; `repeated_bytes` is what they hold within that, the largest aside.
 */
static json_t *arena_totals(const struct free_heap *heap)
{
    return moment_row(heap->moment, SQL("waste/arenas"), heap->bytes / 100);
}

/* To align a block glibc asks for a longer one, which does not fit where an equal one was freed. */
static bool explain_alignment(const struct free_heap *heap, json_t *finding)
{
    const struct moment *moment = heap->moment;
    if (!free_heap_is_mostly(heap, "aligned_bytes"))
        return false;
    g_autoptr(json_t) sites = sites_blamed(moment, SQL("waste/aligned"));
    const json_t *site = json_array_get(sites, 0);
    int64_t block_bytes = site_block_bytes(moment, site);
    g_autoptr(json_t) reusable = moment_row(moment, SQL("waste/in_holes_from"), 4 * block_bytes);
    g_autoptr(json_t) arenas = arena_totals(heap);

    if (moment_unneeded_bytes(moment) < heap->bytes / 2 ||
        (field_int(reusable, "bytes") > heap->bytes / 2 &&
         field_int(arenas, "beyond_bytes") < heap->bytes / 2))
        return false;
    g_autofree char *name = site_name(moment, finding_blame(finding, json_incref(sites)));
    name_mechanism(finding, "alignment", "Aligned requests");
    finding_say(finding,
                "It is the holes left by aligned blocks from %s: glibc cannot fit an aligned "
                "request into a hole of its own size, so the heap grows instead.",
                name);
    /* So few holes are a fixed cost, and no growth. */
    if (heap->bytes < 16 * MIN(block_bytes, MIB))
        finding_set_harmless(finding);
    if (block_bytes >= 2 * LEAST_MAPPED_BYTES) {
        g_autofree char *setting =
            tuning_for_glibc(moment, "mmap_threshold", "MALLOC_MMAP_THRESHOLD_",
                             block_bytes >= 2 * DEFAULT_THRESHOLD_BYTES ? DEFAULT_THRESHOLD_BYTES
                                                                        : LEAST_MAPPED_BYTES);
        finding_remedy(finding, REMEDY(.environment = setting),
                       "Set %s, so that each of them is mapped on its own.", setting);
    }
    finding_remedy(finding, NULL,
                   "Reuse those blocks, or take larger ones from malloc and align them yourself.");
    advise_trim(heap, finding);
    return true;
}

static bool explain_shrunk_tails(const struct free_heap *heap, json_t *finding)
{
    if (!free_heap_is_mostly(heap, "shrunk_bytes"))
        return false;
    g_autofree char *name = site_name(
        heap->moment, finding_blame(finding, sites_blamed(heap->moment, SQL("waste/shrunk"))));
    name_mechanism(finding, "shrunk_blocks", "Shrunk blocks");
    finding_say(finding, "It is what realloc cut off blocks from %s, and nothing has reused.",
                name);
    finding_remedy(finding, NULL, SHRINKING_REMEDY);
    advise_trim(heap, finding);
    return true;
}

void advise_one_arena(const struct moment *moment, json_t *finding)
{
    g_autoptr(json_t) state = malloc_state(moment);
    g_autofree char *setting = tuning_for_glibc(moment, "arena_max", "MALLOC_ARENA_MAX", 1);

    if (field_int(state, "arena_max") > 0 && !tuning_matches(moment, "arena_max"))
        finding_remedy(finding, REMEDY(.call = "mallopt"),
                       "Lower the program's own mallopt(M_ARENA_MAX) to 1.");
    else
        finding_remedy(finding, REMEDY(.environment = setting),
                       "Set %s, so that threads reuse each other's free memory.", setting);
    finding_advise(finding, "If they then wait too long for its lock, try 2 or 4.");
}

/* Arenas are at fault where together they hold much more than was ever needed at once, because each
 * holds its own part of that. Returns how many hold some, or else 0. Without a history, the same
 * heap may have been full in all of them at once. */
static int64_t arenas_at_fault(const struct free_heap *heap)
{
    g_autoptr(json_t) arenas = arena_totals(heap);
    int64_t bytes = MIN(moment_unneeded_bytes(heap->moment), field_int(arenas, "repeated_bytes"));

    return bytes >= heap->bytes / 3 ? field_int(arenas, "count") : 0;
}

static int64_t top_bytes(const struct moment *moment)
{
    g_autoptr(json_t) arenas = moment_row(moment, SQL("waste/arenas"), 0);
    return MAX(field_int(arenas, "top_bytes"), field_int(moment->snapshot, "arena_top_bytes"));
}

static bool explain_arenas(const struct free_heap *heap, json_t *finding)
{
    const struct moment *moment = heap->moment;
    int64_t arenas = arenas_at_fault(heap);

    if (arenas < 2 || top_bytes(moment) >= heap->bytes / 2)
        return false;
    name_mechanism(finding, "arenas", "Thread arenas");
    finding_say(finding,
                "Each of %s arenas keeps the room that its threads once needed, though all blocks "
                "together never needed more than %s.",
                human_count(arenas).text, field_size(moment->snapshot, "peak_heap_bytes").text);
    blame_last_users(moment, finding);
    advise_one_arena(moment, finding);
    advise_mapping_large_blocks(heap, finding);
    advise_trim(heap, finding);
    return true;
}

static void blame_caches(const struct moment *moment, json_t *finding)
{
    g_autofree char *setting = tuning_for_tunables(moment, "glibc.malloc.tcache_count=0");

    name_mechanism(finding, "thread_caches", "Thread caches");
    finding_say(finding, "The threads that freed it keep it in their caches, where malloc_trim "
                         "does not reach.");
    blame_last_users(moment, finding);
    /* Without caches threads reuse each other's blocks, which saves nothing if all were needed. */
    if (field_is(moment->process, "coverage", "full") &&
        moment_unneeded_bytes(moment) < field_int(finding, "bytes") / 3)
        finding_remedy(finding, NULL,
                       "Turn the caches off with %s, and then call malloc_trim(0) when idle: "
                       "neither is enough alone.",
                       setting);
    else
        finding_remedy(finding, REMEDY(.environment = setting),
                       "Set %s to turn the caches off; small blocks then cost more time.", setting);
    finding_remedy(finding, NULL, FEWER_THREADS_REMEDY);
}

/* Cached blocks that share their pages with live ones count as pinned. */
static bool explain_caches(const struct free_heap *heap, json_t *finding)
{
    g_autoptr(json_t) state = malloc_state(heap->moment);

    if (field_int(state, "thread_cache_bytes") - moment_bytes(heap->moment, "cached") <
        heap->bytes / 2)
        return false;
    blame_caches(heap->moment, finding);
    return true;
}

bool explain_glibc_heap(const struct free_heap *heap, json_t *finding)
{
    return explain_alignment(heap, finding) || explain_shrunk_tails(heap, finding) ||
           explain_caches(heap, finding) || explain_arenas(heap, finding);
}

/* The smallest blocks wait in fast bins, and join the top only when something merges them. */
static bool tops_are_fast_bins(const struct moment *moment)
{
    g_autoptr(json_t) state = malloc_state(moment);
    g_autoptr(json_t) freed = sites_freed(moment);
    int64_t limit = field_int(state, "trim_threshold_bytes") + field_int(state, "top_pad_bytes");
    int64_t block_bytes = site_block_bytes(moment, json_array_get(freed, 0));

    return state != NULL && !tuning_matches(moment, "mxfast=0") &&
           (top_bytes(moment) > 2 * limit * field_int(state, "arenas") ||
            (block_bytes > 0 && block_bytes < 16 * field_int(moment->process, "pointer_bytes") &&
             field_int(state, "top_pad_bytes") <= MIB));
}

static void advise_merging(const struct moment *moment, json_t *finding)
{
    g_autofree char *setting =
        tuning_for_tunables(moment, "glibc.malloc.mxfast=0:glibc.malloc.trim_threshold=131072");

    finding_remedy(finding, REMEDY(.environment = setting),
                   "Set %s, so that free() merges small blocks into the tops and returns those.",
                   setting);
}

/* free() returns a top that passes the trim threshold, all but the pad. Left alone, glibc raises
 * that threshold to twice the largest mapped block that was freed. */
static void advise_smaller_tops(const struct moment *moment, json_t *finding, int64_t saves_bytes)
{
    g_autoptr(json_t) state = malloc_state(moment);
    int64_t threshold = field_int(state, "trim_threshold_bytes");
    bool padded = state != NULL ? field_int(state, "top_pad_bytes") > MAX(threshold, MIB)
                                : tuning_matches(moment, "top_pad");
    const char *tunable = padded ? "top_pad" : "trim_threshold";
    const char *parameter = padded ? "TOP_PAD" : "TRIM_THRESHOLD";
    bool automatic = !padded && (threshold <= DEFAULT_THRESHOLD_BYTES ||
                                 threshold == 2 * field_int(state, "mmap_threshold_bytes"));
    g_autofree char *variable = g_strdup_printf("MALLOC_%s_", parameter);
    g_autofree char *setting = tuning_for_glibc(moment, tunable, variable, DEFAULT_THRESHOLD_BYTES);

    if (!automatic && !tuning_matches(moment, tunable)) {
        finding_remedy(finding, REMEDY(.call = "mallopt"),
                       "Lower the program's own mallopt(M_%s), which overrides the environment, to "
                       "131072.",
                       parameter);
        return;
    }
    finding_remedy(finding, REMEDY(.environment = setting, .saves_bytes = saves_bytes),
                   "Set %s, so that free() returns the tops.", setting);
    if (automatic)
        finding_advise(finding, "Left unset, glibc raises that threshold after a large block is "
                                "freed.");
}

static void explain_tops(const struct free_heap *heap, json_t *finding, int64_t bytes)
{
    const struct moment *moment = heap->moment;
    g_autoptr(json_t) state = malloc_state(moment);
    int64_t skipped = field_int(moment->snapshot, "arena_top_bytes"),
            arenas = arenas_at_fault(heap);
    /* The setting also sends large blocks to mmap, which may free more than the tops. */
    bool predictable = state != NULL && bytes >= heap->bytes / 10 * 9 &&
                       field_int(state, "arenas") * 2 * DEFAULT_THRESHOLD_BYTES <= bytes / 10 &&
                       MIN(field_int(state, "top_pad_bytes"),
                           field_int(state, "trim_threshold_bytes")) <= DEFAULT_THRESHOLD_BYTES;

    name_mechanism(finding, "arena_tops", "Arena tops");
    finding_say(finding, "%s of it is the free top of %s.", human_size(bytes).text,
                skipped >= bytes / 2 ? "thread arenas, which malloc_trim skips" : "the heap");
    blame_last_users(moment, finding);
    if (tops_are_fast_bins(moment))
        advise_merging(moment, finding);
    else
        advise_smaller_tops(moment, finding, predictable ? bytes : 0);
    if (arenas >= 2)
        advise_one_arena(moment, finding);
    advise_trim(heap, finding);
}

/* The heap shrinks from its end, so the survivors of a bulk free are what holds it open. */
static void name_survivors(const struct moment *moment, json_t *finding)
{
    g_autoptr(json_t) freeing = sites_freed(moment);
    g_autoptr(json_t) pinning = sites_blamed(moment, SQL("sites/pinned"));
    g_autoptr(json_t) arenas = moment_row(moment, SQL("waste/arenas"), 0);
    const json_t *freed = json_array_get(freeing, 0);
    bool of_its_kind = freed != NULL && field_int(freed, "live_blocks") > 0;
    const json_t *survivor = of_its_kind ? freed : json_array_get(pinning, 0);
    bool unpinned = field_int(arenas, "unpinned_bytes") > field_int(finding, "bytes") / 2;

    if (!unpinned && site_predates_attaching(moment->process, survivor)) {
        walked_blame_old_survivors(moment, finding, survivor);
        return;
    }
    if (freed == NULL || survivor == NULL || unpinned) {
        blame_last_users(moment, finding);
        return;
    }
    g_autofree char *freed_name = site_name(moment, freed);
    g_autofree char *survivor_name = of_its_kind ? g_strdup("there") : site_name(moment, survivor);
    int64_t count = field_int(survivor, "live_blocks");

    finding_set_cause(finding, "survivors");
    finding_blame(finding, json_incref(of_its_kind ? freeing : pinning));
    finding_say(finding,
                "It last held blocks from %s; %s live block%s from %s pin%s the heap, which glibc "
                "shrinks only from its end.",
                freed_name, human_count(count).text, plural(count), survivor_name,
                count == 1 ? "s" : "");
}

void explain_glibc_pages(const struct free_heap *heap, json_t *finding)
{
    int64_t bytes = field_int(finding, "bytes"), tops = MIN(top_bytes(heap->moment), bytes);
    int64_t skipped = field_int(heap->moment->snapshot, "arena_top_bytes");

    if (tops >= bytes / 2) {
        explain_tops(heap, finding, tops);
        return;
    }
    (is_walked(heap->moment->process) ? walked_blame_survivors : name_survivors)(heap->moment,
                                                                                 finding);
    advise_mapping_large_blocks(heap, finding);
    advise_trim(heap, finding);
    if (skipped >= bytes / 3) {
        finding_say(finding, "%s of it is the free top of thread arenas, which malloc_trim skips.",
                    human_size(skipped).text);
        advise_smaller_tops(heap->moment, finding, 0);
    }
}

void find_glibc_caches(const struct moment *moment, json_t *findings)
{
    int64_t bytes = moment_bytes(moment, "cached");
    if (!is_substantial(moment, bytes))
        return;
    json_t *finding = finding_add(findings, "cached", "Thread caches", bytes);

    finding_say(finding, "%s of the %s resident is free.", human_size(bytes).text,
                human_size(moment->resident_bytes).text);
    blame_caches(moment, finding);
}
