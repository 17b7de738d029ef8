/* The ways in which glibc keeps free memory, and their cures. */
#include <inttypes.h>

#include "analyzer/diagnosis/words/telling.h"

#define GLIBC (&allocator_descriptors[ALLOCATOR_GLIBC])
#define SHRINKING_REMEDY "Copy the data to a new block of the right size, and free the large one."

struct tuning {
    const char *tunable;
    int64_t value, saves_bytes;
    bool is_chosen;   /* already: by the environment, or else by the program */
    const char *cost; /* where it is not the descriptor's */
};
#define TUNING(...) ((struct tuning){.tunable = __VA_ARGS__})

/* A tunable has a variable of its own, which is used unless GLIBC_TUNABLES already sets it. */
static void advise_tuning(const struct telling *t, struct tuning how, const char *purpose)
{
    const struct allocator_modifier *modifier = allocator_modifier(GLIBC, how.tunable);
    const char *setting =
        is_tuned(t, KEPT("glibc\\.malloc\\.%s=", how.tunable))
            ? assignment(t, GLIBC, KEPT("glibc.malloc.%s=%" PRId64, how.tunable, how.value))
            : KEPT("%s=%" PRId64, modifier->variable, how.value);

    if (how.is_chosen && !is_tuned(t, how.tunable))
        remedy(t, REMEDY(.call = "mallopt"),
               "Lower the program's own mallopt(M_%s) to %" PRId64
               ": it overrides the environment.",
               text_kept(g_ascii_strup(how.tunable, -1)), how.value);
    else
        remedy(t, REMEDY(.environment = setting, .saves_bytes = how.saves_bytes),
               "Set %s, so that %s.", setting, purpose);
    advise(t, "%s", how.cost != NULL ? how.cost : modifier->cost);
}

static bool fit_fast_bins(const struct evidence *e)
{
    return e->holes.freed_block_bytes > 0 &&
           e->holes.freed_block_bytes < GLIBC_FAST_BIN_POINTERS * e->process.pointer_bytes;
}

static void advise_trim(const struct telling *t)
{
    const struct evidence *e = t->e;
    bool was_read = knows(e, KNOWN_ALLOCATOR_STATE);
    int64_t bytes =
        was_read ? e->glibc.trim_bytes : e->ledger.releasable - e->snapshot.arena_top_bytes;
    /* Where the lists went unread, small blocks may be in fast bins, on their way to a top. */
    bool sure =
        was_read && ((e->snapshot.exact && !(e->glibc.arenas > 1 && fit_fast_bins(e))) ||
                     e->glibc.estimated_bytes <= MAX(bytes / NEGLIGIBLE, PROMISE_SLACK_BYTES));

    if (is_negligible(bytes, t->bytes))
        return;
    remedy(
        t, REMEDY(.call = GLIBC->release_pages.function, .saves_bytes = sure ? bytes : 0),
        "Call %s after freeing in bulk, or when idle: it would return %s %s. It locks each arena "
        "in turn, and does not lower the peak.",
        GLIBC->release_pages.advice, sure ? "about" : "at most", SIZE(bytes));
    if (!was_read)
        advise(t, "This trace does not show how much of that threads have cached.");
    else if (!sure)
        advise(t, "The arenas were too busy or too large to read in full.");
}

/* Left alone, glibc raises its threshold to the largest mapped block that was freed, and serves
 * later ones from its heaps. */
static void advise_mapping_large_blocks(const struct telling *t)
{
    int64_t threshold = t->e->glibc.mmap_threshold_bytes;
    if (threshold <= GLIBC_THRESHOLD_BYTES || t->e->glibc.trim_threshold_bytes != 2 * threshold ||
        is_tuned(t, "mmap_threshold"))
        return;
    g_autoptr(json_t) large = moment_row(t->moment, SQL("findings/freed_by_blocks_from"),
                                         GLIBC_THRESHOLD_BYTES + GLIBC_THRESHOLD_BYTES / MOST);

    if (is_most(field_int(large, "bytes"), malloc_free_bytes(t->e)))
        advise_tuning(t, TUNING("mmap_threshold", GLIBC_THRESHOLD_BYTES),
                      KEPT("large blocks are mapped on their own and go back when freed. Left "
                           "unset, glibc has raised that threshold to %s",
                           SIZE(threshold)));
}

