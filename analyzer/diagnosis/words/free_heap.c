/* Free memory that stays resident in heaps, under any allocator. */
#include "analyzer/diagnosis/words/telling.h"

void say_free_part(const struct telling *t)
{
    say_share(t, parts[t->finding->part].meaning);
    if (t->finding->problem && !is_substantial(t->e, t->bytes) && t->finding->weight > t->bytes)
        say(t, "In all, %s is free heap.", SIZE(t->finding->weight));
}

void blame_last_users(const struct telling *t)
{
    const json_t *site = blame(t, sites_freed(t->moment));

    if (site != NULL)
        say(t, "%s last held blocks from %s.",
            is_most(field_int(site, "bytes"), t->bytes) ? "It" : "Part of it", name_of(t, site));
}

static void advise_small_pages(const struct telling *t)
{
    const struct allocator_descriptor *allocator = t->e->allocator;

    if (allocator != NULL)
        remedy_by_setting(t, allocator, &allocator->small_pages,
                          "to keep huge pages out of the heap");
    remedy(t, REMEDY(.call = "prctl"),
           "Turn huge pages off for this program with prctl(PR_SET_THP_DISABLE, 1), or stop asking "
           "for them with MADV_HUGEPAGE. Memory that is densely used then runs a little slower.");
}

void mention_huge_pages(const struct telling *t)
{
    if (!is_most(MIN(t->e->snapshot.huge_page_bytes, t->e->snapshot.blank_bytes), t->bytes))
        return;
    say(t, "Most of it holds only zeros and lies in transparent huge pages, which are resident "
           "whole if one byte is touched.");
    advise_small_pages(t);
}

void tell_huge_pages(const struct telling *t)
{
    const json_t *site = blame_by(t, SQL("sites/live"));

    say_share(t, is_most(t->e->waste.purged_bytes, t->bytes)
                     ? "free heap that the allocator gave back and the kernel filled in again"
                     : "free heap that no block ever covered");
    say(t, "A transparent huge page is resident whole if one byte of it is in use.");
    if (site != NULL)
        say(t, "The blocks in use are mostly from %s.", name_of(t, site));
    advise_small_pages(t);
}

void tell_lazy_free(const struct telling *t)
{
    say_share(t, "already given back with MADV_FREE");
    say(t, "It counts as resident until the kernel needs it.");
    blame_last_users(t);
    if (t->e->allocator != NULL)
        remedy_by_setting(t, t->e->allocator, &t->e->release->purge, "to lower the figure at once");
}

/* Survivors */

/* If the free bytes once held the site's own blocks, a heap of its own would be just as sparse. */
static void advise_on_survivors(const struct telling *t, const json_t *site)
{
    g_autoptr(json_t) own =
        moment_row(t->moment, SQL("findings/own_site"), field_int(site, "stack_id"));

    if (is_most(field_int(own, "peak_bytes") - field_int(site, "live_bytes"),
                field_int(site, "bytes")) &&
        json_object_get(site, "through") == NULL) {
        advise(t,
               "The blocks from %s are the survivors of many more from there. Compact them: copy "
               "them to new blocks and free the old ones, or group blocks that die together.",
               name_of(t, site));
        return;
    }
    json_object_set(t->json, "isolate",
                    field_known(own, "script_site") ? json_object_get(own, "script_site")
                                                    : json_object_get(site, "function"));
    advise(t,
           "Give the long-lived blocks from %s a pool or arena of their own, away from short-lived "
           "ones.",
           name_of(t, site));
    if (is_much(field_int(site, "sole_bytes"), t->bytes))
        advise(t, "That would leave %s free to return.", SIZE_IN(site, "sole_bytes"));
    else
        advise(t, "Other sites have blocks on the same pages, and must move too.");
}

