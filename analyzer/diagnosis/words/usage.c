/* What the memory in use is, and what cannot be told. */
#include "analyzer/diagnosis/words/telling.h"

/* Says how full annotated pools are, if they are a real share of the finding; returns whether so.
 */
static bool mention_pools(const struct telling *t)
{
    g_autoptr(json_t) pools = moment_row(t->moment, SQL("findings/pool_totals"), 0);
    int64_t capacity_bytes = field_int(pools, "capacity_bytes");

    if (!is_much(capacity_bytes, t->bytes))
        return false;
    say(t, "The program's pools have %s in use, of a capacity of %s.", SIZE_IN(pools, "used_bytes"),
        SIZE(capacity_bytes));
    if (!is_most(field_int(pools, "used_bytes"), capacity_bytes))
        advise(t, "Shrink the pools when they are mostly idle.");
    return true;
}

/* A mean would hide one giant block among small ones. */
static void describe_sizes(const struct telling *t, const json_t *site)
{
    int64_t blocks = field_int(site, "live_blocks"), bytes = field_int(site, "live_bytes");
    int64_t largest = field_int(site, "largest_block_bytes"), mean = bytes / MAX(blocks, 1);

    if (is_much(largest, bytes))
        say(t, "%s one block of %s.", is_near(largest, bytes) ? "That is" : "Much of that is",
            SIZE(largest));
    else if (largest / NEGLIGIBLE > mean)
        say(t, "Its %s blocks go up to %s.", COUNT(blocks), SIZE(largest));
    else if (blocks >= FEWEST_SLABS && mean >= SMALLEST_SLAB_BYTES && largest / MOST <= mean &&
             t->e->runtime == NULL)
        advise(t,
               "They average %s. If they are slabs that the program divides up itself, any free "
               "space inside them counts as live: see its own statistics, or annotate the pool "
               "with fragtrace.h.",
               SIZE(mean));
    else if (blocks > 0)
        say(t, "That is %s blocks of about %s.", COUNT(blocks), SIZE(mean));
}

static void mention_untouched(const struct telling *t)
{
    g_autoptr(json_t) sites = sites_ranked(t->moment, SITES(SQL("sites/untouched")), 1);
    const json_t *site = json_array_get(sites, 0);
    int64_t bytes = field_int(site, "bytes");

    if (is_notable(t->e, bytes) && is_most(bytes, t->e->snapshot.resident_bytes))
        say(t, "%s asked for %s that is not in RAM, and counts only as virtual and private size.",
            name_of(t, site), SIZE(bytes));
}

static void tell_walked_data(const struct telling *t)
{
    g_autoptr(json_t) class = moment_row(t->moment, SQL("walk/largest_class"), 0);

    say(t, "%s of the %s resident is blocks in use; those of %s take %s.", SIZE(t->e->ledger.live),
        SIZE(t->e->snapshot.resident_bytes), block_class_phrase(class), SIZE_IN(class, "bytes"));
    mention_object_types(t);
    mention_named_holder(t);
    advise(t, "One look cannot tell a leak from data that is needed.");
}

void tell_live_data(const struct telling *t)
{
    const struct evidence *e = t->e;
    if (moment_is_walked(t->moment)) {
        tell_walked_data(t);
        return;
    }
    const json_t *site = blame_by(t, SQL("sites/live"));
    g_autoptr(json_t) class = site_predates_attaching(t->moment->process, site)
                                  ? moment_row(t->moment, SQL("walk/largest_class"), 0)
                                  : NULL;

    say(t, "%s of the %s resident is blocks that the program %s; %s holds %s.",
        SIZE(e->ledger.live), SIZE(e->snapshot.resident_bytes),
        e->spell.occasion == AT_END && e->process.finished ? "never freed" : "has not freed",
        name_of(t, site), SIZE_IN(site, "bytes"));
    advise(t, "To use less, keep fewer or smaller blocks from there.");
    if (class != NULL)
        say(t, "At that time, blocks of %s took the most: %s.", block_class_phrase(class),
            SIZE_IN(class, "bytes"));
    else if (!mention_pools(t))
        describe_sizes(t, site);
    mention_holder(t);
    mention_untouched(t);
    if (is_substantial(e, e->ledger.padding))
        advise(t, "Rounding and headers add %s: fewer, larger blocks would save that.",
               SIZE(e->ledger.padding));
    if (!e->blocks.is_marked && !ranking_clears_floor(CAUSE_GROWING_BLOCKS, e))
        advise(t, "If it might be a leak, give the program twice the work: a leak doubles.");
    mention_huge_pages(t);
}