void tell_alignment(const struct telling *t)
{
    int64_t block_bytes = t->e->holes.aligned_block_bytes;
    int64_t threshold =
        block_bytes / MOST >= GLIBC_THRESHOLD_BYTES ? GLIBC_THRESHOLD_BYTES : LEAST_MAPPED_BYTES;

    say(t,
        "It is the holes left by aligned blocks from %s: glibc cannot fit an aligned request "
        "into a hole of its own size, so the heap grows instead.",
        name_of(t, blame_by(t, SQL("sites/aligned"))));
    if (block_bytes / MOST >= LEAST_MAPPED_BYTES)
        advise_tuning(t, TUNING("mmap_threshold", threshold), "each of them is mapped on its own");
    remedy(t, NULL, "Reuse those blocks, or take larger ones from malloc and align them yourself.");
    advise_trim(t);
}

void tell_shrunk_tails(const struct telling *t)
{
    say(t, "It is what realloc cut off blocks from %s, and nothing has reused.",
        name_of(t, blame_by(t, SQL("sites/shrunk"))));
    remedy(t, NULL, SHRINKING_REMEDY);
    advise_trim(t);
}

/* glibc shrinks a block that it mapped on its own with mremap, to whole pages. */
void tell_shrunk_padding(const struct telling *t)
{
    const char *name = name_of(t, blame_by(t, SQL("sites/shrunk")));
    g_autoptr(json_t) mapped = moment_row(t->moment, SQL("findings/shrunk_mappings"), 0);
    int64_t threshold = (int64_t)1 << g_bit_storage((gulong)field_int(mapped, "largest_bytes"));
    struct tuning in_heap = threshold <= GLIBC_MOST_MMAP_THRESHOLD_BYTES
                                ? TUNING("mmap_threshold", threshold)
                                : TUNING("mmap_max", 0);

    say_share(t, KEPT("padding around %s of live blocks", SIZE(t->e->ledger.live)));
    if (!is_most(field_int(mapped, "bytes"), t->bytes) || !uses(t->e, ALLOCATOR_GLIBC)) {
        say(t, "Blocks from %s kept their room when realloc shrank them.", name);
    } else {
        say(t,
            "%s blocks from %s were mapped on their own and then shrunk by realloc, so each "
            "keeps whole pages.",
            COUNT_IN(mapped, "count"), name);
        in_heap.cost = "Other large blocks then stay there when freed.";
        advise_tuning(t, in_heap, "they start in the heap");
    }
    remedy(t, NULL, SHRINKING_REMEDY);
}

void advise_one_arena(const struct telling *t)
{
    advise_tuning(t, TUNING("arena_max", 1, .is_chosen = t->e->glibc.arena_max > 0),
                  "threads reuse each other's free memory");
}

void tell_arenas(const struct telling *t)
{
    say(t,
        "Each of %s arenas keeps the room that its threads once needed, though all blocks "
        "together never needed more than %s.",
        COUNT(t->e->arenas.wasteful), SIZE(t->e->snapshot.peak_heap_bytes));
    blame_last_users(t);
    advise_one_arena(t);
    advise_mapping_large_blocks(t);
    advise_trim(t);
}

