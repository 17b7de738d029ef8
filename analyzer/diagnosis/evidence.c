#include "analyzer/diagnosis/evidence.h"

#include "analyzer/diagnosis/garbage.h"
#include "analyzer/diagnosis/growth.h"
#include "analyzer/diagnosis/ranking.h"
#include "analyzer/diagnosis/site_ranking.h"

#define LOAD(group, number) \
    moment_figures(moment, SQL("evidence/" #group), number, &evidence->group, \
                   sizeof evidence->group)

/* Another may work beside glibc's malloc. tcmalloc takes over the break, so it never does. */
static const struct allocator_descriptor *keeper_of_free_heap(const struct evidence *evidence,
                                                              const struct moment *moment)
{
    const struct allocator_descriptor *glibc = &allocator_descriptors[ALLOCATOR_GLIBC];
    const struct allocator_descriptor *allocator =
        allocator_named(field_text(moment->process, "allocator"));

    if (allocator == NULL || allocator->id == ALLOCATOR_TCMALLOC)
        return allocator;
    if (is_most(evidence->heaps.in_libc, free_heap_bytes(evidence)))
        return glibc;
    FOR_EACH_ITEM (file, moment->code_files) {
        const struct allocator_descriptor *other = allocator_of_library(field_text(file, "path"));
        if (allocator == glibc && other != NULL && free_heap_bytes(evidence) > 0)
            allocator = other;
    }
    return allocator;
}

static void load_allocator(struct evidence *evidence, const struct moment *moment)
{
    const struct allocator_descriptor *allocator = keeper_of_free_heap(evidence, moment);
    const char *settings = field_text(moment->process, "allocator_settings"), *library = NULL;

    if ((evidence->allocator = allocator) == NULL)
        return;
    FOR_EACH_ITEM (file, moment->code_files) {
        if (allocator_of_library(field_text(file, "path")) == allocator)
            library = field_text(file, "path");
    }
    evidence->release = allocator_release(allocator, library);
    evidence->purges_at_once = allocator_setting_is_applied(&evidence->release->purge, settings);
    evidence->has_small_caches = allocator_setting_is_applied(&allocator->small_caches, settings);
}

/* 0 for a large block. */
static int64_t slab_bytes(const struct allocator_descriptor *allocator, int64_t block_bytes)
{
    for (size_t i = 0; allocator != NULL && i < G_N_ELEMENTS(allocator->slabs); i++) {
        if (block_bytes <= allocator->slabs[i].largest_block_bytes)
            return allocator->slabs[i].bytes;
    }
    return 0;
}

static int64_t number_from(const struct moment *moment, const char *sql, int64_t number)
{
    int64_t found;

    moment_figures(moment, sql, number, &found, sizeof found);
    return found;
}

static void load_free_heap(struct evidence *evidence, const struct moment *moment)
{
    LOAD(arenas, free_heap_bytes(evidence) / SLIGHT);
    g_autoptr(json_t) freed = sites_freed(moment);
    int64_t aligned = number_from(moment, SQL("evidence/aligned_block_bytes"), 0);
    int64_t size = number_from(moment, SQL("evidence/block_bytes"),
                               field_int(json_array_get(freed, 0), "stack_id"));

    evidence->holes.aligned_block_bytes = aligned;
    evidence->holes.freed_block_bytes = size;
    evidence->holes.roomy_bytes =
        number_from(moment, SQL("evidence/in_holes_from"), ROOMY_HOLE_BLOCKS * aligned);
    evidence->holes.whole_slab_bytes =
        number_from(moment, SQL("evidence/in_holes_from"), slab_bytes(evidence->allocator, size));
}

void evidence_load(struct evidence *evidence, const struct moment *moment)
{
    int64_t time_ns = field_int(moment->snapshot, "time_ns");

    *evidence = (struct evidence){.known = moment->known, .runtime = moment->runtime};
    evidence->is_peak = moment->snapshot_id == moment->life->course.peak_id;
    evidence->spell = moments_spell(&moment->life->course, moment->snapshot_id);
    evidence->blocks = growth_at(moment, GROWTH_OF_BLOCKS);
    evidence->mappings = growth_at(moment, GROWTH_OF_MAPPINGS);
    LOAD(ledger, false);
    moment_figures(moment, SQL("evidence/ledger"), true, &evidence->errors,
                   sizeof evidence->errors);
    LOAD(snapshot, 0);
    LOAD(process, 0);
    LOAD(limits, 0);
    LOAD(failure, time_ns);
    LOAD(misuse, time_ns);
    LOAD(final_rise, 0);
    if (evidence->limits.cgroup_limit_bytes > 0)
        LOAD(tree, time_ns);
    moment_figures(moment, SQL("cgroup/figures"), number_from(moment, SQL("cgroup/sample"), 0),
                   &evidence->cgroup, sizeof evidence->cgroup);
    LOAD(waste, 0);
    LOAD(heaps, 0);
    LOAD(glibc, 0);
    LOAD(slabs, 0);
    load_allocator(evidence, moment);
    if (is_substantial(evidence, free_heap_bytes(evidence)))
        load_free_heap(evidence, moment);
    LOAD(backlog, 0);
    if (is_substantial(evidence, evidence->snapshot.blank_bytes))
        LOAD(blank, 0);
    if (is_substantial(evidence, evidence->ledger.live))
        evidence->garbage_bytes = garbage_bytes(moment);
    if (knows(evidence, KNOWN_STACKS) && is_substantial(evidence, evidence->ledger.mapped))
        evidence->pool = private_pool_find(moment);
    LOAD(lost, 0);
    LOAD(unjoined, 0);
    LOAD(locked, 0);
    LOAD(memory_files, 0);
    LOAD(copied, evidence->spell.occasion == AT_END ? INT64_MAX : time_ns);
}