/* Blocks that a walk found have no stacks and no past, so their class stands in for a site. */
static void blame_walked_survivors(const struct telling *t, const json_t *old)
{
    g_autoptr(json_t) class = moment_row(t->moment, SQL("walk/pinning_class"), 0);
    bool pinned = t->finding->part == PART_PINNED;

    if (old != NULL && pinned)
        say(t, "%s of blocks that were there before attaching pin %s of it.",
            SIZE_IN(old, "live_bytes"), SIZE_IN(old, "bytes"));
    else if (old != NULL)
        say(t, "It lies between blocks that were there before attaching.");
    if (old != NULL && class != NULL)
        say(t, "At that time, %s blocks of %s pinned the most.", COUNT_IN(class, "blocks"),
            block_class_phrase(class));
    else if (class != NULL && pinned)
        say(t, "%s blocks of %s pin %s of it.", COUNT_IN(class, "blocks"),
            block_class_phrase(class), SIZE_IN(class, "pinned_bytes"));
    else if (class != NULL)
        say(t, "It lies between %s live blocks, of which %s are of %s.",
            COUNT_IN(class, "all_blocks"), COUNT_IN(class, "blocks"), block_class_phrase(class));
    if (pinned)
        advise(t, "Trimming cannot return these pages. Give those blocks a pool of their own, or "
                  "compact them. A site that allocates that size now may be their source.");
    /* One look cannot tell whether the arenas were full at the same time. */
    if (t->e->arenas.wasteful > 1)
        say(t,
            "It lies in %s arenas. If their threads need memory at different times, a lower "
            "MALLOC_ARENA_MAX would save some; only a recording from the start can tell.",
            COUNT(t->e->arenas.wasteful));
}

/* glibc's heap shrinks from its end, so the survivors of a bulk free are what holds it open. */
static void blame_heap_holders(const struct telling *t, const json_t *pinning)
{
    g_autoptr(json_t) freeing = sites_freed(t->moment);
    const json_t *freed = json_array_get(freeing, 0);
    bool of_its_kind = field_int(freed, "live_blocks") > 0;
    int64_t count = field_int(of_its_kind ? freed : pinning, "live_blocks");

    if (freed == NULL || count == 0) {
        blame_last_users(t);
        return;
    }
    say(t,
        "It last held blocks from %s; %s live block%s from %s pin%s the heap, which glibc "
        "shrinks only from its end.",
        name_of(t, freed), COUNT(count), plural(count), of_its_kind ? "there" : name_of(t, pinning),
        count == 1 ? "s" : "");
    if (of_its_kind)
        blame(t, json_incref(freeing));
}

void tell_survivors(const struct telling *t)
{
    bool pinned = t->finding->part == PART_PINNED, of_glibc = uses(t->e, ALLOCATOR_GLIBC);
    const json_t *site = moment_is_walked(t->moment) ? NULL : blame_by(t, SQL("sites/pinned"));

    if (!pinned && !of_glibc)
        say(t, "%s returns only whole slabs, and these still have live blocks.",
            t->e->allocator->name);
    if (moment_is_walked(t->moment) || site_predates_attaching(t->moment->process, site)) {
        blame_walked_survivors(t, site);
    } else if (!pinned && of_glibc) {
        blame_heap_holders(t, site);
    } else if (site != NULL) {
        if (pinned) {
            say(t, "%s of blocks from %s pin %s of it.", SIZE_IN(site, "live_bytes"),
                name_of(t, site), SIZE_IN(site, "bytes"));
            advise(t, "Trimming cannot return these pages.");
        }
        advise_on_survivors(t, site);
    }
    if (!pinned && of_glibc)
        advise_glibc_release(t);
    if (!pinned)
        mention_huge_pages(t);
}

/* A walk's one site has every block, malloc's too, so a class stands in for it. */
void tell_surviving_objects(const struct telling *t)
{
    bool is_walked = moment_is_walked(t->moment);
    const json_t *site = is_walked ? NULL : blame_by(t, SQL("sites/pinning_arenas"));
    g_autoptr(json_t) class =
        is_walked ? moment_row(t->moment, SQL("walk/pinning_objects"), 0) : NULL;

    if (class != NULL)
        say(t, "%s objects of %s pin %s of it.", COUNT_IN(class, "blocks"),
            block_class_phrase(class), SIZE(MIN(field_int(class, "pinned_bytes"), t->bytes)));
    if (field_int(site, "live_blocks") > 0)
        say(t, "%s objects from %s, %s in all, pin %s of it.", COUNT_IN(site, "live_blocks"),
            name_of(t, site), SIZE_IN(site, "live_bytes"), SIZE_IN(site, "bytes"));
    remedy(
        t, NULL,
        "Do not make lasting objects there while many short-lived ones exist: keep their data in "
        "one array or bytearray until those are gone. Neither a trim nor gc.collect() returns this "
        "memory.");
    if (is_much(field_int(site, "sole_bytes"), t->bytes))
        advise(t, "Without them, arenas of %s would be empty.", SIZE_IN(site, "sole_bytes"));
    remedy(t, NULL,
           "Keep fewer objects at once, with generators or batches, or do that work in a child "
           "process.");
}

/* The ways of allocators with slabs */