/* Without caches threads reuse each other's blocks, which saves nothing if all were needed. */
void advise_glibc_caches(const struct telling *t)
{
    if (knows(t->e, KNOWN_HISTORY) && !is_much(unneeded_bytes(t->e), t->bytes))
        remedy(t, NULL,
               "Turn the caches off with %s, and then call malloc_trim(0) when idle: neither is "
               "enough alone. %s",
               assignment(t, GLIBC, GLIBC->small_caches.value), GLIBC->small_caches.cost);
    else
        remedy_by_setting(t, GLIBC, &GLIBC->small_caches, "to turn the caches off");
}

/* The smallest blocks wait in fast bins, and join the top only when something merges them. */
static bool tops_are_fast_bins(const struct telling *t, int64_t top_bytes)
{
    const struct evidence *e = t->e;
    int64_t limit = e->glibc.trim_threshold_bytes + e->glibc.top_pad_bytes;

    return knows(e, KNOWN_ALLOCATOR_STATE) && !is_tuned(t, GLIBC->merge_small_blocks.applied) &&
           (top_bytes / MAX(e->glibc.arenas, 1) / MOST > limit ||
            (fit_fast_bins(e) && e->glibc.top_pad_bytes <= LISTED_BYTES));
}

/* free() returns a top that passes the trim threshold, all but the pad. Left alone, glibc raises
 * that threshold to twice the largest mapped block that was freed. */
static void advise_smaller_tops(const struct telling *t, int64_t saves_bytes)
{
    int64_t threshold = t->e->glibc.trim_threshold_bytes;
    bool padded = knows(t->e, KNOWN_ALLOCATOR_STATE)
                      ? t->e->glibc.top_pad_bytes > MAX(threshold, LISTED_BYTES)
                      : is_tuned(t, "top_pad");
    bool automatic = !padded && (threshold <= GLIBC_THRESHOLD_BYTES ||
                                 threshold == 2 * t->e->glibc.mmap_threshold_bytes);
    struct tuning how = {padded ? "top_pad" : "trim_threshold", GLIBC_THRESHOLD_BYTES, saves_bytes,
                         .is_chosen = !automatic};

    if (automatic)
        how.cost = "Left unset, glibc raises that threshold after a large block is "
                   "freed. " GLIBC_FROZEN_THRESHOLD_COST;
    advise_tuning(t, how, "free() returns the tops");
}

void tell_arena_tops(const struct telling *t)
{
    const struct evidence *e = t->e;
    int64_t bytes = cause_bytes(CAUSE_ARENA_TOPS, e), heap = malloc_free_bytes(e);
    /* The setting also sends large blocks to mmap, which may free more than the tops. */
    bool predictable =
        knows(e, KNOWN_ALLOCATOR_STATE) && is_near(bytes, heap) &&
        is_negligible(e->glibc.arenas * 2 * GLIBC_THRESHOLD_BYTES, bytes) &&
        MIN(e->glibc.top_pad_bytes, e->glibc.trim_threshold_bytes) <= GLIBC_THRESHOLD_BYTES;

    say(t, "%s of it is the free top of %s.", SIZE(bytes),
        is_most(e->snapshot.arena_top_bytes, bytes) ? "thread arenas, which malloc_trim skips"
                                                    : "the heap");
    blame_last_users(t);
    if (tops_are_fast_bins(t, bytes))
        remedy_by_setting(t, GLIBC, &GLIBC->merge_small_blocks,
                          "so that free() merges small blocks into the tops and returns those");
    else
        advise_smaller_tops(t, predictable ? bytes : 0);
    if (is_most(cause_bytes(CAUSE_ARENAS, e), heap))
        advise_one_arena(t);
    advise_trim(t);
    mention_huge_pages(t);
}

void advise_glibc_release(const struct telling *t)
{
    int64_t skipped = t->e->snapshot.arena_top_bytes;

    advise_mapping_large_blocks(t);
    advise_trim(t);
    if (is_much(skipped, t->bytes)) {
        say(t, "%s of it is the free top of thread arenas, which malloc_trim skips.",
            SIZE(skipped));
        advise_smaller_tops(t, 0);
    }
}