void tell_missed_peak(const struct telling *t)
{
    const json_t *site = blame_by(t, SQL("sites/peaks"));

    say(t, "The process reached %s resident, too briefly for a snapshot to show.", SIZE(t->bytes));
    if (is_much(field_int(site, "bytes"), t->bytes)) {
        say(t, "%s had up to %s at once.", name_of(t, site), SIZE_IN(site, "bytes"));
        advise(t, "To lower the peak, keep fewer or smaller blocks from there at one time.");
    }
}

void tell_blank(const struct telling *t)
{
    const json_t *site = blame_by(t, SQL("sites/blank"));

    say_share(t, "live blocks whose pages hold only zeros, as if never used");
    say(t, "%s holds %s of it.", name_of(t, site), SIZE_IN(site, "bytes"));
    if (is_much(field_int(site, "largest_block_bytes"), field_int(site, "live_bytes")))
        say(t, "That is in one block of %s.", SIZE_IN(site, "largest_block_bytes"));
    remedy(t, NULL, "Size it by what is needed, and not by a limit or for the worst case.");
    if (field_int(site, "calloc_stacks") == 0)
        remedy(t, REMEDY(.call = "calloc"),
               "Take it from calloc and do not clear it: fresh pages "
               "are zeros already, and take no RAM until they are written.");
    mention_huge_pages(t);
}

void tell_padding(const struct telling *t)
{
    const json_t *site = blame_by(t, SQL("sites/padding"));

    say_share(t, KEPT("padding around %s of live blocks", SIZE(t->e->ledger.live)));
    if (site != NULL)
        say(t, "Those from %s have about %s of it.", name_of(t, site), SIZE_IN(site, "bytes"));
    if (moment_is_sampled(t->moment))
        say(t, "A sample cannot tell rounding from what realloc cut off.");
    else
        advise(t,
               "Put many small items in one block, and ask for no more alignment than they need.");
}

/* For an allocator that is linked in and could not be traced. Beside glibc's malloc, only a
 * jemalloc's own variable tells of it. Returns false, and adds nothing, if none is known. */
static bool explain_untraced_allocator(const struct telling *t)
{
    bool beside = uses(t->e, ALLOCATOR_GLIBC) && is_tuned(t, "^\\w+" JEMALLOC_VARIABLE "=");
    const struct allocator_descriptor *allocator =
        beside ? &allocator_descriptors[ALLOCATOR_JEMALLOC] : t->e->allocator;

    if (allocator == NULL || allocator->id == ALLOCATOR_GLIBC ||
        (!beside && knows(t->e, KNOWN_BLOCKS)))
        return false;
    say(t,
        "%s is linked into the executable and its blocks are not visible, so how much of that is "
        "free is unknown.",
        allocator->name);
    remedy_by_setting(t, allocator, &allocator_release(allocator, NULL)->purge,
                      "to purge at once: what then goes was free");
    return true;
}

static void explain_mapped(const struct telling *t)
{
    const struct runtime *runtime = t->e->runtime;

    if (!knows(t->e, KNOWN_BLOCKS) && !knows(t->e, KNOWN_STACKS)) {
        say(t, "The process was not traced, so blocks and call sites are unknown.");
    } else if (knows(t->e, KNOWN_BLOCKS) && runtime != NULL && runtime->advice != NULL) {
        say(t, "Objects inside %s's %s are not visible.", runtime->name,
            runtime->collected ? "collected heap" : "own heap");
        advise(t, "%s", runtime->advice);
    } else if (mention_pools(t) || explain_untraced_allocator(t)) {
        return;
    } else if (knows(t->e, KNOWN_BLOCKS)) {
        advise(t, "If that is an allocator of the program's own, describe its pools with "
                  "fragtrace.h to see how much is in use.");
    } else {
        say(t, "The allocator is linked into the executable, so its blocks are not visible.");
        advise(t, "Link the allocator as a shared library to see blocks.");
    }
}

void tell_mapped(const struct telling *t)
{
    blame_by(t, SQL("sites/mapped"));
    const json_t *site = blame_heap_growers(t);
    /* What lies in heaps has a finding of its own. */
    int64_t lazy_bytes = t->e->snapshot.lazy_free_bytes - t->e->ledger.releasable;

    say_share(t, knows(t->e, KNOWN_BLOCKS)
                     ? "`mapped`: anonymous memory that the program manages itself, outside malloc"
                     : "anonymous memory in which no block can be seen");
    if (field_known(site, "function"))
        say(t, "%s mapped %s of it.", name_of(t, site), SIZE_IN(site, "bytes"));
    if (is_substantial(t->e, lazy_bytes))
        say(t, "%s was given to MADV_FREE, and is resident only until the kernel wants it.",
            SIZE(lazy_bytes));
    explain_mapped(t);
    mention_huge_pages(t);
}