void tell_remote_frees(const struct telling *t)
{
    const struct allocator_descriptor *allocator = t->e->allocator;
    bool waits = t->e->release->owner_reclaims;
    const json_t *site = blame_by(t, SQL(waits ? "sites/remote" : "sites/free_only"));
    const char *from = site != NULL ? " from " : "", *name = site != NULL ? name_of(t, site) : "";

    if (!waits) {
        say(t,
            "It held blocks%s%s that were freed by a thread which never allocates. This "
            "release of %s does not put those pages back in use.",
            from, name, allocator->name);
        remedy(t, REMEDY(.call = allocator->join_thread.function),
               "Call %s once in the thread that frees them.", allocator->join_thread.advice);
    } else {
        say(t,
            "It held blocks%s%s that other threads freed. %s leaves those to the thread that "
            "allocated them, which has been idle since.",
            from, name, allocator->name);
        remedy(t, REMEDY(.call = allocator->flush_thread.function),
               "Call %s from time to time in the thread that allocates them, or in the main thread "
               "if that one has ended. No purge setting reaches them.",
               allocator->flush_thread.advice);
    }
    remedy(t, NULL, "Hand the blocks back to the thread that allocated them, to be freed there.");
}

static void advise_smaller_caches(const struct telling *t)
{
    const struct allocator_descriptor *allocator = t->e->allocator;
    int64_t least_bytes = MAX(t->e->waste.caching_threads, t->e->slabs.thread_caches) *
                          (int64_t)allocator->caches.least_bytes;
    int64_t cached_bytes = cause_bytes(CAUSE_THREAD_CACHES, t->e) + t->e->ledger.cached;

    if (is_much(cached_bytes - least_bytes, cached_bytes))
        remedy_by_setting(t, allocator, &allocator->small_caches,
                          least_bytes > 0 ? "to shrink the caches" : "to turn the caches off");
    remedy(t, REMEDY(.call = allocator->flush_thread.function),
           "Have each thread call %s before it sleeps.", allocator->flush_thread.advice);
}

void tell_thread_caches(const struct telling *t)
{
    if (uses(t->e, ALLOCATOR_GLIBC))
        say(t,
            "The threads that freed it keep it in their caches, where malloc_trim does not reach.");
    else if (t->e->allocator != NULL)
        say(t,
            "It is small blocks that running threads freed, a few each, which %s keeps in their "
            "caches; a purge does not reach those.",
            t->e->allocator->name);
    blame_last_users(t);
    if (t->e->allocator != NULL)
        (uses(t->e, ALLOCATOR_GLIBC) ? advise_glibc_caches : advise_smaller_caches)(t);
    remedy(t, NULL, "Keep fewer threads: one that ends empties its cache.");
}

static void advise_purging(const struct telling *t)
{
    const struct allocator_descriptor *allocator = t->e->allocator;

    remedy_by_setting(t, allocator, &t->e->release->purge, "to purge at once");
    if (uses(t->e, ALLOCATOR_JEMALLOC) && !is_tuned(t, "background_thread:true|decay_ms:-1"))
        advise(t, "If it may stay for half a minute, background_thread:true is cheaper.");
    /* For mimalloc the figure is only the least, which may be little. */
    int64_t bytes = is_most(t->e->slabs.purge_bytes, t->bytes) ? t->e->slabs.purge_bytes : 0;
    remedy(t, REMEDY(.call = allocator->release_pages.function, .saves_bytes = bytes),
           "Call %s after freeing in bulk.", allocator->release_pages.advice);
    if (bytes > 0)
        advise(t, "At this moment that would return %s.", SIZE(bytes));
}

void tell_decay(const struct telling *t)
{
    say(t, "%s returns pages only after a delay%s.", t->e->allocator->name,
        is_tuned(t, "background_thread:true") ? ""
                                              : ", which runs only while the program calls it");
    blame_last_users(t);
    advise_purging(t);
    mention_huge_pages(t);
}

void tell_unexplained(const struct telling *t)
{
    const struct evidence *e = t->e;
    bool pinned = t->finding->part == PART_PINNED;

    if (pinned)
        blame_by(t, SQL("sites/pinned"));
    else
        blame_last_users(t);
    if (moment_is_sampled(t->moment))
        say(t, "A sample cannot show why it stays.");
    if (pinned)
        return;
    if (uses(e, ALLOCATOR_GLIBC))
        advise_glibc_release(t);
    else if (e->allocator == NULL)
        advise(t, "Have the allocator purge its free pages, or try another.");
    else if (!e->purges_at_once)
        advise_purging(t);
    else
        advise(t,
               "%s already purges at once, and the trace cannot show why it has not: see its own "
               "statistics.",
               e->allocator->name);
    mention_huge_pages(t);
}
