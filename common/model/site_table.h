/* One process's totals for each call stack.
 *
 * Stacks are numbered across a whole recording and a process uses few of them, so the table is an
 * array whose groups are allocated as they are touched.
 */
#ifndef COMMON_MODEL_SITE_TABLE_H
#define COMMON_MODEL_SITE_TABLE_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum { SITE_GROUP = 64 };

struct site {
    uint64_t allocations, allocated_bytes, peak_bytes, temporary;
    uint64_t live_bytes, live_blocks;           /* inherited ones included */
    uint64_t inherited_bytes, inherited_blocks; /* still live */
    uint64_t
        surviving_bytes; /* live after its last free; of objects, after their last collection */
    uint64_t collected_bytes; /* of objects that Python's collector freed */
    uint8_t tag;              /* of its latest allocation */
    bool has_objects;         /* of pymalloc's, now or in the past */
};

/* All zero is empty. */
struct site_table {
    struct site **groups;
    size_t group_count;
};

/* Fills an empty table for a forked child: what is live in `parent` is inherited. */
void site_table_inherit(struct site_table *table, const struct site_table *parent);
void site_table_clear(struct site_table *table);

struct site *site_table_add_group(struct site_table *table, size_t group);

static inline struct site *site_table_get(struct site_table *table, uint32_t stack)
{
    size_t group = stack / SITE_GROUP;
    struct site *sites = group < table->group_count ? table->groups[group] : NULL;
    if (G_UNLIKELY(sites == NULL))
        sites = site_table_add_group(table, group);
    return &sites[stack % SITE_GROUP];
}

/* The first site from `*stack` on that has allocated or has a live block, or NULL. Sets `*stack`
 * to its number: `for (stack = 0; (site = site_table_next(table, &stack)); stack++)`. */
const struct site *site_table_next(const struct site_table *table, uint32_t *stack);

#endif