void tell_stacks(const struct telling *t)
{
    const json_t *site = blame_by(t, SQL("sites/stacks"));

    say_share(t, "threads' stacks, which keep every page that they once touched");
    if (field_known(site, "function"))
        say(t, "The threads that %s started hold %s.", name_of(t, site), SIZE_IN(site, "bytes"));
    advise(t, "To use less, keep fewer threads, or move large locals to the heap.");
}

void tell_shared(const struct telling *t)
{
    const json_t *site = blame_by(t, SQL("sites/shared"));

    say_share(
        t, "shared memory, which counts in every process that touches it but takes RAM only once");
    if (field_known(site, "function"))
        say(t, "%s mapped %s of it.", name_of(t, site), SIZE_IN(site, "bytes"));
}

static void name_largest_file(const struct telling *t, bool is_static)
{
    g_autoptr(json_t) file = moment_row(t->moment, SQL("findings/largest_file"), is_static);

    if (field_known(file, "path"))
        say(t, "%s has %s of it.", NAME_IN(file, "path", WIDEST_PATH), SIZE_IN(file, "bytes"));
}

void tell_static(const struct telling *t)
{
    say_share(t, "the writable data of the executable and its libraries");
    name_largest_file(t, true);
    advise(t, "To use less, shrink its largest global variables, which `nm --size-sort` lists.");
}

void tell_files(const struct telling *t)
{
    say_share(t, "code and mapped files, which the kernel can drop when memory is short");
    name_largest_file(t, false);
}

void tell_no_pages(const struct telling *t)
{
    if (t->moment->snapshot_id == 0) {
        say(t, "The recording ends before its first snapshot.");
        advise(t, "Record the program again.");
        return;
    }
    if (knows(t->e, KNOWN_LEDGER) && !knows(t->e, KNOWN_HISTORY) && !moment_is_sampled(t->moment))
        say(t,
            "The blocks that the heap already had could not be read, so it may be in use or free.");
    else
        say(t, "Which pages were resident could not be read at this moment.");
    if (knows(t->e, KNOWN_BLOCKS))
        say(t, "The live blocks that are known hold %s.", SIZE(t->e->snapshot.live_bytes));
    blame_by(t, SQL("sites/live"));
}

void tell_failed_walk(const struct telling *t)
{
    say_share(t, "anonymous memory that may be in use or free");
    say(t, "Its heap could not be walked; the warning below says why.");
}

void tell_unseen(const struct telling *t)
{
    if (moment_is_sampled(t->moment) && !t->e->snapshot.derived) {
        tell_thin_sample(t); /* it has missed every block of those heaps */
        return;
    }
    say_share(t, "memory that may be in use or free");
    say(t, "It %s.",
        t->e->snapshot.derived ? "came after the last snapshot"
                               : "is heap in which the trace shows no block");
    if (knows(t->e, KNOWN_HISTORY) && !t->e->snapshot.derived)
        advise(t, "The program may allocate through an entry point that is not traced. Do not "
                  "count on a trim to return it.");
}

void tell_thin_sample(const struct telling *t)
{
    say_share(t, "memory that may be in use or free");
    say(t, "One page in %s is too few for this process.",
        COUNT_IN(t->moment->process, "sample_rate"));
    advise(t, "Record it again with a lower --sample.");
}

void tell_healthy(const struct telling *t)
{
    const struct evidence *e = t->e;

    if (!knows(e, KNOWN_BLOCKS))
        say(t, "%s is resident, with %s in anonymous mappings; blocks are not visible.",
            SIZE(t->bytes), SIZE(cause_bytes(CAUSE_MAPPED, e)));
    else
        say(t, "%s is resident, with %s in live blocks and %s free in heaps.", SIZE(t->bytes),
            SIZE(e->snapshot.live_bytes), SIZE(free_heap_bytes(e)));
    if (is_notable(e, e->ledger.file))
        say(t, "%s is code and mapped files, which the kernel can drop.", SIZE(e->ledger.file));
    if (knows(e, KNOWN_STACKS) && !is_near(t->bytes, e->process.peak_resident_bytes))
        say(t, "At its peak the process held %s.", SIZE(e->process.peak_resident_bytes));
    if (moment_is_sampled(t->moment))
        say(t, "This is estimated from a sample, to within %s.",
            SIZE(cause_bytes(CAUSE_THIN_SAMPLE, e)));
    mention_untouched(t);
}
