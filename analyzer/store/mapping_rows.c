#include "analyzer/store/mapping_rows.h"

#include "analyzer/store/process_rows.h"

enum { TYPE_BITS = 8 };

struct total {
    uint64_t key; /* the stack, and below it the memory_type */
    uint64_t calls, mapped, reserved, committed, decommitted, unmapped, purged;
};

GHashTable *mapping_totals_new(void)
{
    return g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
}

static enum memory_type type_at(const struct address_space *space, uint64_t address,
                                enum memory_type fallback)
{
    struct range range;
    if (!range_map_find(&space->mapped, address, address + 1, &range))
        return fallback;
    return ((const struct segment *)range.owner)->type;
}

static uint64_t rise(uint64_t from, uint64_t to)
{
    return to > from ? to - from : 0;
}

void mapping_totals_apply(GHashTable *totals, struct process *process,
                          const struct trace_record *record)
{
    const struct trace_mapping *call = &record->mapping;
    const struct address_space *space = &process->space;
    uint64_t mapped = space->mapped_bytes, committed = space->committed_bytes;
    enum memory_type type = type_at(space, call->address, MEMORY_ANONYMOUS);
    process_apply(process, record);
    type = record->tag == TRACE_BRK ? MEMORY_HEAP : type_at(space, call->address, type);

    uint64_t key = (uint64_t)call->stack << TYPE_BITS | type;
    struct total *total = g_hash_table_lookup(totals, &key);
    if (total == NULL) {
        total = g_memdup2(&(struct total){.key = key}, sizeof *total);
        g_hash_table_add(totals, total);
    }
    total->calls++;
    total->mapped += rise(mapped, space->mapped_bytes);
    total->unmapped += rise(space->mapped_bytes, mapped);
    total->committed += rise(committed, space->committed_bytes);
    total->decommitted += rise(space->committed_bytes, committed);
    if (record->tag == TRACE_MMAP && (call->prot & RANGE_ACCESS) == 0)
        total->reserved += rise(mapped, space->mapped_bytes);
    if (record->tag == TRACE_MADVISE)
        total->purged += call->size;
}

void write_mapping_totals(struct rows *rows, uint32_t process, GHashTable *totals)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, totals);
    for (void *key; g_hash_table_iter_next(&each, &key, NULL);) {
        const struct total *total = key;
        rows_add(rows, "_mapping_calls",
                 NUMBERS(process, stack_key((uint32_t)(total->key >> TYPE_BITS)), total->calls,
                         total->mapped, total->reserved, total->committed, total->decommitted,
                         total->unmapped, total->purged),
                 TEXTS(memory_type_name((uint8_t)total->key)));
    }
}
